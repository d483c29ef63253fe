package comm_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/internal/sys/mpi"
	"github.com/ferrycomm/ferry/internal/test/ranktest"
	"github.com/ferrycomm/ferry/internal/test/testkit"
	"github.com/ferrycomm/ferry/op"
)

// goroutinesOnly skips a test of goroutine ranks under a launcher, and gives it a known environment.
func goroutinesOnly(t *testing.T) {
	t.Helper()
	if launched() {
		t.Skip("a launcher decides what the ranks are")
	}
	t.Setenv("FERRY_DEVICE", "cpu")
	t.Setenv("FERRY_ROUTE", "")
}

func nothing(context.Context, *comm.Comm) error { return nil }

func TestRunCallsEveryRankOnce(t *testing.T) {
	goroutinesOnly(t)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	for _, ranks := range []int{0, 1, 2, 7, 64} {
		calls, comms := make([]int, max(1, ranks)), make([]*comm.Comm, max(1, ranks))
		require.NoError(t, comm.Run(t.Context(), comm.Options{Ranks: ranks}, func(ctx context.Context, c *comm.Comm) error {
			calls[c.Rank()]++
			comms[c.Rank()] = c
			ranktest.RequireInStep(ctx, t, c)
			return nil
		}))
		for rank, c := range comms {
			require.Equal(t, 1, calls[rank])
			require.ErrorIs(t, c.Barrier(t.Context()), comm.ErrClosed, "the Comm ends with Run")
			require.ErrorIs(t, failure(comm.AllreduceValue(t.Context(), c, 1, op.Sum)), comm.ErrClosed)
			require.ErrorIs(t, failure(c.Dup(t.Context())), comm.ErrClosed)
		}
	}
	require.NoError(t, comm.Finalize(), "there is no MPI to finalise")
}

func TestALoneRankRunsOnTheCallersGoroutine(t *testing.T) {
	goroutinesOnly(t)
	require.NoError(t, comm.Run(t.Context(), comm.Options{}, func(context.Context, *comm.Comm) error {
		stack := make([]byte, 1<<14)
		require.Contains(t, string(stack[:runtime.Stack(stack, false)]), "testing.tRunner")
		return nil
	}))
}

func TestRunRefusesWrongOptions(t *testing.T) {
	goroutinesOnly(t)
	refused := func(o comm.Options, fn func(context.Context, *comm.Comm) error, text string) {
		err := comm.Run(t.Context(), o, fn)
		require.ErrorIs(t, err, comm.ErrInvalid)
		require.ErrorContains(t, err, "comm: Run: "+text)
	}
	refused(comm.Options{}, nil, "the function is nil")
	refused(comm.Options{Ranks: -1}, nothing, "Options.Ranks is -1")
	refused(comm.Options{Target: 9}, nothing, "Options.Target is 9")
	refused(comm.Options{Route: comm.RouteSelf}, nothing, "Options.Route is self")
	t.Setenv("FERRY_DEVICE", "tpu")
	refused(comm.Options{}, nothing, `FERRY_DEVICE is "tpu", but must be one of auto, cpu, cuda`)
	t.Setenv("FERRY_ROUTE", "self")
	refused(comm.Options{Target: comm.TargetCPU}, nothing, `FERRY_ROUTE is "self", but must be one of auto, direct, aware, staged`)
	require.NoError(t, comm.Run(t.Context(), comm.Options{Target: comm.TargetCPU, Route: comm.RouteAuto}, nothing), "options go first")
	t.Setenv("FERRY_LAUNCH", "threads")
	refused(comm.Options{}, nothing, `FERRY_LAUNCH is "threads", but must be one of auto, mpi, goroutines`)
	t.Setenv("FERRY_MPI_THREADS", "funneled")
	refused(comm.Options{}, nothing, `FERRY_MPI_THREADS is "funneled", but must be one of multiple, serialized`)
}

