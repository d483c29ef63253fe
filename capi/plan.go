//go:build linux && cgo

package main

// #include "twins.h"
import "C"

import (
	"cmp"
	"context"
	"errors"

	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/mem"
)

type planObject struct {
	moving[distributor.Plan, *distributor.Plan]
	owner *distributor.Plan
	// firstSlot is the base of its options, and keys is nil unless it is from FromKeys.
	firstSlot int64
	keys      []int64
}

func (*planObject) kind() string     { return "plan" }
func (p *planObject) close() error   { return cmp.Or(p.owner.Close(), p.drop()) }
func (p *planObject) String() string { return p.base.String() }

// issue gives out the handle of an object that has its owner.
func (p *planObject) issue(out *handle, s *streams) error {
	if err := p.init(s, p.owner, (*gpu.Stream)(p.owner.Comm().Stream())); err != nil {
		return errors.Join(err, p.owner.Close())
	}
	return issue(out, p)
}

//export goPlanReverse
func goPlanReverse(h handle, made *handle) C.int {
	return on(h, func(_ context.Context, p *planObject) error {
		reverse := &planObject{owner: p.get().Reverse(), firstSlot: p.firstSlot}
		return reverse.issue(made, p.streams)
	})
}

//export goPlanThen
func goPlanThen(h, next handle, made *handle) C.int {
	return derive(h, made, func(b *builder, first *distributor.Plan) making {
		second := need[*planObject](b, next)
		return func() (*distributor.Plan, error) { return first.Then(b.ctx, second.get()) }
	})
}

//export goPlanRestrict
func goPlanRestrict(h handle, side C.int, slots *array, made *handle) C.int {
	return derive(h, made, func(b *builder, p *distributor.Plan) making {
		restrict, err := pick(side, p.RestrictDst, p.RestrictSrc)
		b.fail(err)
		kept := convert[int](b.download(b.slots("slots", slots)))
		return func() (*distributor.Plan, error) { return restrict(b.ctx, kept) }
	})
}

//export goPlanSpread
func goPlanSpread(h handle, made *handle) C.int {
	return derive(h, made, func(b *builder, p *distributor.Plan) making {
		return func() (*distributor.Plan, error) { return p.Spread(b.ctx) }
	})
}

//export goPlanExpand
func goPlanExpand(h handle, dstLengths, srcLengths *array, made *handle) C.int {
	return derive(h, made, func(b *builder, p *distributor.Plan) making {
		sent := convert[int](b.values("src_lengths", srcLengths))
		b.expect("dst_lengths", dstLengths, mem.Product(p.DstShape()))
		return func() (*distributor.Plan, error) {
			expanded, arrived, err := p.Expand(b.ctx, sent)
			if err != nil {
				return nil, err
			}
			return expanded, writeList(b.stream, "dst_lengths", dstLengths, convert[int64](arrived))
		}
	})
}

//export goPlanShape
func goPlanShape(h handle, side C.int, ndim *C.int, shape *C.int64_t) C.int {
	return on(h, func(_ context.Context, p *planObject) error {
		extents, err := pick(side, p.base.DstShape(), p.base.SrcShape())
		if err != nil {
			return err
		}
		return cmp.Or(put("ndim", ndim, C.int(len(extents))), putInts("shape", shape, extents))
	})
}

//export goPlanDegrees
func goPlanDegrees(h handle, list *array) C.int {
	return on(h, func(_ context.Context, p *planObject) error {
		degrees := p.get().Degrees()
		if len(degrees) != mem.Product(p.base.DstShape()) {
			return fault.Invalid("the plan has no degrees: it combines shared items, is closed, or is too large for the host")
		}
		return writeList(p.stream(), "degrees", list, convert[int64](degrees))
	})
}

//export goPlanKeys
func goPlanKeys(h handle, list *array) C.int {
	return on(h, func(_ context.Context, p *planObject) error {
		if p.keys == nil {
			return fault.Invalid("the plan was not made from keys")
		}
		return writeList(p.stream(), "keys", list, p.keys)
	})
}
