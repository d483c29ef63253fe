// Ring times a bound ring of 1 KiB from Go, as ring.c and ring.py beside this folder do from their languages.
// As in `ferry bench`, a rank takes runs of 8 values at a stride of 16 from the rank before.
// It prints the microseconds of a round in the fastest batch.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"slices"
	"time"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/op"
)

const slots, batches, rounds = 256, 500, 200

func main() {
	if err := comm.Run(context.Background(), comm.Options{Target: comm.TargetCPU}, run); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, c *comm.Comm) error {
	previous := (c.Rank() + c.Size() - 1) % c.Size()
	owners, from := make([]int, slots), make([]int, slots)
	for i := range slots {
		owners[i], from[i] = previous, i
		if i%16 >= 8 {
			owners[i] = -1
		}
	}
	plan, err := distributor.FromRecvs(ctx, c, slots, owners, from)
	if err != nil {
		return err
	}
	received := make([]float64, slots)
	dst, dstErr := buffers.Of(received)
	src, srcErr := buffers.Of(slices.Repeat([]float64{float64(c.Rank() + 1)}, slots))
	if err := errors.Join(dstErr, srcErr); err != nil {
		return err
	}
	ring, err := distributor.Bind(ctx, plan, dst, src, op.Replace)
	if err != nil {
		return err
	}
	best := time.Duration(math.MaxInt64)
	for range batches {
		began := time.Now()
		for range rounds {
			if err := ring.Do(ctx); err != nil {
				return err
			}
		}
		best = min(best, time.Since(began))
	}
	if received[slots-9] != float64(previous+1) {
		return errors.New("the ring gave a wrong value")
	}
	if c.Rank() == 0 {
		fmt.Printf("%.4f\n", best.Seconds()*1e6/rounds)
	}
	return errors.Join(ring.Close(), plan.Close())
}
