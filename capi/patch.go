//go:build linux && cgo

package main

// #include "twins.h"
import "C"

import (
	"cmp"
	"context"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/layout"
	"github.com/ferrycomm/ferry/patch"
)

type patchesObject struct{ patch.Set }

func (*patchesObject) kind() string { return "set of patches" }
func (*patchesObject) close() error { return nil }

//export goPatchesCreate
func goPatchesCreate(ndim C.int, shape, periodic, ghosts *C.const_int64, blocks C.int64_t, starts, extents, ranks *C.const_int64, made *handle) C.int {
	return call(func(context.Context) error {
		n, count := int(ndim), int(blocks)
		err := cmp.Or(checkAxes(n), checkCount("blocks", count), present("shape", shape))
		if count > 0 {
			err = cmp.Or(err, present("starts", starts), present("extents", extents), present("ranks", ranks))
		}
		if err != nil {
			return err
		}
		s := patch.Set{Shape: ints(shape, n), Periodic: bools(periodic, n), Ghosts: ints(ghosts, n), Ranks: ints(ranks, count)}
		start, extent := ints(starts, count*n), ints(extents, count*n)
		for i := range count {
			s.Blocks = append(s.Blocks, layout.Block{Start: start[i*n:][:n:n], Extent: extent[i*n:][:n:n]})
		}
		if err := s.Validate(); err != nil {
			return err
		}
		return issue(made, &patchesObject{s})
	})
}

//export goPatchesOffsets
func goPatchesOffsets(h handle, rank C.int, length, offsets *C.int64_t) C.int {
	return on(h, func(_ context.Context, s *patchesObject) error {
		err := put("length", length, C.int64_t(s.Len(int(rank))))
		if offsets == nil {
			return err
		}
		return cmp.Or(err, putInts("offsets", offsets, s.Offsets(int(rank))))
	})
}

//export goPlanPatchFill
func goPlanPatchFill(h, patches handle, o *options, made *handle) C.int {
	return construct(h, o, made, func(b *builder, c *comm.Comm) making {
		s := need[*patchesObject](b, patches)
		return func() (*distributor.Plan, error) { return patch.Fill(b.ctx, c, s.Set, b.options...) }
	})
}

//export goPlanPatchCopy
func goPlanPatchCopy(h, to, from handle, o *options, made *handle) C.int {
	return construct(h, o, made, func(b *builder, c *comm.Comm) making {
		dst, src := need[*patchesObject](b, to), need[*patchesObject](b, from)
		return func() (*distributor.Plan, error) { return patch.Copy(b.ctx, c, dst.Set, src.Set, b.options...) }
	})
}

//export goPlanPatchShared
func goPlanPatchShared(h, patches handle, o *options, made *handle) C.int {
	return construct(h, o, made, func(b *builder, c *comm.Comm) making {
		s := need[*patchesObject](b, patches)
		return func() (*distributor.Plan, error) { return patch.Shared(b.ctx, c, s.Set, b.options...) }
	})
}
