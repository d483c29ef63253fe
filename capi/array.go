//go:build linux && cgo

package main

// #include "twins.h"
import "C"

import (
	"fmt"
	"unsafe"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/internal/elem"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/mem"
	"github.com/ferrycomm/ferry/op"
)

// types is by ferry_type.
var types = [...]*elem.Type{
	C.FERRY_BYTE: opaqueByte(), C.FERRY_BOOL: elem.Of[bool](),
	C.FERRY_INT8: elem.Of[int8](), C.FERRY_INT16: elem.Of[int16](), C.FERRY_INT32: elem.Of[int32](), C.FERRY_INT64: elem.Of[int64](),
	C.FERRY_UINT8: elem.Of[uint8](), C.FERRY_UINT16: elem.Of[uint16](), C.FERRY_UINT32: elem.Of[uint32](), C.FERRY_UINT64: elem.Of[uint64](),
	C.FERRY_FLOAT32: elem.Of[float32](), C.FERRY_FLOAT64: elem.Of[float64](),
	C.FERRY_COMPLEX64: elem.Of[complex64](), C.FERRY_COMPLEX128: elem.Of[complex128](),
	C.FERRY_FLOAT64_LOC: elem.Of[op.Loc[float64]](), C.FERRY_INT64_LOC: elem.Of[op.Loc[int64]](),
}

func opaqueByte() *elem.Type {
	e := *elem.Of[struct{ _ byte }]()
	e.Name = "opaque bytes"
	return &e
}

// access is what a call does to an array.
type access bool

const (
	read    access = false
	written access = true
)

// viewOf returns the view of an array, for work on a device. Its error starts with the name.
func viewOf(d *gpu.Device, name string, a *array, use access) (mem.View, error) {
	v, err := unnamedView(d, a, use)
	if err != nil {
		return mem.View{}, fmt.Errorf("%s: %w", name, err)
	}
	return v, nil
}

func unnamedView(d *gpu.Device, a *array, use access) (mem.View, error) {
	if err := checkArray(a, use); err != nil {
		return mem.View{}, err
	}
	axes := func(all *[mem.MaxAxes]C.int64_t) []int { return unsafe.Slice((*int)(unsafe.Pointer(all)), a.ndim) }
	shape, steps := axes(&a.shape), axes(&a.strides)
	if a.flags&strided == 0 && allZero(steps) {
		steps = nil
	}
	return mem.Foreign(d, number(&a.data), types[a._type], shape, steps, use == written)
}

func checkArray(a *array, use access) error {
	if err := sized("the array", a); err != nil {
		return err
	}
	switch {
	case a.refusal != nil:
		return fault.Invalid("%s", C.GoString(a.refusal))
	case a._type < C.FERRY_BYTE || int(a._type) >= len(types):
		return fault.Invalid("the type is %d, which is no ferry_type", a._type)
	case a.flags&^(C.FERRY_READ_ONLY|strided) != 0:
		return fault.Invalid("the flags are %#x, which are not all ferry_array_flags", a.flags)
	case use == written && a.flags&C.FERRY_READ_ONLY != 0:
		return fault.Invalid("the array is read-only")
	}
	return checkAxes(int(a.ndim))
}

// sameType does the check that Go's compiler does for its callers.
func sameType(name string, v *mem.View, otherName string, other *mem.View) error {
	if v.Elem != other.Elem {
		return fault.Invalid("%s has the type %s, but %s has %s", name, v.Elem.Name, otherName, other.Elem.Name)
	}
	return nil
}

// erased is a view of any type. Calls that only move or combine go by the type within.
type erased = buffers.View[byte]

func as[T any](v mem.View) buffers.View[T] { return buffers.View[T](mem.As[T](v)) }

// refusal stands in for an array that is wrong. With it the rank takes part in the call, which tells its peers why that fails.
func refusal(err error) erased { return as[byte](mem.Refused(err)) }

// pair is the arguments of a reduction, or of a field.
type pair struct {
	dst, src mem.View
	op       op.Op
}

func pairOf(d *gpu.Device, dst, src *array, how C.int, use access) (p pair, err error) {
	p.op, err = enum("op", how, op.Xor)
	if err != nil {
		return p, err
	}
	p.dst, err = viewOf(d, "dst", dst, use)
	if err != nil {
		return p, err
	}
	p.src, err = viewOf(d, "src", src, read)
	if err != nil {
		return p, err
	}
	return p, sameType("dst", &p.dst, "src", &p.src)
}
