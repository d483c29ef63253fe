package main

import (
	"math"
	"math/cmplx"

	"github.com/ferrycomm/ferry/examples/internal/grid"
)

// waveVectors have no symmetry, so that a mix-up of axes or of signs shows. Each
// component is cut down to what the grid can hold, which makes the last wave the finest there is.
var waveVectors = [][3]int{{1, 2, 3}, {-4, 1, 0}, {0, -5, 2}, {math.MaxInt, math.MinInt, math.MaxInt}}

// wave is cos(k·x + phase). Its Laplacian is -|k|² times itself.
type wave struct {
	square  float64         // |k|²
	phase   complex128      // exp(i phase)
	factors [3][]complex128 // exp(i k x) along each axis
}

func (w *wave) at(p grid.Point) float64 {
	return real(w.phase * w.factors[x][p[x]] * w.factors[y][p[y]] * w.factors[z][p[z]])
}

// waves is a problem whose right-hand side is their sum.
type waves []*wave

func newWaves(shape grid.Shape) (all waves) {
	for number, vector := range waveVectors {
		w := &wave{phase: cmplx.Rect(1, float64(number+1))}
		for axis, n := range shape {
			k := max(-n/2, min(vector[axis], n/2))
			w.square += float64(k * k)
			for i := range n {
				w.factors[axis] = append(w.factors[axis], cmplx.Rect(1, grid.Angle(k, i, n)))
			}
		}
		if w.square > 0 { // a constant f has no periodic solution
			all = append(all, w)
		}
	}
	return all
}

// source is f.
func (all waves) source(p grid.Point) complex128 {
	f := 0.0
	for _, w := range all {
		f += w.at(p)
	}
	return complex(f, 0)
}

// solution is u.
func (all waves) solution(p grid.Point) complex128 {
	u := 0.0
	for _, w := range all {
		u -= w.at(p) / w.square
	}
	return complex(u, 0)
}
