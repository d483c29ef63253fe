package main

import (
	_ "embed"

	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/examples/internal/program"
)

//go:embed kernels.ptx
var ptx string

// gpuKernels queues cuFFT's transforms and the kernel of kernels.cu on a stream.
type gpuKernels struct {
	*program.Module
	stream *device.Stream
}

func newGPUKernels(s *device.Stream) (kernels, error) {
	module, err := program.Load(s, ptx)
	if err != nil {
		return nil, err
	}
	return gpuKernels{module, s}, nil
}

func (k gpuKernels) Plan(a array, n int) (fft, error) { return newCUFFT(k.stream, a, n) }

func (k gpuKernels) Divide(a array, squares [3]vector, scale float64) error {
	if a.Len() == 0 {
		return nil
	}
	n := a.Shape()
	return k.Launch("fft_divide", a.Len(), a, n[0], n[1], n[2], squares[0], squares[1], squares[2], scale)
}
