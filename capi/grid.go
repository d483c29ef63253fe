//go:build linux && cgo

package main

// #include "twins.h"
import "C"

import (
	"cmp"
	"context"
	"math"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/halo"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/grid"
	"github.com/ferrycomm/ferry/layout"
	"github.com/ferrycomm/ferry/transpose"
)

type layoutObject struct{ layout.Layout }

func (*layoutObject) kind() string { return "layout" }
func (*layoutObject) close() error { return nil }

//export goLayoutCreate
func goLayoutCreate(ndim C.int, shape, parts, order, cuts *C.const_int64, ranks C.int, made *handle) C.int {
	return call(func(context.Context) error {
		n := int(ndim)
		if err := cmp.Or(checkAxes(n), present("shape", shape)); err != nil {
			return err
		}
		l := layout.Layout{Shape: ints(shape, n), Parts: make([]int, n), Order: ints(order, n)}
		copy(l.Parts, ints(parts, n))
		picked, err := pickParts(&l, int(ranks))
		if err != nil {
			return err
		}
		if cuts != nil && picked {
			return fault.Invalid("with cuts, the number of parts must be given for every axis")
		}
		for axis, used := 0, 0; cuts != nil && axis < n; axis++ {
			l.Cuts = append(l.Cuts, ints(cuts, used+l.Parts[axis])[used:])
			used += l.Parts[axis]
		}
		if err := grid.CheckLayout(l, int(ranks)); err != nil {
			return err
		}
		return issue(made, &layoutObject{l})
	})
}

// pickParts fills in the Parts that are 0 and reports whether there were any. If not, it leaves idle the ranks that are over.
func pickParts(l *layout.Layout, ranks int) (bool, error) {
	var free []int
	given := 1
	for axis, parts := range l.Parts {
		if parts < 0 || parts > math.MaxInt32 || given*parts > ranks {
			return false, fault.Invalid("the parts %v do not fit %d ranks", l.Parts, ranks)
		}
		if parts == 0 {
			free = append(free, axis)
		}
		given *= max(1, parts)
	}
	if free == nil {
		l.Idle = ranks - given
		return false, nil
	}
	if ranks%given != 0 {
		return false, fault.Invalid("the parts %v cannot be completed for %d ranks", l.Parts, ranks)
	}
	best, err := layout.LeastSurface(l.Shape, l.Order, ranks/given, free...)
	if err != nil {
		return false, err
	}
	for _, axis := range free {
		l.Parts[axis] = best.Parts[axis]
	}
	return true, nil
}

//export goLayoutStaggered
func goLayoutStaggered(h handle, flags *C.const_int64, made *handle) C.int {
	return on(h, func(_ context.Context, l *layoutObject) error {
		var axes []int
		for axis, set := range bools(flags, len(l.Shape)) {
			if set {
				axes = append(axes, axis)
			}
		}
		staggered, err := l.Staggered(axes...)
		if err := cmp.Or(present("flags", flags), err); err != nil {
			return err
		}
		return issue(made, &layoutObject{staggered})
	})
}

//export goLayoutCoarsened
func goLayoutCoarsened(h handle, factors *C.const_int64, made *handle) C.int {
	return on(h, func(_ context.Context, l *layoutObject) error {
		coarse, err := l.Coarsened(ints(factors, len(l.Shape))...)
		if err := cmp.Or(present("factors", factors), err); err != nil {
			return err
		}
		return issue(made, &layoutObject{coarse})
	})
}

//export goLayoutShape
func goLayoutShape(h handle, ndim *C.int, shape, parts *C.int64_t) C.int {
	return on(h, func(_ context.Context, l *layoutObject) error {
		return cmp.Or(put("ndim", ndim, C.int(len(l.Shape))), putInts("shape", shape, l.Shape), putInts("parts", parts, l.Parts))
	})
}

//export goLayoutBlock
func goLayoutBlock(h handle, rank C.int, out *C.ferry_block) C.int {
	return on(h, func(_ context.Context, l *layoutObject) error {
		if err := sized("block", out); err != nil {
			return err
		}
		if rank < 0 || int(rank) >= l.Ranks() {
			return fault.Invalid("the rank is %d, but the layout is for %d ranks", rank, l.Ranks())
		}
		block := l.Block(int(rank))
		*out = C.ferry_block{size: out.size, ndim: C.int64_t(len(l.Shape))}
		for axis := range l.Shape {
			out.start[axis], out.extent[axis], out.order[axis] = C.int64_t(block.Start[axis]), C.int64_t(block.Extent[axis]), C.int64_t(axis)
		}
		return putInts("order", &out.order[0], l.Order)
	})
}

//export goPlanHalo
func goPlanHalo(h, blocks handle, ghosts *C.const_halo, o *options, made *handle) C.int {
	return construct(h, o, made, func(b *builder, c *comm.Comm) making {
		l := need[*layoutObject](b, blocks)
		b.fail(sized("halo", ghosts))
		return func() (*distributor.Plan, error) {
			n := len(l.Shape)
			return halo.New(b.ctx, c, l.Layout, halo.Spec{
				Low: ints(&ghosts.low[0], n), High: ints(&ghosts.high[0], n), Periodic: bools(&ghosts.periodic[0], n),
				Corners: ghosts.corners != 0, Walls: ghosts.walls != 0,
			}, b.options...)
		}
	})
}

//export goPlanTranspose
func goPlanTranspose(h, to, from handle, o *options, made *handle) C.int {
	return construct(h, o, made, func(b *builder, c *comm.Comm) making {
		dst, src := need[*layoutObject](b, to), need[*layoutObject](b, from)
		return func() (*distributor.Plan, error) {
			return transpose.New(b.ctx, c, dst.Layout, src.Layout, b.options...)
		}
	})
}

func (b *builder) block(name string, given *C.const_block) (l transpose.Local) {
	b.fail(sized(name, given))
	if b.failure == nil {
		b.fail(checkAxes(int(given.ndim)))
	}
	if b.failure != nil {
		return l
	}
	n := int(given.ndim)
	l.Start, l.Extent = ints(&given.start[0], n), ints(&given.extent[0], n)
	if order := ints(&given.order[0], n); !allZero(order) {
		l.Order = order
	}
	return l
}

//export goPlanTransposeBlocks
func goPlanTransposeBlocks(h handle, to, from *C.const_block, o *options, made *handle) C.int {
	return construct(h, o, made, func(b *builder, c *comm.Comm) making {
		dst, src := b.block("to", to), b.block("from", from)
		return func() (*distributor.Plan, error) { return transpose.FromBlocks(b.ctx, c, dst, src, b.options...) }
	})
}
