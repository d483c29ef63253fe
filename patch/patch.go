// Package patch moves the data of an N-dimensional array that is kept as any number of blocks
// on each rank, as a level of an adaptive mesh is.
//
// A [Set] lists all blocks and their ranks. A rank keeps its own, with their ghosts, end to end
// in one view of [Set.Len] items; further axes of the view are the values of one cell.
// [Views] gives each block by itself. [Fill], [Copy] and [Shared] return an ordinary
// [distributor.Plan] on such views.
//
// Along a periodic axis, a cell stands for the point that it wraps round to. A point's owner is
// the first block that holds it, and within that block the first cell that does.
//
// A plan keeps a few words for each box, and nothing for each cell. Its set-up follows the number
// of blocks, and of the pairs that meet. Boxes of one shape, between blocks of like extents, are
// moved together, so a plan is fastest where the blocks have few distinct sizes.
//
// A wrong Set on one rank is an error on every rank, which matches [comm.ErrInvalid] and holds
// a [comm.RankError]. Where ranks disagree, it matches [comm.ErrMismatch] and names the lowest
// that differs from rank 0.
package patch

import (
	"context"
	"fmt"
	"slices"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/exchange"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/grid"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/plan"
)

// Fill returns the plan that gives each ghost, corners too, the value of its point's owner. It is
// collective, and all ranks pass the same set. A ghost whose point no block holds is left alone.
// Source and destination are usually one view. The Reverse with op.Sum adds ghosts into their owners.
func Fill(ctx context.Context, c *comm.Comm, s Set, opts ...distributor.Option) (*distributor.Plan, error) {
	return build(ctx, "patch: Fill", c, opts, func(ctx context.Context, b builder) error {
		a, err := b.agreeOn(ctx, s)
		if err != nil {
			return err
		}
		b.Dst, b.Src, err = b.connect(ctx, a, a, true)
		if err == nil {
			b.Dst.Patches.Apart, b.Src.Patches.Apart = b.Src, b.Dst
		}
		return err
	})
}

// Copy returns the plan that gives each cell of one set, but not its ghosts, the value of its
// point's owner in another. It is collective, and all ranks pass the same sets, which have one
// Shape. A cell whose point no block of from holds is left alone.
func Copy(ctx context.Context, c *comm.Comm, to, from Set, opts ...distributor.Option) (*distributor.Plan, error) {
	return build(ctx, "patch: Copy", c, opts, func(ctx context.Context, b builder) (err error) {
		var terms string
		if !b.Fail(checkPair(to, from, c.Size())) {
			terms = fmt.Sprintf("to has %s; from has %s", to.terms(), from.terms())
		}
		if err := b.agree(ctx, terms); err != nil {
			return err
		}
		b.Dst, b.Src, err = b.connect(ctx, newArray(to, c.Size()), newArray(from, c.Size()), false)
		return err
	})
}

func checkPair(to, from Set, ranks int) error {
	if err := to.checkOn(ranks); err != nil {
		return fmt.Errorf("to: %w", err)
	}
	if err := from.checkOn(ranks); err != nil {
		return fmt.Errorf("from: %w", err)
	}
	if !slices.Equal(to.Shape, from.Shape) {
		return fault.Invalid("to has the shape %v, but from has %v", to.Shape, from.Shape)
	}
	return nil
}

// Shared returns the plan that sets each cell to the combination of all cells that hold its point,
// as where the blocks of a nodal grid touch. It is collective, and all ranks pass the same set.
//
// It is [distributor.FromShared] with the points as IDs, and has the rules of that plan. But the owner, whose value
// comes first and is the one that op.Replace gives to all, is in the first block. Ghosts are left alone.
func Shared(ctx context.Context, c *comm.Comm, s Set, opts ...distributor.Option) (*distributor.Plan, error) {
	return build(ctx, "patch: Shared", c, opts, func(ctx context.Context, b builder) error {
		a, err := b.agreeOn(ctx, s)
		if err != nil {
			return err
		}
		copies, owners, err := b.connect(ctx, a, a, false)
		if err != nil {
			return err
		}
		b.Shared = &exchange.Graph{Src: owners, Dst: copies}
		b.Dst, b.Src = identity(a, c.Rank())
		return nil
	})
}

// identity returns the ends of the plan that takes each of a rank's cells to the same slot there.
func identity(a *array, rank int) (dst, src *exchange.End) {
	e := newEdges(a, a, rank)
	e.addIdentity()
	dst, requests := e.dstEnd()
	src = e.srcEnd(requests)
	src.Unique = true
	return dst, src
}

// builder adds the steps that this package's constructors take.
type builder struct{ *plan.Builder }

func build(ctx context.Context, name string, c *comm.Comm, opts []distributor.Option, steps func(context.Context, builder) error) (*distributor.Plan, error) {
	b, err := plan.Begin(name, (*group.Comm)(c), opts)
	if err != nil {
		return nil, err
	}
	p, err := b.Run(ctx, func(ctx context.Context) error { return steps(ctx, builder{b}) })
	return (*distributor.Plan)(p), err
}

// agree fails on all ranks if one has failed, or has other terms.
func (b builder) agree(ctx context.Context, terms string) error {
	return grid.Agree(ctx, (*comm.Comm)(b.Comm), terms, b.Failure)
}

// agreeOn returns the array of a set that is valid, and the same on all ranks.
func (b builder) agreeOn(ctx context.Context, s Set) (*array, error) {
	var terms string
	if !b.Fail(s.checkOn(b.Comm.Size())) {
		terms = s.terms()
	}
	if err := b.agree(ctx, terms); err != nil {
		return nil, err
	}
	return newArray(s, b.Comm.Size()), nil
}

// connect returns the ends of the edges from the owners in one array to the ghosts, or else the cells,
// of another. Each rank finds those that reach it, and tells their sources.
func (b builder) connect(ctx context.Context, to, from *array, ghosts bool) (dst, src *exchange.End, err error) {
	e := newEdges(to, from, b.Comm.Rank())
	if !b.Fail(to.checkWraps(e.rank, ghosts)) {
		e.addFromOwners(ghosts)
	}
	dst, requests := e.dstEnd()
	requests, err = b.Discover(ctx, requests)
	return dst, e.srcEnd(requests), err
}
