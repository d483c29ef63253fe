// Job is a program that leaves MPI to Run. Its argument names what it does.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/sys/mpi"
	"github.com/ferrycomm/ferry/op"
)

var ctx = context.Background()

func main() {
	jobs := map[string]func() error{
		"count":    func() error { return comm.Run(ctx, comm.Options{Ranks: 5}, count) },
		"gpus":     gpus,
		"stream":   ownStream,
		"parts":    parts,
		"threads":  threads,
		"library":  library,
		"repeat":   repeat,
		"finalize": finalize,
		"open":     leaveOpen,
		"signals":  signals,
		"fail":     fail,
		"unshared": unshared,
		"guest":    guest,
	}
	if err := jobs[os.Args[1]](); err != nil {
		fmt.Println("failed:", err)
		os.Exit(3)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func count(ctx context.Context, c *comm.Comm) error {
	fmt.Printf("counted %d ranks\n", must(comm.AllreduceValue(ctx, c, 1, op.Sum)))
	return nil
}

func library() error {
	return comm.Run(ctx, comm.Options{}, func(context.Context, *comm.Comm) error {
		lib := must(mpi.Load())
		fmt.Printf("library %q %q\n", lib.Name(), lib.Path())
		return nil
	})
}

func repeat() error {
	rank := 0
	err := comm.Run(ctx, comm.Options{KeepMPI: true}, func(ctx context.Context, c *comm.Comm) error {
		rank = c.Rank()
		return count(ctx, c)
	})
	fmt.Println("with wrong options:", comm.Run(ctx, comm.Options{KeepMPI: true, Target: comm.Target(9 * (rank % 2))}, count))
	err = errors.Join(err, comm.Run(ctx, comm.Options{}, count))
	fmt.Println("once too often:", comm.Run(ctx, comm.Options{}, count))
	return errors.Join(err, comm.Finalize())
}

func finalize() error {
	_, err := comm.FromMPI(ctx, 0, comm.Options{})
	fmt.Println("too early:", err)
	rank := 0
	err = errors.Join(comm.Run(ctx, comm.Options{KeepMPI: true}, func(_ context.Context, c *comm.Comm) error {
		rank = c.Rank()
		return nil
	}), comm.Finalize(), comm.Finalize())
	if rank == 0 { // goes on, as if to write its results, after the others have exited
		time.Sleep(200 * time.Millisecond)
	}
	fmt.Println("finalised:", must(mpi.Load()).Finalized())
	return err
}

func leaveOpen() error {
	rank := 0
	err := comm.Run(ctx, comm.Options{}, func(ctx context.Context, world *comm.Comm) error {
		const n = 100_000
		c := must(world.Dup(ctx))
		rank = c.Rank()
		next, view := (rank+1)%c.Size(), func() buffers.View[int] { return must(buffers.Of(make([]int, n))) }
		counts := make([]int, c.Size())
		counts[next] = n
		for _, how := range []distributor.SendType{distributor.Default, distributor.Isend, distributor.Neighbor} {
			plan := must(distributor.FromCounts(ctx, c, counts, distributor.WithSendType(how)))
			exchange := must(distributor.Bind(ctx, plan, view(), view(), op.Sum))
			if err := errors.Join(exchange.Do(ctx), exchange.PostRecvs()); err != nil {
				return err
			}
			must(distributor.Start(plan, view(), view(), op.Replace))
		}
		must(comm.Isend(c, view(), next, 1))
		must(comm.Irecv(c, view(), comm.AnySource, 2))
		must(comm.Iallreduce(c, view(), view(), op.Sum))
		return count(ctx, world)
	})
	for range 3 * (rank % 2) {
		runtime.GC()
	}
	return err
}

var nowhere *int

func signals() error {
	check := func() {
		defer func() { fmt.Println("recovered:", recover()) }()
		caught := make(chan os.Signal, 1)
		for _, s := range []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM} {
			signal.Notify(caught, s)
			must(0, syscall.Kill(os.Getpid(), s))
			<-caught
		}
		*nowhere = 1
	}
	defer check()
	return comm.Run(ctx, comm.Options{}, func(ctx context.Context, c *comm.Comm) error {
		defer check()
		return count(ctx, c)
	})
}
