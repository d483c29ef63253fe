package main

import (
	_ "embed"
	"errors"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/examples/internal/program"
)

//go:embed kernels.ptx
var ptx string

const (
	threads   = program.Threads // THREADS in kernels.cu
	dotBlocks = 1024            // the most blocks that share a dot product
)

// gpuKernels queues the kernels of kernels.cu on a stream.
type gpuKernels struct {
	module   *program.Module
	partials vector // a dot product's sum from each block
	err      error
}

func newGPUKernels(s *device.Stream) (kernels, error) {
	module, err := program.Load(s, ptx)
	if err != nil {
		return nil, err
	}
	partials, err := buffers.New[float64](s, dotBlocks)
	if err != nil {
		return nil, errors.Join(err, module.Close())
	}
	return &gpuKernels{module: module, partials: partials}, nil
}

// queue launches a kernel on at least n threads.
func (k *gpuKernels) queue(name string, n int, args ...any) {
	if k.err == nil {
		k.err = k.module.Launch(name, n, args...)
	}
}

func (k *gpuKernels) Mul(y vector, a csr, rows buffers.View[int32], x vector) {
	k.queue("cg_mul", rows.Len(), int64(rows.Len()), y, a.start, a.col, a.val, rows, x)
}

func (k *gpuKernels) Axpy(y vector, alpha float64, x vector) {
	k.queue("cg_axpy", y.Len(), int64(y.Len()), y, alpha, x)
}

func (k *gpuKernels) Aypx(y vector, beta float64, x vector) {
	k.queue("cg_aypx", y.Len(), int64(y.Len()), y, beta, x)
}

func (k *gpuKernels) Divide(z, r, d vector) {
	k.queue("cg_divide", z.Len(), int64(z.Len()), z, r, d)
}

// Dot takes two launches, as adding the blocks' sums by atomics would leave their order to chance.
func (k *gpuKernels) Dot(sum, x, y vector) {
	blocks := min((x.Len()+threads-1)/threads, dotBlocks)
	k.queue("cg_dot", blocks*threads, int64(x.Len()), k.partials, x, y)
	k.queue("cg_sum", threads, int64(blocks), sum, k.partials)
}

func (k *gpuKernels) Err() error { return k.err }

func (k *gpuKernels) Close() error { return errors.Join(k.partials.Free(), k.module.Close()) }