func TestTarget(t *testing.T) {
	goroutinesOnly(t)
	present := device.Count() > 0
	for _, k := range []struct {
		variable   string
		target     comm.Target
		gpu, needs bool
	}{
		{"", comm.TargetDefault, present, false},
		{"auto", comm.TargetDefault, present, false},
		{" CPU ", comm.TargetDefault, false, false},
		{"cuda", comm.TargetDefault, true, true},
		{"cuda", comm.TargetCPU, false, false},
		{"cpu", comm.TargetAuto, present, false},
		{"cpu", comm.TargetCUDA, true, true},
	} {
		t.Setenv("FERRY_DEVICE", k.variable)
		err := comm.Run(t.Context(), comm.Options{Ranks: 2, Target: k.target}, func(_ context.Context, c *comm.Comm) error {
			require.Equal(t, k.gpu, c.Stream().Device().IsGPU(), "%+v", k)
			return nil
		})
		if k.needs && !present {
			require.ErrorIs(t, err, device.ErrNoGPU)
		} else {
			require.NoError(t, err)
		}
	}
}

func TestGoroutinesHaveNoAwareRoute(t *testing.T) {
	goroutinesOnly(t)
	err := comm.Run(t.Context(), comm.Options{Ranks: 2, Route: comm.RouteAware}, nothing)
	require.ErrorIs(t, err, comm.ErrRoute)
	require.ErrorContains(t, err, "goroutine ranks have no MPI")
	t.Setenv("FERRY_ROUTE", "aware")
	require.ErrorIs(t, comm.Run(t.Context(), comm.Options{Ranks: 2}, nothing), comm.ErrRoute)
	require.NoError(t, comm.Run(t.Context(), comm.Options{Ranks: 2, Route: comm.RouteStaged}, nothing))
}

func TestNames(t *testing.T) {
	require.Equal(t, "default auto cpu cuda Target(9)",
		fmt.Sprint(comm.TargetDefault, comm.TargetAuto, comm.TargetCPU, comm.TargetCUDA, comm.Target(9)))
	routes := []any{comm.RouteDefault, comm.RouteAuto, comm.RouteDirect, comm.RouteAware, comm.RouteStaged, comm.RouteSelf, comm.Route(9)}
	require.Equal(t, "default auto direct aware staged self Route(9)", fmt.Sprint(routes...))
	require.Equal(t, `"direct"`, string(testkit.Must(json.Marshal(comm.RouteDirect))(t)))
}

func TestOneRanksFailureEndsAll(t *testing.T) {
	goroutinesOnly(t)
	cause := errors.New("the matrix is singular")
	for text, fail := range map[string]func(context.Context, *comm.Comm) error{
		"rank 2: the matrix is singular":        func(context.Context, *comm.Comm) error { return cause },
		"rank 2: panic: the matrix is singular": func(context.Context, *comm.Comm) error { panic(cause) },
		"rank 2: panic: 7":                      func(context.Context, *comm.Comm) error { panic(7) },
		"rank 2: the rank's goroutine exited":   func(context.Context, *comm.Comm) error { runtime.Goexit(); return nil },
	} {
		var seen [5]error
		err := comm.Run(t.Context(), comm.Options{Ranks: len(seen)}, func(ctx context.Context, c *comm.Comm) error {
			switch me := c.Rank(); me {
			case 0:
				seen[me] = c.Barrier(context.WithoutCancel(ctx))
			case 1:
				seen[me] = comm.Send(ctx, c, host(t, ramp(0, 600)...), 2, 0)
			case 2:
				return fail(ctx, c)
			case 3:
				<-ctx.Done()
				seen[me] = context.Cause(ctx)
			}
			return seen[c.Rank()]
		})
		require.ErrorContains(t, err, text)
		require.NotErrorIs(t, err, comm.ErrAborted)
		require.Equal(t, errors.Is(seen[0], cause), errors.Is(err, cause))
		for _, rank := range []int{0, 1, 3} {
			require.ErrorIs(t, seen[rank], comm.ErrAborted)
			require.ErrorContains(t, seen[rank], text)
		}
	}
	require.ErrorIs(t, comm.Run(t.Context(), comm.Options{}, func(context.Context, *comm.Comm) error { panic(cause) }), cause)
}

