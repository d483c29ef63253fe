package layout

import (
	"slices"

	"github.com/ferrycomm/ferry/internal/fault"
)

// Staggered returns the layout of a field on the faces, edges or nodes of l's cells, which has one
// point more along each of the given global axes. It is local. Point i is with cell i, and the
// last point with the last cell, so a rank's blocks start at the same place.
//
// Along a periodic axis there are as many faces as cells, so leave that axis out.
func (l Layout) Staggered(axes ...int) (Layout, error) {
	const name = "layout: Staggered"
	if err := l.check(); err != nil {
		return Layout{}, fault.In(name, err)
	}
	if !distinctAxes(axes, len(l.Shape)) {
		return Layout{}, fault.In(name, fault.Invalid("the axes %v must be distinct, and from 0 to %d", axes, len(l.Shape)-1))
	}
	staggered := l.mapped(func(axis, x int) int {
		if x == l.Shape[axis] && slices.Contains(axes, axis) {
			return x + 1
		}
		return x
	})
	if err := staggered.check(); err != nil {
		return Layout{}, fault.In(name, err)
	}
	return staggered, nil
}

// Coarsened returns the layout of a grid that is coarser by a factor along each global axis, and
// whose blocks line up with l's. It is local. Coarse point i is with the fine point factor*i,
// so n points become n/factor, rounded up. A coarse block may be empty.
//
// Where the factor divides l's cuts, a coarse cell's rank has all its fine cells. Elsewhere up
// to factor-1 of them are after that rank's block, where a halo reaches them.
func (l Layout) Coarsened(factors ...int) (Layout, error) {
	const name = "layout: Coarsened"
	if err := l.check(); err != nil {
		return Layout{}, fault.In(name, err)
	}
	if len(factors) != len(l.Shape) || slices.Min(factors) < 1 {
		return Layout{}, fault.In(name, fault.Invalid("the factors are %v, but need a positive number for each of %d axes", factors, len(l.Shape)))
	}
	return l.mapped(func(axis, x int) int { return x/factors[axis] + min(x%factors[axis], 1) }), nil
}

// mapped returns a valid layout with its cuts and extents moved, by a function that keeps their order. It shares no memory with l.
func (l Layout) mapped(move func(axis, x int) int) Layout {
	m := Layout{Parts: slices.Clone(l.Parts), Order: slices.Clone(l.Order), Idle: l.Idle}
	for axis, n := range l.Shape {
		cuts := make([]int, l.Parts[axis])
		for part := 1; part < len(cuts); part++ {
			cuts[part] = move(axis, l.start(axis, part))
		}
		m.Shape, m.Cuts = append(m.Shape, move(axis, n)), append(m.Cuts, cuts)
	}
	return m
}
