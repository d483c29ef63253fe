package main

import "github.com/ferrycomm/ferry/buffers"

// cpuKernels is the arithmetic in plain Go.
type cpuKernels struct{ err error }

// data returns a host view's elements, and notes in k if it cannot.
func data[T any](k *cpuKernels, v buffers.View[T]) (elements []T) {
	if k.err == nil {
		elements, k.err = v.Data()
	}
	return elements
}

func (k *cpuKernels) Mul(y vector, a csr, rows buffers.View[int32], x vector) {
	start, col, val := data(k, a.start), data(k, a.col), data(k, a.val)
	ys, is, xs := data(k, y), data(k, rows), data(k, x)
	if k.err != nil {
		return
	}
	for _, i := range is {
		sum := 0.0
		for j := start[i]; j < start[i+1]; j++ {
			sum += val[j] * xs[col[j]]
		}
		ys[i] = sum
	}
}

func (k *cpuKernels) Axpy(y vector, alpha float64, x vector) {
	if ys, xs := data(k, y), data(k, x); k.err == nil {
		for i := range ys {
			ys[i] += alpha * xs[i]
		}
	}
}

func (k *cpuKernels) Aypx(y vector, beta float64, x vector) {
	if ys, xs := data(k, y), data(k, x); k.err == nil {
		for i := range ys {
			ys[i] = beta*ys[i] + xs[i]
		}
	}
}

func (k *cpuKernels) Divide(z, r, d vector) {
	if zs, rs, ds := data(k, z), data(k, r), data(k, d); k.err == nil {
		for i := range zs {
			zs[i] = rs[i] / ds[i]
		}
	}
}

func (k *cpuKernels) Dot(sum, x, y vector) {
	if out, xs, ys := data(k, sum), data(k, x), data(k, y); k.err == nil {
		total := 0.0
		for i := range xs {
			total += xs[i] * ys[i]
		}
		out[0] = total
	}
}

func (k *cpuKernels) Err() error { return k.err }

func (k *cpuKernels) Close() error { return nil }
