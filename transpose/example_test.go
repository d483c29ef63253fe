package transpose_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/layout"
	"github.com/ferrycomm/ferry/transpose"
)

// A 2 x 4 array that holds 10x+y goes from a row on each rank to two columns on each.
func ExampleNew() {
	rows := layout.Layout{Shape: []int{2, 4}, Parts: []int{2, 1}}
	columns := layout.Layout{Shape: []int{2, 4}, Parts: []int{1, 2}, Order: []int{1, 0}}
	err := comm.Run(context.Background(), comm.Options{Ranks: 2}, func(ctx context.Context, c *comm.Comm) (err error) {
		plan, err := transpose.New(ctx, c, columns, rows)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, plan.Close()) }()

		x := 10 * c.Rank()
		src, err := buffers.Of([]int{x, x + 1, x + 2, x + 3}, rows.LocalShape(c.Rank())...)
		if err != nil {
			return err
		}
		dst, err := distributor.Apply(ctx, plan, src)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, dst.Free()) }()

		values, err := dst.Data()
		if err == nil && c.Rank() == 1 {
			fmt.Println(dst.Shape(), values)
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [2 2] [2 12 3 13]
}

func ExamplePencils() {
	pencils, err := transpose.Pencils([3]int{60, 120, 240}, 2, 3)
	if err != nil {
		log.Fatal(err)
	}
	for axis, l := range pencils {
		fmt.Println("lines along axis", axis, "lie in views of shape", l.LocalShape(0))
	}
	// Output:
	// lines along axis 0 lie in views of shape [60 80 60]
	// lines along axis 1 lie in views of shape [80 30 120]
	// lines along axis 2 lie in views of shape [30 40 240]
}
