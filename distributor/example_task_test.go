package distributor_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/op"
)

// A graph passes each rank's value on to the next rank, and is launched twice.
func ExampleNewTask() {
	err := comm.Run(context.Background(), comm.Options{Ranks: 3}, func(ctx context.Context, c *comm.Comm) error {
		plan, err := distributor.FromSends(ctx, c, []int{(c.Rank() + 1) % c.Size()})
		if err != nil {
			return err
		}
		x, err := buffers.Upload(c.Stream(), []int{10 * c.Rank()})
		if err != nil {
			return err
		}
		shift, err := distributor.NewTask(ctx, plan, distributor.Pair(x, x, op.Replace))
		if err != nil {
			return err
		}
		step, err := c.Stream().Capture(ctx, shift.Enqueue)
		if err != nil {
			return err
		}
		if err := errors.Join(step.Launch(ctx), step.Launch(ctx)); err != nil {
			return err
		}
		result, err := buffers.Download(ctx, c.Stream(), x)
		if c.Rank() == 0 {
			fmt.Println(result)
		}
		return errors.Join(err, step.Close(), shift.Close(), plan.Close(), x.Free())
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [10]
}

// Each round hands out the next tickets from a counter on rank 0, as many as a rank asks for.
func ExampleFetchPair() {
	err := comm.Run(context.Background(), comm.Options{Ranks: 2}, func(ctx context.Context, c *comm.Comm) error {
		plan, counters, err := distributor.FromKeys(ctx, c, []int{0}, []int64{0})
		if err != nil {
			return err
		}
		x := []int{0, 5, 0} // the first ticket, how many are asked for, and the counter
		v, err := buffers.Of(x)
		if err != nil {
			return err
		}
		draw, err := distributor.BindAll(ctx, plan, distributor.FetchPair(v.Slice(0, 0, 1), v.Slice(0, 2, 2+len(counters)), v.Slice(0, 1, 2), op.Sum))
		if err != nil {
			return err
		}
		err = errors.Join(draw.Do(ctx), draw.Do(ctx))
		if c.Rank() == 1 {
			fmt.Println("from", x[0])
		}
		return errors.Join(err, draw.Close(), plan.Close())
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: from 15
}
