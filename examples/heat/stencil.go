package main

import (
	_ "embed"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/examples/internal/program"
)

type array = buffers.View[float64]

// stencil is the arithmetic of one rank, on its device. A GPU only queues the work.
type stencil interface {
	// Apply sets the boxes of next to those of u, one step later. Both are whole padded blocks.
	Apply(next, u array, boxes []box) error
	Close() error
}

// newStencil returns the stencil of the scheme with the weights r.
func newStencil(s *device.Stream, r [3]float64) (stencil, error) {
	if !s.Device().IsGPU() {
		return cpuStencil{r}, nil
	}
	module, err := program.Load(s, ptx)
	if err != nil {
		return nil, err
	}
	return gpuStencil{module, r}, nil
}

// cpuStencil is the stencil in plain Go.
type cpuStencil struct{ r [3]float64 }

func (s cpuStencil) Apply(nextView, uView array, boxes []box) error {
	next, err := nextView.Data()
	if err != nil {
		return err
	}
	u, err := uView.Data()
	if err != nil {
		return err
	}
	strides := uView.Strides()
	sx, sy := strides[0], strides[1]
	rx, ry, rz := s.r[0], s.r[1], s.r[2]
	for _, b := range boxes {
		for x := b.lo[0]; x < b.hi[0]; x++ {
			for y := b.lo[1]; y < b.hi[1]; y++ {
				row := x*sx + y*sy
				for i := row + b.lo[2]; i < row+b.hi[2]; i++ {
					c := u[i]
					next[i] = c + rx*(u[i-sx]-2*c+u[i+sx]) + ry*(u[i-sy]-2*c+u[i+sy]) + rz*(u[i-1]-2*c+u[i+1])
				}
			}
		}
	}
	return nil
}

func (cpuStencil) Close() error { return nil }

//go:embed stencil.ptx
var ptx string

// gpuStencil queues the kernel of stencil.cu.
type gpuStencil struct {
	*program.Module
	r [3]float64
}

func (s gpuStencil) Apply(next, u array, boxes []box) error {
	strides := u.Strides()
	sx, sy := strides[0], strides[1]
	for _, b := range boxes {
		n, first := b.shape(), b.lo[0]*sx+b.lo[1]*sy+b.lo[2]
		if err := s.Launch("heat_step", n.Len(), next, u, first, n[0], n[1], n[2], sx, sy, s.r[0], s.r[1], s.r[2]); err != nil {
			return err
		}
	}
	return nil
}
