package main

import (
	"context"
	_ "embed"
	"errors"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/examples/internal/program"
)

type vector = buffers.View[float64]

// kernels is the arithmetic of one rank, on its device.
type kernels interface {
	// Stiffness sets each triangle's values of q to its own stiffness matrix times its values of p.
	Stiffness(q vector, corners buffers.View[corner], p vector) error
	// Combine sets y to a y + b x.
	Combine(a float64, y vector, b float64, x vector) error
	// Dot returns the sum of w x y. It alone waits for a GPU.
	Dot(ctx context.Context, w, x, y vector) (float64, error)
	Close() error
}

//go:embed kernels.ptx
var ptx string

// lanes is the number of threads that share a dot product on a GPU.
const lanes = 8 * program.Threads

func newKernels(s *device.Stream) (kernels, error) {
	if !s.Device().IsGPU() {
		return cpuKernels{}, nil
	}
	module, err := program.Load(s, ptx)
	if err != nil {
		return nil, err
	}
	sums, err := buffers.New[float64](s, lanes)
	if err != nil {
		return nil, errors.Join(err, module.Close())
	}
	return gpuKernels{module, s, sums}, nil
}

// gpuKernels queues those of kernels.cu.
type gpuKernels struct {
	module *program.Module
	stream *device.Stream
	sums   vector // of each lane
}

func (k gpuKernels) Stiffness(q vector, corners buffers.View[corner], p vector) error {
	return k.module.Launch("fem_stiffness", q.Len(), q.Len(), q, corners, p)
}

func (k gpuKernels) Combine(a float64, y vector, b float64, x vector) error {
	return k.module.Launch("fem_combine", y.Len(), y.Len(), a, y, b, x)
}

func (k gpuKernels) Dot(ctx context.Context, w, x, y vector) (total float64, err error) {
	if err := k.module.Launch("fem_dot", lanes, w.Len(), k.sums, w, x, y); err != nil {
		return 0, err
	}
	sums, err := buffers.Download(ctx, k.stream, k.sums)
	for _, sum := range sums {
		total += sum
	}
	return total, err
}

func (k gpuKernels) Close() error { return errors.Join(k.sums.Free(), k.module.Close()) }
