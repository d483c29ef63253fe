// Package testkit is what Ferry's own tests share: views in any space and layout
// with guards round them, random values, a serial oracle for the ops, and kernels
// that run late.
package testkit

import (
	"bytes"
	"context"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/internal/mem"
)

// Layout is how an Array lies in its allocation.
type Layout uint8

// The layouts.
const (
	// Dense is row-major and aligned, between guards.
	Dense Layout = iota
	// Shifted is Dense, one element off its alignment.
	Shifted
	// Padded has a guard before and after every row of every axis.
	Padded
	// Spaced has a guard after every element.
	Spaced
	// ColumnMajor has its first axis fastest.
	ColumnMajor
	// Backward has negative strides along its first axis, its third and so on, as only other languages' arrays do.
	Backward
	// Layouts is the number of layouts.
	Layouts
)

// Spaces returns the spaces that views on a stream can be in.
func Spaces(s *device.Stream) []device.Space {
	if s.Device().IsGPU() {
		return []device.Space{device.CUDA, device.Host, device.Pinned}
	}
	return []device.Space{device.Host}
}

const guardByte = 0x01 // a valid bool, too

// Array is a view within a larger allocation, the rest of which must never change.
type Array[T any] struct {
	buffers.View[T]

	t      testing.TB
	stream *device.Stream
	all    buffers.View[T]
	within func(buffers.View[T]) buffers.View[T]
}

// NewArray returns an array that holds data, in row-major order, and is freed
// when the test ends. No shape means 1-D. On the CPU every space is Host.
func NewArray[T any](t testing.TB, s *device.Stream, space device.Space, layout Layout, data []T, shape ...int) *Array[T] {
	t.Helper()
	if len(shape) == 0 {
		shape = []int{len(data)}
	}
	a := &Array[T]{t: t, stream: s}
	n := a.lay(layout, slices.Clone(shape))
	image := make([]T, n)
	a.paint(image, data)

	var err error
	switch space {
	case device.Host:
		a.all, err = buffers.Of(image)
	case device.Pinned:
		a.all, err = buffers.NewPinned[T](s, n)
		if err == nil {
			copy(Must(a.all.Data())(t), image)
		}
	default:
		a.all, err = buffers.Upload(s, image)
	}
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, a.all.Free()) })
	a.View = a.within(a.all)
	return a
}

// lay sets how to find the array in its allocation, and returns that one's length.
func (a *Array[T]) lay(layout Layout, shape []int) int {
	outer, guard := slices.Clone(shape), 16
	switch layout {
	case Shifted:
		guard++
	case Padded:
		for axis := range outer {
			outer[axis] += 2
		}
	case Spaced:
		outer = append(outer, 2)
	case ColumnMajor:
		slices.Reverse(outer)
	default:
	}
	elements := 1
	for _, extent := range outer {
		elements *= extent
	}
	a.within = func(all buffers.View[T]) buffers.View[T] {
		v := Must(all.Slice(0, guard, guard+elements).Reshape(outer...))(a.t)
		var reversed []int
		for axis, extent := range shape {
			reversed = append(reversed, len(shape)-1-axis)
			if layout == Padded {
				v = v.Slice(axis, 1, 1+extent)
			}
			if layout == Backward && axis%2 == 0 {
				v = buffers.View[T](mem.As[T](mem.Erase(mem.Typed[T](v)).Flip(axis)))
			}
		}
		switch layout {
		case Spaced:
			return v.Index(len(shape), 0)
		case ColumnMajor:
			return v.Permute(reversed...)
		default:
			return v
		}
	}
	return elements + 2*guard
}

// places calls f with the index in image of each of the array's elements, in
// row-major order. It uses only strides, so that it owes nothing to Ferry's copies.
func (a *Array[T]) places(image []T, f func(i, at int)) {
	all := Must(buffers.Of(image))(a.t)
	v := a.within(all)
	shape, strides, first := v.Shape(), v.Strides(), int(v.Addr()-all.Addr())/int(unsafe.Sizeof(image[0]))
	for i := range v.Len() {
		at, rest := first, i
		for axis := len(shape) - 1; axis >= 0; axis-- {
			at += rest % shape[axis] * strides[axis]
			rest /= shape[axis]
		}
		f(i, at)
	}
}

func (a *Array[T]) paint(image, data []T) {
	raw := Bytes(image)
	for i := range raw {
		raw[i] = guardByte
	}
	a.places(image, func(i, at int) { image[at] = data[i] })
}

// Values returns the array's elements as they are after the work queued on its
// stream, and fails the test if a guard has changed.
func (a *Array[T]) Values() []T {
	a.t.Helper()
	var image []T
	if a.all.Space() == device.CUDA {
		image = Must(buffers.Download(context.Background(), a.stream, a.all))(a.t)
	} else { // with no wait for the stream: after a Wait such a view is complete outright
		image = Must(a.all.Data())(a.t)
	}
	return a.Extract(image)
}

// Whole returns the array's allocation, guards and all.
func (a *Array[T]) Whole() buffers.View[T] { return a.all }

// Image returns what the allocation holds when the array holds data.
func (a *Array[T]) Image(data []T) []T {
	image := make([]T, a.all.Len())
	a.paint(image, data)
	return image
}

// Extract returns the array's elements in a copy of its allocation, and fails the
// test if a guard has changed.
func (a *Array[T]) Extract(image []T) []T {
	a.t.Helper()
	values := make([]T, a.Len())
	a.places(image, func(i, at int) { values[i] = image[at] })
	require.True(a.t, bytes.Equal(Bytes(a.Image(values)), Bytes(image)), "memory outside the view was written")
	return values
}

// Bytes returns the memory of a slice.
func Bytes[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(*new(T))))
}

// Must turns a value and an error into a function that fails a test on the error, or returns the value.
func Must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		if err != nil {
			t.Helper()
			require.NoError(t, err)
		}
		return value
	}
}
