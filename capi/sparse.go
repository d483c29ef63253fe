//go:build linux && cgo

package main

// #include "twins.h"
import "C"

import (
	"cmp"
	"context"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/distributor"
)

//export goPlanFromSends
func goPlanFromSends(h handle, dest *array, o *options, made *handle) C.int {
	return construct(h, o, made, func(b *builder, c *comm.Comm) making {
		ranks := b.list("dest", dest)
		return func() (*distributor.Plan, error) { return distributor.FromSendsView(b.ctx, c, ranks, b.options...) }
	})
}

//export goPlanFromCounts
func goPlanFromCounts(h handle, counts *array, o *options, made *handle) C.int {
	return construct(h, o, made, func(b *builder, c *comm.Comm) making {
		each := convert[int](b.values("counts", counts))
		return func() (*distributor.Plan, error) { return distributor.FromCounts(b.ctx, c, each, b.options...) }
	})
}

//export goPlanFromRecvs
func goPlanFromRecvs(h handle, numSrc C.int64_t, owners, slots *array, o *options, made *handle) C.int {
	return construct(h, o, made, func(b *builder, c *comm.Comm) making {
		ranks, items := b.list("owners", owners), b.slots("slots", slots)
		return func() (*distributor.Plan, error) {
			return distributor.FromRecvsView(b.ctx, c, int(numSrc), ranks, items, b.options...)
		}
	})
}

//export goPlanFromIDs
func goPlanFromIDs(h handle, owned, wanted *array, o *options, made *handle) C.int {
	return construct(h, o, made, func(b *builder, c *comm.Comm) making {
		have, want := b.values("owned", owned), b.values("wanted", wanted)
		return func() (*distributor.Plan, error) { return distributor.FromIDs(b.ctx, c, have, want, b.options...) }
	})
}

//export goPlanFromEdges
func goPlanFromEdges(h handle, numSrc C.int64_t, slots, dest *array, o *options, made *handle) C.int {
	return construct(h, o, made, func(b *builder, c *comm.Comm) making {
		items, ranks := b.slots("slots", slots), b.list("dest", dest)
		return func() (*distributor.Plan, error) {
			return distributor.FromEdgesView(b.ctx, c, int(numSrc), items, ranks, b.options...)
		}
	})
}

//export goPlanFromShared
func goPlanFromShared(h handle, ids *array, o *options, made *handle) C.int {
	return construct(h, o, made, func(b *builder, c *comm.Comm) making {
		all := b.values("ids", ids)
		return func() (*distributor.Plan, error) { return distributor.FromShared(b.ctx, c, all, b.options...) }
	})
}

//export goPlanFromKeys
func goPlanFromKeys(h handle, dest, keys *array, o *options, made *handle) C.int {
	return construct(h, o, made, func(b *builder, c *comm.Comm) making {
		ranks, sent := convert[int](b.values("dest", dest)), b.values("keys", keys)
		return func() (*distributor.Plan, error) {
			p, arrived, err := distributor.FromKeys(b.ctx, c, ranks, sent, b.options...)
			b.plan.keys = append([]int64{}, arrived...)
			return p, err
		}
	})
}

//export goNumber
func goNumber(h handle, numbers, owned *array, total *C.int64_t, ids *array, base C.int64_t) C.int {
	return on(h, func(ctx context.Context, c *commObject) error {
		b := &builder{ctx: ctx, stream: c.stream(), failure: cmp.Or(present("total", total), checkBase(base))}
		all := b.values("ids", ids)
		b.expect("numbers", numbers, len(all))
		b.expect("owned", owned, len(all))
		if err := b.agreeOn(c.get()); err != nil {
			return err
		}
		n, err := distributor.Number(ctx, c.get(), all)
		if err != nil {
			return err
		}
		owns := make([]int64, len(all))
		for i := range all {
			n.Global[i] += int64(base)
			owns[i] = int64(truth(n.Owned[i]))
		}
		*total = C.int64_t(n.Total)
		return cmp.Or(writeList(b.stream, "numbers", numbers, n.Global), writeList(b.stream, "owned", owned, owns))
	})
}
