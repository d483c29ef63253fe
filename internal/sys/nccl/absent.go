//go:build !linux || !cgo

package nccl

import (
	"errors"

	"github.com/ferrycomm/ferry/internal/gpu/driver"
)

// Load reports that this build is host-only.
func Load() (driver.NCCL, error) {
	return nil, errors.New("this program was built without cgo, or not for Linux")
}
