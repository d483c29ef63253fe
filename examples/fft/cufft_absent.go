//go:build !linux || !cgo

package main

import (
	"errors"

	"github.com/ferrycomm/ferry/device"
)

func newCUFFT(*device.Stream, array, int) (fft, error) {
	return nil, errors.New("cannot load cuFFT: this program was built without cgo, or not for Linux")
}
