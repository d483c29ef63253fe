// Package halo fills the ghost cells round each rank's block of an N-dimensional array.
//
// A rank keeps its block in a padded view, with [Spec.Width] layers of ghosts on both
// sides of each axis, or [Spec.Low] before and [Spec.High] after; further axes of the
// view are the values of one cell. [New] returns an
// ordinary [distributor.Plan], which takes that view as source and as destination.
//
// Each ghost takes the value of the cell that it stands for, whichever rank holds it:
// a halo may be wider than a neighbour's block or than the whole axis, and an empty
// block has ghosts like any other. Ghosts past an edge that is not periodic are left
// alone, for the solver's boundary conditions, which [Spec.Walls] passes on to the
// corners. The plan's Reverse with op.Sum adds ghosts into their owners.
//
// A plan is made of boxes, so its size and set-up time follow the number of
// neighbours, not that of the cells.
package halo

import (
	"context"
	"fmt"
	"slices"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/grid"
	"github.com/ferrycomm/ferry/layout"
)

// New returns the plan that fills the ghosts. It is collective, and all ranks pass the
// same spec and layout, which is for as many ranks as c has. The plan's source and
// destination are the same padded block, of this rank's [PaddedShape].
//
// A wrong argument on one rank is an error on every rank, which matches
// [comm.ErrInvalid] and holds a [comm.RankError]. Where ranks disagree, it matches
// [comm.ErrMismatch] and names the lowest that differs from rank 0.
func New(ctx context.Context, c *comm.Comm, l layout.Layout, s Spec, opts ...distributor.Option) (*distributor.Plan, error) {
	return grid.Build(ctx, "halo: New", c, opts, func(c *comm.Comm) (grid.Share, error) { return s.share(l, c.Rank(), c.Size()) })
}

func (s Spec) share(l layout.Layout, rank, ranks int) (grid.Share, error) {
	if err := grid.CheckLayout(l, ranks); err != nil {
		return grid.Share{}, err
	}
	if err := s.check(l); err != nil {
		return grid.Share{}, err
	}
	shape := PaddedShape(l, s, rank)
	s = s.explicit(len(l.Shape))
	pairs, err := s.pairs(l, rank)
	return grid.Share{
		DstShape: shape, SrcShape: shape, Pairs: pairs,
		Terms: fmt.Sprintf("%v; %s, Periodic %v, Corners %v, Walls %v", l, s.layers(), s.Periodic, s.Corners, s.Walls),
	}, err
}

// PaddedShape returns the extents of a rank's block with its ghosts, in memory order,
// which is the shape of its view. It is local. An idle rank has no ghosts, so its extents
// are 0. If the layout or the spec is not valid, or there is no such rank, the result is nil.
func PaddedShape(l layout.Layout, s Spec, rank int) []int {
	shape := l.LocalShape(rank)
	if shape == nil || s.check(l) != nil {
		return nil
	}
	if isIdle(l, rank) {
		return shape
	}
	s = s.explicit(len(shape))
	high := grid.InMemory(s.High, l.Order)
	for i, low := range grid.InMemory(s.Low, l.Order) {
		shape[i] += low + high[i]
	}
	return shape
}

func isIdle(l layout.Layout, rank int) bool { return rank >= l.Ranks()-l.Idle }

// Interior returns the part of a padded view that is the rank's own block. It is
// local. Axes after those of the layout are kept whole. A view that does not start
// with the [PaddedShape] of some rank is an error.
func Interior[T any](v buffers.View[T], l layout.Layout, s Spec) (buffers.View[T], error) {
	const name = "halo: Interior"
	if err := s.check(l); err != nil {
		return buffers.View[T]{}, fault.In(name, err)
	}
	shape, axes := v.Shape(), len(l.Shape)
	if l.Idle > 0 && len(shape) >= axes && slices.Max(shape[:axes]) == 0 {
		return v, nil
	}
	s = s.explicit(axes)
	for i := range l.Shape {
		axis := i
		if len(l.Order) != 0 {
			axis = l.Order[i]
		}
		low, high := s.Low[axis], s.High[axis]
		if i >= len(shape) || !hasPart(l, axis, shape[i]-low-high) {
			return buffers.View[T]{}, fault.In(name, fault.Invalid(
				"the view has the shape %v, which is no rank's padded block; that of rank 0 is %v", shape, PaddedShape(l, s, 0)))
		}
		v = v.Slice(i, low, shape[i]-high)
	}
	return v, nil
}

// hasPart reports whether some part of an axis has the given extent.
func hasPart(l layout.Layout, axis, extent int) bool {
	step := 1
	if len(l.Cuts) == 0 || len(l.Cuts[axis]) == 0 {
		step = max(1, l.Parts[axis]-1) // near-equal parts are like the first or the last
	}
	for part := 0; part < l.Parts[axis]; part += step {
		if lo, hi := l.Span(axis, part); hi-lo == extent {
			return true
		}
	}
	return false
}
