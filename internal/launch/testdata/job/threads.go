package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/gpu/driver"
	"github.com/ferrycomm/ferry/internal/gpu/sim"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/launch"
	"github.com/ferrycomm/ferry/internal/sys/mpi"
	"github.com/ferrycomm/ferry/internal/transport"
	"github.com/ferrycomm/ferry/op"
)

// onNodes runs each rank on a node of its own with a simulated GPU, so that all goes through MPI.
func onNodes(body func(context.Context, *comm.Comm) error) error {
	machine := sim.New(1, 1)
	return launch.Run(ctx, launch.Config{
		Target: launch.CUDA, KeepMPI: true,
		Driver: func(process int) driver.Driver { return machine.Process(process) },
		Place: func(rank int, _ transport.Place) transport.Place {
			return transport.Place{Node: int32(rank), Process: int32(rank)}
		},
	}, func(ctx context.Context, c *group.Comm) error { return body(ctx, (*comm.Comm)(c)) })
}

// threads uses all that depends on MPI's thread level.
func threads() error {
	err := errors.Join(onNodes(construct), onNodes(taskFirst), onNodes(handleFirst))
	fmt.Println("thread level:", must(must(mpi.Load()).ThreadLevel()))
	return errors.Join(err, comm.Finalize())
}

// construct has two goroutines make what MPI can make only by blocking.
func construct(ctx context.Context, c *comm.Comm) error {
	done := make(chan error)
	for _, how := range []distributor.SendType{distributor.Alltoall, distributor.Neighbor} {
		mine := must(c.Dup(ctx))
		go func() {
			backwards := must(mine.Split(ctx, 0, -c.Rank()))
			plan := must(distributor.FromCounts(ctx, backwards, []int{1, 1, 1}, distributor.WithSendType(how)))
			got := make([]int, 3)
			err := distributor.Do(ctx, plan, must(buffers.Of(got)), must(buffers.Of(slices.Repeat([]int{c.Rank()}, 3))), op.Replace)
			fmt.Println("exchanged:", got)
			done <- err
		}()
	}
	return errors.Join(<-done, <-done)
}

func sumByTask(ctx context.Context, c *comm.Comm) error {
	v := must(buffers.Upload(c.Stream(), []int{1}))
	task, err := comm.AllreduceTask(ctx, c, v, v, op.Sum)
	if err != nil {
		return errors.Join(err, v.Free())
	}
	for range 4 { // the rank's own calls go on beside the host thread's
		must(0, errors.Join(task.Enqueue(ctx), c.Barrier(ctx)))
	}
	fmt.Println("summed:", must(buffers.Download(ctx, c.Stream(), v)))
	return errors.Join(task.Close(), v.Free())
}

func taskFirst(ctx context.Context, c *comm.Comm) error {
	must(0, sumByTask(ctx, c))
	_, err := c.MPIHandle()
	fmt.Println("a handle after a task:", err)
	return nil
}

func handleFirst(ctx context.Context, c *comm.Comm) error {
	part := must(must(c.Split(ctx, c.Rank()%2, -c.Rank())).Dup(ctx))
	handle := must(part.MPIHandle())
	theirs := must(must(mpi.Load()).CommF2C(handle))
	same := must(theirs.Rank()) == part.Rank() && must(theirs.Size()) == part.Size()
	if c.Rank() == 0 { // it is local now
		same = same && must(part.MPIHandle()) == handle
	}
	fmt.Println("the handle has the part's ranks:", same)
	fmt.Println("a task after a handle:", sumByTask(ctx, c))
	return nil
}
