package main

import (
	_ "embed"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/examples/internal/program"
	"github.com/ferrycomm/ferry/layout"
)

type array = buffers.View[float64]

// block is the extents of a rank's own points. Its arrays have one more on each side.
type block [3]int

func (b block) points() int { return b[0] * b[1] * b[2] }

// nesting is a rank's blocks on two levels. Along each axis, point i of the coarse one is point 2i+offset of the fine.
type nesting struct {
	coarse, fine block
	offset       [3]int
}

func newNesting(coarse, fine layout.Block) nesting {
	n := nesting{coarse: block(coarse.Extent), fine: block(fine.Extent)}
	for axis := range n.offset {
		n.offset[axis] = 2*coarse.Start[axis] - fine.Start[axis]
	}
	return n
}

// kernels is the arithmetic of one rank, on its device. A GPU only queues the work. All arrays are padded blocks.
type kernels interface {
	// Relax sets out to keep*u + weight*(f - Au), where A is the seven-point stencil.
	Relax(out, u, f array, b block, keep, weight float64) error
	// Restrict starts a coarse problem: f from the fine residual r by full weighting, and u from 0.
	Restrict(f, u, r array, n nesting) error
	// Prolong adds the trilinear interpolation of coarse to fine.
	Prolong(fine, coarse array, n nesting) error
	Close() error
}

//go:embed kernels.ptx
var ptx string

func newKernels(s *device.Stream) (kernels, error) {
	if !s.Device().IsGPU() {
		return cpuKernels{}, nil
	}
	module, err := program.Load(s, ptx)
	if err != nil {
		return nil, err
	}
	return gpuKernels{module}, nil
}

// gpuKernels queues those of kernels.cu.
type gpuKernels struct{ *program.Module }

func (k gpuKernels) Relax(out, u, f array, b block, keep, weight float64) error {
	return k.Launch("multigrid_relax", b.points(), b, keep, weight, out, u, f)
}

func (k gpuKernels) Restrict(f, u, r array, n nesting) error {
	return k.Launch("multigrid_restrict", n.coarse.points(), n, f, u, r)
}

func (k gpuKernels) Prolong(fine, coarse array, n nesting) error {
	return k.Launch("multigrid_prolong", n.fine.points(), n, fine, coarse)
}
