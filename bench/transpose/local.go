package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/layout"
)

var orders = [][]int{{0, 1, 2}, {1, 0, 2}, {0, 2, 1}, {2, 0, 1}, {1, 2, 0}, {2, 1, 0}}

// measureLocal times and checks a permuted copy in each order on a lone rank, and writes a line for each.
func measureLocal(ctx context.Context, self *comm.Comm, scale int, out io.Writer) (err error) {
	whole := layout.Layout{Shape: []int{512 / scale, 512 / scale, 256 / scale}, Parts: []int{1, 1, 1}}
	a := &arrays[float64]{c: self, to: whole, from: whole, value: realValue}
	defer func() { err = errors.Join(err, a.free()) }()
	if err := a.allocate(); err != nil {
		return err
	}
	m := measurement{routes: "self"}
	if m.copySeconds, err = timeCall(ctx, self, func() error { return plainCopy(self.Stream(), a.dst, a.src) }); err != nil {
		return err
	}
	for _, order := range orders {
		name := fmt.Sprintf("%d,%d,%d", order[0], order[1], order[2])
		permuted := a.src.Permute(order...)
		dst, err := a.dst.Reshape(permuted.Shape()...)
		if err != nil {
			return err
		}
		a.dst, a.to.Order = dst, order
		if m.seconds, err = a.timeAndCheck(ctx, func() error { return buffers.Copy(self.Stream(), dst, permuted) }); err != nil {
			return fmt.Errorf("order %s: %w", name, err)
		}
		if _, err := fmt.Fprintln(out, "local", name, self.Size(), m); err != nil {
			return err
		}
	}
	return nil
}
