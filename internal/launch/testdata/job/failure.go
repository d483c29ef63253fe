package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/sys/mpi"
	"github.com/ferrycomm/ferry/op"
)

var errSingular = errors.New("the matrix is singular")

// culprit is the rank that fails.
const culprit = 1

// fail runs exchanges through shared memory for ever, but for what goes wrong. Each
// rank prints its process number, and the time at which all are under way.
func fail() error {
	how, ctx := os.Args[2], ctx
	if how == "notified" {
		var stop func()
		ctx, stop = signal.NotifyContext(ctx, os.Interrupt)
		defer stop()
	}
	return comm.Run(ctx, comm.Options{Ranks: 3}, func(ctx context.Context, c *comm.Comm) error {
		const n = 3000
		view := func() buffers.View[int] { return must(buffers.Of(make([]int, 3*n))) }
		plan := must(distributor.FromCounts(ctx, c, []int{n, n, n}))
		exchange := must(distributor.Bind(ctx, plan, view(), view(), op.Replace))
		fmt.Printf("rank %d is process %d\n", c.Rank(), os.Getpid())
		must(0, exchange.Do(ctx))
		if err := c.Barrier(ctx); err != nil {
			return err
		}
		fmt.Printf("under way at %d\n", time.Now().UnixNano())
		switch {
		case how == "all":
			return errSingular
		case how == "computing" && c.Rank() == 0:
			for ctx.Err() == nil { // as a solver would
			}
			return ctx.Err()
		case how == "exit-last" && c.Rank() != culprit:
			return nil
		case c.Rank() != culprit:
		case how == "error" || how == "computing":
			return errSingular
		case how == "closes":
			defer time.Sleep(50 * time.Millisecond)
			defer exchange.Close()
			return errSingular
		case how == "panic":
			panic("the mesh is tangled")
		case how == "early":
			return nil
		case how == "exit":
			os.Exit(7)
		case how == "exit-0" || how == "exit-last":
			os.Exit(0)
		case how == "killed":
			must(0, syscall.Kill(os.Getpid(), syscall.SIGKILL))
		}
		for {
			if err := exchange.Do(ctx); err != nil {
				return err
			}
			time.Sleep(10 * time.Millisecond)
		}
	})
}

// guest runs MPI itself, and carries on after each of Ferry's errors.
func guest() error {
	lib := must(mpi.Load())
	must(0, lib.Init(mpi.Setup{}))
	world := lib.World()
	rank := must(world.Rank())

	ended, cancel := context.WithCancel(ctx)
	defer cancel()
	if rank == culprit {
		cancel()
	}
	_, err := comm.FromMPI(ended, world.C2F(), comm.Options{})
	fmt.Println("joining:", err)

	c := must(comm.FromMPI(ctx, world.C2F(), comm.Options{}))
	_, err = comm.AllreduceValueFunc(ctx, c, 1, func(a, b int) int {
		if rank == culprit {
			panic("the mesh is tangled")
		}
		return a + b
	})
	fmt.Printf("reducing: aborted %t: %v\n", errors.Is(err, comm.ErrAborted), err)
	return errors.Join(c.Close(), lib.Finalize())
}