func TestAPanicInAReductionEndsAll(t *testing.T) {
	goroutinesOnly(t)
	err := comm.Run(t.Context(), comm.Options{Ranks: 3}, func(ctx context.Context, c *comm.Comm) error {
		require.Error(t, failure(comm.AllreduceValueFunc(ctx, c, 0, func(a, b int) int { return a / b })))
		return nil
	})
	require.ErrorContains(t, err, "the reduction's function panicked: runtime error: integer divide by zero")
}

func TestRunPassesOnItsContext(t *testing.T) {
	goroutinesOnly(t)
	err := comm.Run(ended(t.Context()), comm.Options{Ranks: 3}, func(ctx context.Context, c *comm.Comm) error {
		return failure(comm.Recv(ctx, c, host(t, 0), comm.AnySource, 0))
	})
	require.ErrorIs(t, err, context.Canceled)
}

// Rank 0 is parked in its shutdown, behind another of its goroutines, when the last rank joins in.
func TestRunEndsTheWaitsThatAreLeft(t *testing.T) {
	goroutinesOnly(t)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	for range 20 {
		left := make(chan error, 2)
		require.NoError(t, comm.Run(t.Context(), comm.Options{Ranks: 2}, func(_ context.Context, c *comm.Comm) error {
			for range cap(left) * (1 - c.Rank()) {
				go func() { left <- failure(comm.Recv(t.Context(), c, host(t, 0), 1, 0)) }()
			}
			for range 100 * (1 + c.Rank()) {
				runtime.Gosched()
			}
			return nil
		}))
		for range cap(left) {
			require.ErrorIs(t, <-left, comm.ErrClosed)
		}
	}
}

func TestOptionsStream(t *testing.T) {
	d := device.CPU()
	if device.Count() > 0 {
		d = testkit.Must(device.Open(0))(t)
		defer func() { require.NoError(t, d.Close()) }()
	}
	var streams sync.Map
	o := comm.Options{Ranks: 3, Target: comm.TargetCUDA, Route: comm.RouteAuto, KeepMPI: true}
	o.Stream = func(localRank int) (*device.Stream, error) {
		s, err := d.NewStream()
		streams.Store(localRank, s)
		return s, err
	}
	require.NoError(t, comm.Run(t.Context(), o, func(ctx context.Context, c *comm.Comm) error {
		local := testkit.Must(c.SplitByNode(ctx, 0))(t).Rank()
		if told, known := mpi.LocalRank(); known { // Open MPI 5 may number a node's processes in another order
			local = told
		}
		mine, _ := streams.Load(local)
		require.Same(t, mine, c.Stream())
		scoped(t, func(t testing.TB) { checkReduction(ctx, t, c, "Allreduce", 2, 4100, reduceArgs[int64]{op: op.Sum}) })
		return nil
	}))
	for _, s := range streams.Range {
		require.NoError(t, s.(*device.Stream).Sync(t.Context()), "the stream stays the caller's")
		require.NoError(t, s.(*device.Stream).Close())
	}
}

func TestOptionsStreamFails(t *testing.T) {
	var calls atomic.Int32
	for _, returned := range []error{device.ErrNoGPU, nil} {
		o := comm.Options{Ranks: 3, Route: comm.RouteAuto, KeepMPI: true, Stream: func(localRank int) (*device.Stream, error) {
			if localRank == 0 {
				return nil, returned
			}
			return device.CPU().NewStream()
		}}
		err := comm.Run(t.Context(), o, func(context.Context, *comm.Comm) error { calls.Add(1); return nil })
		ranktest.RequireBlames(t, err, cmp.Or(returned, comm.ErrInvalid), 0, "Options.Stream")
	}
	require.Zero(t, calls.Load())
}
