package main

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/layout"
)

func realValue(x float64) float64 { return x }

func complexValue(x float64) complex128 { return complex(x, -x) }

// arrays are one rank's blocks of a global array in two layouts. An element
// holds the value of its row-major global index plus 2^32 times the salt.
type arrays[T comparable] struct {
	c        *comm.Comm
	to, from layout.Layout
	value    func(float64) T
	dst, src buffers.View[T]
	scratch  []T // as long as the longer of them
	salt     int
}

// allocate makes the views, and fills src.
func (a *arrays[T]) allocate() (err error) {
	if a.dst, err = buffers.New[T](a.c.Stream(), a.to.LocalShape(a.c.Rank())...); err != nil {
		return err
	}
	if a.src, err = buffers.New[T](a.c.Stream(), a.from.LocalShape(a.c.Rank())...); err != nil {
		return err
	}
	a.scratch = make([]T, max(a.dst.Len(), a.src.Len()))
	return a.refill()
}

func (a *arrays[T]) free() error { return errors.Join(a.dst.Free(), a.src.Free()) }

// timeAndCheck returns the seconds that move takes, if it then moves fresh data
// correctly from src to dst. It is collective.
func (a *arrays[T]) timeAndCheck(ctx context.Context, move func() error) (float64, error) {
	seconds, err := timeCall(ctx, a.c, move)
	if err != nil {
		return 0, err
	}
	if err := a.refill(); err != nil {
		return 0, err
	}
	if err := move(); err != nil {
		return 0, err
	}
	return seconds, a.check()
}

// refill writes src with values that dst has never held.
func (a *arrays[T]) refill() error {
	a.salt++
	host, err := buffers.Of(a.scratch[:a.src.Len()], a.src.Shape()...)
	if err != nil {
		return err
	}
	for r := range rows(a.from, a.c.Rank()) {
		for i := range r.length {
			a.scratch[r.local+i] = a.element(r.global + i*r.stride)
		}
	}
	return buffers.Copy(a.c.Stream(), a.src, host)
}

// check compares all of dst with what it should be.
func (a *arrays[T]) check() error {
	host, err := buffers.Of(a.scratch[:a.dst.Len()], a.dst.Shape()...)
	if err != nil {
		return err
	}
	if err := buffers.Copy(a.c.Stream(), host, a.dst); err != nil {
		return err
	}
	for r := range rows(a.to, a.c.Rank()) {
		for i := range r.length {
			if got, want := a.scratch[r.local+i], a.element(r.global+i*r.stride); got != want {
				return fmt.Errorf("element %d of dst is %.17g, but should be %.17g", r.local+i, any(got), any(want))
			}
		}
	}
	return nil
}

func (a *arrays[T]) element(global int) T {
	return a.value(float64(global) + float64(a.salt)*(1<<32))
}

// row is a line of a block along its fastest axis.
type row struct {
	local, length  int // in the block's memory
	global, stride int // in the row-major global array
}

// rows yields the rows of a rank's block, in memory order.
func rows(l layout.Layout, rank int) iter.Seq[row] {
	block, extents := l.Block(rank), l.LocalShape(rank)
	first, strides := 0, make([]int, len(extents))
	for i := range strides {
		axis := i
		if l.Order != nil {
			axis = l.Order[i]
		}
		strides[i] = product(l.Shape[axis+1:])
		first += block.Start[axis] * strides[i]
	}
	last := len(extents) - 1
	return func(yield func(row) bool) {
		for n := range product(extents[:last]) {
			global, rest := first, n
			for i := last - 1; i >= 0; i-- {
				global += rest % extents[i] * strides[i]
				rest /= extents[i]
			}
			if !yield(row{n * extents[last], extents[last], global, strides[last]}) {
				return
			}
		}
	}
}

func product(extents []int) int {
	n := 1
	for _, extent := range extents {
		n *= extent
	}
	return n
}
