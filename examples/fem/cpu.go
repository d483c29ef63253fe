package main

import (
	"context"

	"github.com/ferrycomm/ferry/buffers"
)

// cpuKernels is the arithmetic in plain Go.
type cpuKernels struct{}

// data returns the memory of one of the solver's arrays, which on the CPU are all dense and on the host.
func data[T any](v buffers.View[T]) []T {
	elements, _ := v.Data()
	return elements
}

func (cpuKernels) Stiffness(q vector, corners buffers.View[corner], p vector) error {
	stiffness(data(q), data(corners), data(p))
	return nil
}

// stiffness integrates the gradient of p times that of each corner's hat function,
// which is the opposite edge, turned, over twice the area.
func stiffness(q []float64, corners []corner, p []float64) {
	for i := range q {
		first := i / 3 * 3
		c := corners[first:]
		opposite := func(j int) (x, y float64) { return c[(j+2)%3].X - c[(j+1)%3].X, c[(j+2)%3].Y - c[(j+1)%3].Y }
		x, y := opposite(i)
		sum := 0.0
		for j := range 3 {
			otherX, otherY := opposite(j)
			sum += (x*otherX + y*otherY) * p[first+j]
		}
		q[i] = corners[i].Free * sum / (2 * twiceArea(c))
	}
}

func (cpuKernels) Combine(a float64, y vector, b float64, x vector) error {
	combine(a, data(y), b, data(x))
	return nil
}

func combine(a float64, y []float64, b float64, x []float64) {
	for i := range y {
		y[i] = a*y[i] + b*x[i]
	}
}

func (cpuKernels) Dot(_ context.Context, w, x, y vector) (float64, error) {
	return dot(data(w), data(x), data(y)), nil
}

func dot(w, x, y []float64) (sum float64) {
	for i := range w {
		sum += w[i] * x[i] * y[i]
	}
	return sum
}

func (cpuKernels) Close() error { return nil }
