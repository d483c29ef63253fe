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

// Each round sums in place over three ranks. On a GPU the host only queues them.
func ExampleAllreduceTask() {
	err := comm.Run(context.Background(), comm.Options{Ranks: 3}, func(ctx context.Context, c *comm.Comm) error {
		x, err := buffers.Upload(c.Stream(), []int{c.Rank()})
		if err != nil {
			return err
		}
		sum, err := comm.AllreduceTask(ctx, c, x, x, op.Sum)
		if err != nil {
			return err
		}
		if err := errors.Join(sum.Enqueue(ctx), sum.Enqueue(ctx)); err != nil {
			return err
		}
		result, err := buffers.Download(ctx, c.Stream(), x)
		if c.Rank() == 0 {
			fmt.Println(result)
		}
		return errors.Join(err, sum.Close(), x.Free())
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [9]
}
