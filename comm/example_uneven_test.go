package comm_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/op"
)

// Rank 0 gets the first of three sums, and rank 1 the other two.
func ExampleReduceScatter() {
	err := comm.Run(context.Background(), comm.Options{Ranks: 2}, func(ctx context.Context, c *comm.Comm) error {
		x := []int{1, 2, 3}
		v, err := buffers.Of(x)
		if err != nil {
			return err
		}
		err = comm.ReduceScatter(ctx, c, v.Slice(0, 0, 1+c.Rank()), v, op.Sum)
		if err == nil && c.Rank() == 1 {
			fmt.Println(x[:2])
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [4 6]
}

// Rank r has r results, which rank 0 prints.
func ExampleGatherNew() {
	err := comm.Run(context.Background(), comm.Options{Ranks: 3}, func(ctx context.Context, c *comm.Comm) error {
		mine, err := buffers.Of([][]int{{}, {10}, {20, 21}}[c.Rank()])
		if err != nil {
			return err
		}
		all, counts, err := comm.GatherNew(ctx, c, mine, 0)
		if err != nil || c.Rank() != 0 {
			return err
		}
		results, err := all.Data()
		fmt.Println(results, counts)
		return errors.Join(err, all.Free())
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [10 20 21] [0 1 2]
}

// Every rank learns the IDs that any has marked.
func ExampleAllgatherNew() {
	err := comm.Run(context.Background(), comm.Options{Ranks: 2}, func(ctx context.Context, c *comm.Comm) error {
		marked, err := buffers.Of([][]int{{4, 7}, {9}}[c.Rank()])
		if err != nil {
			return err
		}
		all, counts, err := comm.AllgatherNew(ctx, c, marked)
		if err != nil {
			return err
		}
		ids, err := all.Data()
		if c.Rank() == 1 {
			fmt.Println(ids, counts)
		}
		return errors.Join(err, all.Free())
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [4 7 9] [2 1]
}
