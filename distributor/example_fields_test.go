package distributor_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/halo"
	"github.com/ferrycomm/ferry/layout"
	"github.com/ferrycomm/ferry/op"
)

// Two ranks swap a cell and two faces in one message each, the cell at half its width.
func ExampleField_On() {
	err := comm.Run(context.Background(), comm.Options{Ranks: 2}, func(ctx context.Context, c *comm.Comm) error {
		other := 1 - c.Rank()
		cells, cellsErr := distributor.FromSends(ctx, c, []int{other})
		faces, facesErr := distributor.FromSends(ctx, c, []int{other, other})
		pressure, flux := []float64{math.Pi * float64(c.Rank())}, []int{c.Rank(), 5}
		p, pErr := buffers.Of(pressure)
		u, uErr := buffers.Of(flux)
		if err := errors.Join(cellsErr, facesErr, pErr, uErr); err != nil {
			return err
		}
		err := distributor.DoAll(ctx, cells, distributor.Pair(p, p, op.Replace).Narrow(), distributor.Pair(u, u, op.Replace).On(faces))
		if c.Rank() == 0 {
			fmt.Println(pressure, flux)
		}
		return errors.Join(err, cells.Close(), faces.Close())
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [3.1415927410125732] [1 5]
}

// An upwind step needs only the ghosts before its block.
func ExamplePlan_RestrictDstBoxes() {
	err := comm.Run(context.Background(), comm.Options{Ranks: 2}, func(ctx context.Context, c *comm.Comm) error {
		line := layout.Layout{Shape: []int{4}, Parts: []int{2}}
		both, err := halo.New(ctx, c, line, halo.Spec{Width: []int{1}, Periodic: []bool{true}})
		if err != nil {
			return err
		}
		before, err := both.RestrictDstBoxes(ctx, distributor.Box{Start: []int{0}, Extent: []int{1}})
		if err != nil {
			return err
		}
		return errors.Join(printApplied(ctx, before, []int{0, 2*c.Rank() + 1, 2*c.Rank() + 2, 0}), before.Close(), both.Close())
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [4 0 0 0]
}

// Only the first cell of each block leaves, and fills the ghost after the block before.
func ExamplePlan_RestrictSrcBoxes() {
	err := comm.Run(context.Background(), comm.Options{Ranks: 2}, func(ctx context.Context, c *comm.Comm) error {
		line := layout.Layout{Shape: []int{4}, Parts: []int{2}}
		both, err := halo.New(ctx, c, line, halo.Spec{Width: []int{1}, Periodic: []bool{true}})
		if err != nil {
			return err
		}
		first, err := both.RestrictSrcBoxes(ctx, distributor.Box{Start: []int{1}, Extent: []int{1}})
		if err != nil {
			return err
		}
		return errors.Join(printApplied(ctx, first, []int{0, 2*c.Rank() + 1, 2*c.Rank() + 2, 0}), first.Close(), both.Close())
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [0 0 0 3]
}
