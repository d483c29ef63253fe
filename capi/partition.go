//go:build linux && cgo

package main

// #include "twins.h"
import "C"

import (
	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/elem"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/mem"
	"github.com/ferrycomm/ferry/partition"
)

//export goPlanEven
func goPlanEven(h handle, have C.int64_t, o *options, made *handle) C.int {
	return construct(h, o, made, func(b *builder, c *comm.Comm) making {
		return func() (*distributor.Plan, error) { return partition.Even(b.ctx, c, int(have), b.options...) }
	})
}

//export goPlanByCount
func goPlanByCount(h handle, have, want C.int64_t, o *options, made *handle) C.int {
	return construct(h, o, made, func(b *builder, c *comm.Comm) making {
		return func() (*distributor.Plan, error) {
			return partition.ByCount(b.ctx, c, int(have), int(want), b.options...)
		}
	})
}

//export goPlanByWeight
func goPlanByWeight(h handle, weights *array, o *options, made *handle) C.int {
	return construct(h, o, made, func(b *builder, c *comm.Comm) making {
		each := b.list("weights", weights)
		return func() (*distributor.Plan, error) { return partition.ByWeight(b.ctx, c, each, b.options...) }
	})
}

//export goPlanByIndex
func goPlanByIndex(h handle, have C.int64_t, index *array, o *options, made *handle) C.int {
	return construct(h, o, made, func(b *builder, c *comm.Comm) making {
		positions := b.slots("index", index)
		return func() (*distributor.Plan, error) {
			return partition.ByIndex(b.ctx, c, int(have), positions, b.options...)
		}
	})
}

// keyed is the constructors that take keys of one type.
type keyed interface {
	byKey(b *builder, c *comm.Comm, keys mem.View) making
	bySplitter(b *builder, c *comm.Comm, keys, splitter mem.View) making
}

type keysOf[K partition.Key] struct{}

var keyTypes = map[*elem.Type]keyed{
	elem.Of[int32](): keysOf[int32]{}, elem.Of[uint32](): keysOf[uint32]{}, elem.Of[float32](): keysOf[float32]{},
	elem.Of[int64](): keysOf[int64]{}, elem.Of[uint64](): keysOf[uint64]{}, elem.Of[float64](): keysOf[float64]{},
}

func (keysOf[K]) byKey(b *builder, c *comm.Comm, keys mem.View) making {
	return func() (*distributor.Plan, error) { return partition.ByKey(b.ctx, c, as[K](keys), b.options...) }
}

func (keysOf[K]) bySplitter(b *builder, c *comm.Comm, keys, splitter mem.View) making {
	words, err := buffers.Download(b.ctx, b.stream, as[K](splitter))
	b.fail(err)
	return func() (*distributor.Plan, error) {
		return partition.BySplitter(b.ctx, c, as[K](keys), words, b.options...)
	}
}

func (b *builder) keys(name string, a *array) mem.View {
	v, err := viewOf((*gpu.Stream)(b.stream).Device(), name, a, read)
	if err == nil && keyTypes[v.Elem] == nil {
		err = fault.Invalid("%s has the type %s, but keys are integers or floats of 32 or 64 bits", name, v.Elem.Name)
	}
	b.fail(err)
	return v
}

//export goPlanByKey
func goPlanByKey(h handle, keys *array, o *options, made *handle) C.int {
	return construct(h, o, made, func(b *builder, c *comm.Comm) making {
		v := b.keys("keys", keys)
		if b.failure != nil {
			return nil
		}
		return keyTypes[v.Elem].byKey(b, c, v)
	})
}

//export goPlanBySplitter
func goPlanBySplitter(h handle, keys, splitter *array, o *options, made *handle) C.int {
	return construct(h, o, made, func(b *builder, c *comm.Comm) making {
		v, first := b.keys("keys", keys), b.keys("splitter", splitter)
		if b.failure == nil {
			b.fail(sameType("splitter", &first, "keys", &v))
		}
		if b.failure != nil {
			return nil
		}
		return keyTypes[v.Elem].bySplitter(b, c, v, first)
	})
}
