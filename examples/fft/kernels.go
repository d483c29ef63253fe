package main

import (
	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/device"
)

type (
	array  = buffers.View[complex128]
	vector = buffers.View[float64]
)

// kernels is the arithmetic of one rank, on contiguous views on its device. A GPU only queues the work.
type kernels interface {
	// Plan prepares the transforms of a, which is lines of n points, end to end.
	Plan(a array, n int) (fft, error)
	// Divide multiplies a[i][j][k] by scale / (squares[0][i] + squares[1][j] + squares[2][k]),
	// or by zero where that sum is zero.
	Divide(a array, squares [3]vector, scale float64) error
	Close() error
}

func newKernels(s *device.Stream) (kernels, error) {
	if s.Device().IsGPU() {
		return newGPUKernels(s)
	}
	return cpuKernels{}, nil
}

// fft transforms each line along the fastest axis of one array, in place and without scaling.
type fft interface {
	Transform(direction) error
	Close() error
}

func newFFT(k kernels, a array) (fft, error) {
	n := a.Shape()[2]
	if a.Len() == 0 || n == 1 {
		return identity{}, nil
	}
	return k.Plan(a, n)
}

// identity is the transform of no lines, or of lines of one point.
type identity struct{}

func (identity) Transform(direction) error { return nil }

func (identity) Close() error { return nil }
