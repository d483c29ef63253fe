package main

import "github.com/ferrycomm/ferry/examples/internal/programtest"

// The twins of kernels.cu, for the simulated GPU.
func init() {
	floats := func(l programtest.Launch, i int) []float64 { return programtest.Array[float64](l, i, l.Int(0)) }
	programtest.Twin("fem_stiffness", func(l programtest.Launch) {
		stiffness(floats(l, 1), programtest.Array[corner](l, 2, l.Int(0)), floats(l, 3))
	})
	programtest.Twin("fem_combine", func(l programtest.Launch) { combine(l.Float(1), floats(l, 2), l.Float(3), floats(l, 4)) })
	programtest.Twin("fem_dot", func(l programtest.Launch) {
		programtest.Array[float64](l, 1, 1)[0] = dot(floats(l, 2), floats(l, 3), floats(l, 4))
	})
}
