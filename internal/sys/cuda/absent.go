//go:build !linux || !cgo

package cuda

import (
	"errors"

	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu/driver"
)

// Load reports that this build is host-only.
func Load() (driver.Driver, error) {
	return nil, fault.New(fault.ErrNoGPU, "no GPU: %w", driver.Absent{Why: errors.New("this program was built without cgo, or not for Linux")})
}

// Resident returns nil.
func Resident() driver.Driver { return nil }
