package main

import "github.com/ferrycomm/ferry/examples/internal/programtest"

// The twins of kernels.cu, for the simulated GPU.
func init() {
	blockAt := func(l programtest.Launch, i int) block { return block{l.Int(i), l.Int(i + 1), l.Int(i + 2)} }
	nestingOf := func(l programtest.Launch) nesting { return nesting{blockAt(l, 0), blockAt(l, 3), blockAt(l, 6)} }
	padded := func(l programtest.Launch, i int, b block) []float64 {
		return programtest.Array[float64](l, i, b.at(b[0], b[1], b[2])+1)
	}
	programtest.Twin("multigrid_relax", func(l programtest.Launch) {
		b := blockAt(l, 0)
		relax(b, l.Float(3), l.Float(4), padded(l, 5, b), padded(l, 6, b), padded(l, 7, b))
	})
	programtest.Twin("multigrid_restrict", func(l programtest.Launch) {
		n := nestingOf(l)
		restrict(n, padded(l, 9, n.coarse), padded(l, 10, n.coarse), padded(l, 11, n.fine))
	})
	programtest.Twin("multigrid_prolong", func(l programtest.Launch) {
		n := nestingOf(l)
		prolong(n, padded(l, 9, n.fine), padded(l, 10, n.coarse))
	})
}
