package halo_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/halo"
	"github.com/ferrycomm/ferry/layout"
	"github.com/ferrycomm/ferry/op"
)

// Six cells in a ring, on three ranks, with one ghost on each side.
func ExampleNew() {
	ring := layout.Layout{Shape: []int{6}, Parts: []int{3}}
	spec := halo.Spec{Width: []int{1}, Periodic: []bool{true}}
	err := comm.Run(context.Background(), comm.Options{Ranks: 3}, func(ctx context.Context, c *comm.Comm) (err error) {
		plan, err := halo.New(ctx, c, ring, spec)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, plan.Close()) }()

		first := ring.Block(c.Rank()).Start[0]
		cells := []int{-1, first, first + 1, -1}
		u, err := buffers.Of(cells, halo.PaddedShape(ring, spec, c.Rank())...)
		if err != nil {
			return err
		}
		ghosts, err := distributor.Bind(ctx, plan, u, u, op.Replace)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, ghosts.Close()) }()

		if err := ghosts.Start(); err != nil {
			return err
		}
		// Work that only reads the interior overlaps the exchange here.
		if err := ghosts.Wait(ctx); err != nil {
			return err
		}
		if c.Rank() == 0 {
			fmt.Println(cells)
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [5 0 1 2]
}

// A rank's view holds its block and its ghosts.
func ExampleInterior() {
	l := layout.Layout{Shape: []int{6, 8}, Parts: []int{2, 1}}
	spec := halo.Spec{Width: []int{1, 2}}
	padded, err := buffers.Of(make([]float64, 5*12), halo.PaddedShape(l, spec, 0)...)
	if err != nil {
		log.Fatal(err)
	}
	own, err := halo.Interior(padded, l, spec)
	fmt.Println(padded.Shape(), own.Shape(), err)
	// Output: [5 12] [3 8] <nil>
}

// An upwind scheme has two layers before its block along axis 0, and no others.
func ExamplePaddedShape() {
	l := layout.Layout{Shape: []int{6, 8}, Parts: []int{2, 1}}
	fmt.Println(halo.PaddedShape(l, halo.Spec{Low: []int{2, 0}}, 0))
	// Output: [5 8]
}
