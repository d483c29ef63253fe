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

// The same program runs on four goroutines here, and on its processes under mpirun.
func ExampleRun() {
	err := comm.Run(context.Background(), comm.Options{Ranks: 4}, func(ctx context.Context, c *comm.Comm) error {
		sum, err := comm.AllreduceValue(ctx, c, c.Rank()+1, op.Sum)
		if err == nil && c.Rank() == 0 {
			fmt.Println("the sum over", c.Size(), "ranks is", sum)
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: the sum over 4 ranks is 10
}

// Two dot products are summed where they lie, on the GPU if there is one.
func ExampleIallreduce() {
	err := comm.Run(context.Background(), comm.Options{Ranks: 3}, func(ctx context.Context, c *comm.Comm) (err error) {
		dots, err := buffers.Upload(c.Stream(), []float64{0.5, float64(c.Rank())})
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, dots.Free()) }()

		request, err := comm.Iallreduce(c, dots, dots, op.Sum)
		if err != nil {
			return err
		}
		// Work that is queued here overlaps the reduction.
		if err := request.Wait(ctx); err != nil {
			return err
		}

		sums, err := buffers.Download(ctx, c.Stream(), dots)
		if err == nil && c.Rank() == 0 {
			fmt.Println(sums)
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [1.5 3]
}

// A receiver that does not know the length of a message probes for it.
func ExampleComm_Probe() {
	err := comm.Run(context.Background(), comm.Options{Ranks: 2}, func(ctx context.Context, c *comm.Comm) error {
		if c.Rank() == 1 {
			primes, err := buffers.Of([]int32{2, 3, 5})
			if err != nil {
				return err
			}
			return comm.Send(ctx, c, primes, 0, 7)
		}
		status, err := c.Probe(ctx, comm.AnySource, comm.AnyTag)
		if err != nil {
			return err
		}
		got := make([]int32, status.Count)
		view, err := buffers.Of(got)
		if err != nil {
			return err
		}
		if _, err := comm.Recv(ctx, c, view, status.Source, status.Tag); err != nil {
			return err
		}
		fmt.Printf("%v came with %+v\n", got, status)
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [2 3 5] came with {Source:1 Tag:7 Count:3}
}

// One rank's wrong argument is an error on all ranks, which names it.
func ExampleRankError() {
	err := comm.Run(context.Background(), comm.Options{Ranks: 3}, func(ctx context.Context, c *comm.Comm) error {
		root := 0
		if c.Rank() == 2 {
			root = 5
		}
		_, err := comm.BcastValue(ctx, c, 1e-8, root)
		return err
	})
	var blamed *comm.RankError
	if errors.As(err, &blamed) {
		fmt.Println(blamed.Rank, errors.Is(err, comm.ErrInvalid))
		fmt.Println(err)
	}
	// Output:
	// 2 true
	// comm: BcastValue: rank 2: root is 5, but there are only 3 ranks
}
