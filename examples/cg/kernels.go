package main

import (
	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/device"
)

type vector = buffers.View[float64]

// kernels is the arithmetic of one rank, on contiguous views on its device. A GPU
// only queues the work. After a call has failed the rest do nothing, and Err says why.
type kernels interface {
	// Mul sets the given rows of y to those of A x.
	Mul(y vector, a csr, rows buffers.View[int32], x vector)
	// Axpy sets y to y + alpha x.
	Axpy(y vector, alpha float64, x vector)
	// Aypx sets y to beta y + x.
	Aypx(y vector, beta float64, x vector)
	// Divide sets z to r / d, element by element.
	Divide(z, r, d vector)
	// Dot sets the one element of sum to x·y, adding in the same order every time.
	Dot(sum, x, y vector)
	Err() error
	Close() error
}

func newKernels(s *device.Stream) (kernels, error) {
	if s.Device().IsGPU() {
		return newGPUKernels(s)
	}
	return &cpuKernels{}, nil
}

// csr is a matrix in compressed sparse rows: row i is col and val from start[i] up to start[i+1].
type csr struct {
	start buffers.View[int64]
	col   buffers.View[int32]
	val   vector
}

// matrix is a rank's rows, split by whether they use ghosts.
type matrix struct {
	csr
	interior, boundary buffers.View[int32]
	kernels            kernels
}

// MulInterior does the rows of y = A x that use none of x's ghosts.
func (a *matrix) MulInterior(y, x vector) { a.kernels.Mul(y, a.csr, a.interior, x) }

// MulBoundary does the other rows.
func (a *matrix) MulBoundary(y, x vector) { a.kernels.Mul(y, a.csr, a.boundary, x) }
