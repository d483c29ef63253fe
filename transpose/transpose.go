// Package transpose moves an N-dimensional array from one distribution over the ranks
// to another, and from one order in memory to another, in a single exchange.
//
// Every element keeps its global coordinates. The result is an ordinary
// [distributor.Plan], whose source and destination shapes are this rank's blocks in
// memory order; further axes of a view are the values of one point. Its Reverse is the
// transpose back. A plan is made of boxes, so its size and set-up time follow the
// number of peers, not that of the points. The two views may share memory, which
// costs one more block while the transpose runs or is bound.
//
// A wrong argument on one rank is an error on every rank, which matches
// [comm.ErrInvalid] and holds a [comm.RankError]. Where ranks disagree, it matches
// [comm.ErrMismatch] and names the lowest that differs from rank 0.
package transpose

import (
	"context"
	"fmt"
	"slices"
	"sort"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/grid"
	"github.com/ferrycomm/ferry/layout"
)

// New returns the plan that takes an array from one layout to another. It is
// collective, and all ranks pass the same layouts, which have one Shape and are for
// as many ranks as c has. The plan's shapes are this rank's LocalShape in each.
func New(ctx context.Context, c *comm.Comm, to, from layout.Layout, opts ...distributor.Option) (*distributor.Plan, error) {
	return grid.Build(ctx, "transpose: New", c, opts, func(c *comm.Comm) (grid.Share, error) {
		if err := checkLayouts(to, from, c.Size()); err != nil {
			return grid.Share{}, err
		}
		mine := Local{from.Block(c.Rank()), from.Order}
		return grid.Share{
			DstShape: to.LocalShape(c.Rank()), SrcShape: mine.shape(), Pairs: pairsFor(to, mine),
			Terms: fmt.Sprintf("to has %v; from has %v", to, from),
		}, nil
	})
}

func checkLayouts(to, from layout.Layout, ranks int) error {
	if err := grid.CheckLayout(to, ranks); err != nil {
		return fmt.Errorf("to: %w", err)
	}
	if err := grid.CheckLayout(from, ranks); err != nil {
		return fmt.Errorf("from: %w", err)
	}
	if !slices.Equal(to.Shape, from.Shape) {
		return fault.Invalid("to has the shape %v, but from has %v", to.Shape, from.Shape)
	}
	return nil
}

// pairsFor returns what a block sends to those of a layout. It visits only the parts
// of each axis that the block meets.
func pairsFor(to layout.Layout, mine Local) (pairs []distributor.BoxPair) {
	if slices.Contains(mine.Extent, 0) {
		return nil
	}
	axes := len(to.Shape)
	theirs := Local{layout.Block{Start: make([]int, axes), Extent: make([]int, axes)}, to.Order}
	var visit func(axis, rank int)
	visit = func(axis, rank int) {
		if axis == axes {
			pairs = appendCommon(pairs, rank, theirs, mine)
			return
		}
		first := sort.Search(to.Parts[axis], func(part int) bool {
			_, hi := to.Span(axis, part)
			return hi > mine.Start[axis]
		})
		for part := first; part < to.Parts[axis]; part++ {
			lo, hi := to.Span(axis, part)
			if lo >= mine.Start[axis]+mine.Extent[axis] {
				break
			}
			if lo < hi {
				theirs.Start[axis], theirs.Extent[axis] = lo, hi-lo
				visit(axis+1, rank*to.Parts[axis]+part)
			}
		}
	}
	visit(0, 0)
	return pairs
}
