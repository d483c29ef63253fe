//go:build linux && cgo

package main

import (
	"context"
	"slices"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/internal/elem"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/mem"
)

var int32Type, int64Type = elem.Of[int32](), elem.Of[int64]()

func listView(s *device.Stream, name string, a *array, use access) (mem.View, error) {
	v, err := viewOf((*gpu.Stream)(s).Device(), name, a, use)
	if err == nil && v.Len() > 0 && v.Elem != int32Type && v.Elem != int64Type {
		err = fault.Invalid("%s has the type %s, but a list has int32 or int64", name, v.Elem.Name)
	}
	return v, err
}

// readList returns a list, less a base. One that needs no change stays where it is.
func readList(ctx context.Context, s *device.Stream, name string, a *array, base int64) (list buffers.View[int64], err error) {
	v, err := listView(s, name, a, read)
	var values []int64
	switch {
	case err != nil || v.Len() == 0:
		return list, err
	case v.Elem == int64Type && base == 0:
		return as[int64](v), nil
	case v.Elem == int64Type:
		values, err = buffers.Download(ctx, s, as[int64](v))
	default:
		var narrow []int32
		narrow, err = buffers.Download(ctx, s, as[int32](v))
		values = convert[int64](narrow)
	}
	if err != nil {
		return list, err
	}
	for i := range values {
		values[i] -= base
	}
	return buffers.Of(values)
}

// resultView returns the view of a list that will get n results.
func resultView(s *device.Stream, name string, a *array, n int) (mem.View, error) {
	v, err := listView(s, name, a, written)
	if err == nil && v.Len() != n {
		err = fault.Invalid("%s has %d elements, but needs %d", name, v.Len(), n)
	}
	return v, err
}

// writeList fills a list.
func writeList(s *device.Stream, name string, a *array, values []int64) error {
	v, err := resultView(s, name, a, len(values))
	switch {
	case err != nil || v.Len() == 0:
		return err
	case v.Elem == int64Type:
		return fill(s, v, values)
	}
	if i := slices.IndexFunc(values, func(x int64) bool { return x != int64(int32(x)) }); i >= 0 {
		return fault.Invalid("%s has the type int32, which cannot hold %d", name, values[i])
	}
	return fill(s, v, convert[int32](values))
}

func fill[T any](s *device.Stream, dst mem.View, values []T) error {
	src, err := buffers.Of(values)
	if err == nil {
		src, err = src.Reshape(dst.Shape()...)
	}
	if err != nil {
		return err
	}
	return buffers.Copy(s, as[T](dst), src)
}

func convert[U, T int | int32 | int64](from []T) []U {
	to := make([]U, len(from))
	for i, x := range from {
		to[i] = U(x)
	}
	return to
}
