package tasks

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/comm/commtest"
	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/gpu/driver"
	"github.com/ferrycomm/ferry/internal/gpu/sim"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/launch"
	"github.com/ferrycomm/ferry/internal/route"
	"github.com/ferrycomm/ferry/internal/sys/mpi"
	"github.com/ferrycomm/ferry/internal/test/plantest"
	"github.com/ferrycomm/ferry/internal/test/ranktest"
	"github.com/ferrycomm/ferry/internal/test/testenv"
	"github.com/ferrycomm/ferry/internal/test/testkit"
	"github.com/ferrycomm/ferry/internal/transport"
	"github.com/ferrycomm/ferry/op"
)

var ncclNodes = topology{"nccl-nodes", 1, nodes.place}

// forcingNCCL runs a body with that route forced: on the stand-in or, under a launcher, on the library.
func forcingNCCL(t *testing.T, ranks int, body commtest.Body) {
	config := launch.Config{KeepMPI: true}
	if _, launched := mpi.Launcher(); !launched {
		_, config = topology{"nccl", 1, oneGPU.place}.cluster(t, ranks)
	} else if os.Getenv("NCCL_HOSTID") == "" {
		testenv.Missing(t, "nccl", "NCCL_HOSTID does not make each process a host of its own")
	}
	config.Route, config.Target = route.NCCL, launch.CUDA
	require.NoError(t, ranktest.Launch(t, config, body))
}

// One body has all that the library must do, as it takes seconds to start.
func TestNCCLMatchesTheOracle(t *testing.T) {
	forcingNCCL(t, 4, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		bound := 0
		for seed := range uint64(24) {
			k := plantest.Maker{Ctx: ctx, T: t, Comm: c, Rand: rand.New(rand.NewPCG(seed, 22))}
			local := rand.New(rand.NewPCG(seed, uint64(c.Rank())))
			m, p := k.AnyPlan()
			fields, check := k.AnyFields(local, m, fmt.Sprintf("seed %d, %s", seed, m.About), []device.Space{device.CUDA})
			task := testkit.Must(distributor.NewTask(ctx, p, fields...))(t)
			check(run(ctx, t, c, task, local))
			require.NotContains(t, task.String(), "host thread")
			require.NoError(t, task.Close())

			e := testkit.Must(distributor.BindAll(ctx, p, fields...))(t)
			require.NoError(t, errors.Join(e.Do(ctx), e.PostRecvs(), e.PostSends(), e.WaitSends(ctx), e.WaitRecvs(ctx)))
			check(2)
			for _, message := range e.Recvs() {
				if message.Rank != c.Rank() {
					require.Equal(t, comm.RouteNCCL, message.Route, message.Reason)
					bound++
				}
			}
			require.NoError(t, e.Close())
		}
		require.Positive(t, bound)
		for _, n := range []int{short, 300_000} {
			r := newRing(ctx, t, c, n)
			require.Contains(t, r.shift.String(), "NCCL")
			r.repeat(ctx, 2, r.both)
			r.repeat(ctx, 3, capture(ctx, t, c, r.both).Launch)
			r.require(ctx, 5)
			sum, x := sumTask(ctx, t, c, n)
			require.NoError(t, sum.Enqueue(ctx))
			require.Equal(t, slices.Repeat([]int64{int64(c.Size())}, n), testkit.Must(buffers.Download(ctx, c.Stream(), x))(t))
		}
		boundInAnyOrder(ctx, t, c)
		onTwoStreams(ctx, t, c)
	})
}

// boundInAnyOrder starts rings of one length, so that swapped data would fit.
func boundInAnyOrder(ctx context.Context, t testing.TB, c *comm.Comm) {
	const plans, n = 5, 3
	var (
		exchanges []*distributor.Exchange
		dsts      []buffers.View[int64]
	)
	for i := range plans {
		p := ranktest.Owned(distributor.FromSends(ctx, c, slices.Repeat([]int{(c.Rank() + 1) % c.Size()}, n)))(t)
		dsts = append(dsts, vector(t, c, n, 0))
		exchanges = append(exchanges, ranktest.Owned(distributor.Bind(ctx, p, dsts[i], vector(t, c, n, int64(i+1)), op.Sum))(t))
	}
	random := rand.New(rand.NewPCG(uint64(c.Rank()), 0))
	const rounds = 6
	for range rounds {
		for _, i := range random.Perm(plans) {
			require.NoError(t, exchanges[i].Start())
		}
		for _, i := range random.Perm(plans) {
			require.NoError(t, exchanges[i].Wait(ctx))
		}
	}
	for i, dst := range dsts {
		require.Equal(t, slices.Repeat([]int64{int64(rounds * (i + 1))}, n), testkit.Must(buffers.Download(ctx, c.Stream(), dst))(t))
	}
}

func onTwoStreams(ctx context.Context, t testing.TB, c *comm.Comm) {
	other := testkit.Must(c.WithStream(testkit.NewStream(t, c.Stream().Device())))(t)
	first, second := newRing(ctx, t, c, long), newRing(ctx, t, other, long)
	for range 5 {
		require.NoError(t, errors.Join(first.both(ctx), second.both(ctx)))
	}
	second.require(ctx, 5)
	first.require(ctx, 5)
}

func TestNCCLReleasesTheStreamsOfAClosedTaskAndStartsAgain(t *testing.T) {
	forcingNCCL(t, 2, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		r := newRing(ctx, t, c, long)
		require.NoError(t, errors.Join(r.both(ctx), c.Stream().Sync(ctx)))
		graph := capture(ctx, t, c, r.both)
		if c.Rank() != 1 {
			untilItWaits(ctx, t, graph.Launch)
		}
		require.NoError(t, c.Barrier(ctx))
		if c.Rank() != 1 {
			r.stranded(ctx, r.both, comm.ErrClosed, 1, "the task is closed")
		}
		require.NoError(t, errors.Join(graph.Close(), r.shift.Close(), r.count.Close(), c.Stream().Sync(ctx)))
		r = newRing(ctx, t, c, long)
		require.NoError(t, r.both(ctx))
		r.require(ctx, 1)
	})
}

// The job fails whatever happens, so ci/gpu/run looks for what the survivors print.
func TestNCCLAndAKilledRank(t *testing.T) {
	if !*kill {
		t.Skip("needs -kill")
	}
	signal.Ignore(syscall.SIGTERM) // the launcher's
	forcingNCCL(t, 2, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		killAndAwait(ctx, t, newRing(ctx, t, c, long), 10, func(err error) { require.ErrorIs(t, err, comm.ErrAborted) })
	})
}

func TestNCCLIsSharedAndConnectsOnlyWhenATaskIsMade(t *testing.T) {
	machine, config := ncclNodes.cluster(t, 3)
	require.NoError(t, ranktest.Simulate(t, config, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		counts := func() sim.Counts {
			require.NoError(t, errors.Join(c.Stream().Sync(ctx), c.Barrier(ctx)))
			defer func() { require.NoError(t, c.Barrier(ctx)) }()
			return machine.Counts()
		}
		var r *ring
		for range 20 {
			r = newRing(ctx, t, ranktest.Owned(c.Dup(ctx))(t), long)
		}
		before := counts()
		require.Equal(t, 3, before.Communicators)
		require.NoError(t, r.shift.Enqueue(ctx))
		after := counts()
		require.Equal(t, before.Connections, after.Connections)
		require.Equal(t, []int{3 * 3, 0}, []int{after.Launches - before.Launches, after.Copies - before.Copies})

		const n = 1 << 20
		counted := make([]int, c.Size())
		counted[(c.Rank()+1)%c.Size()] = n
		p, dst, src := ranktest.Owned(distributor.FromCounts(ctx, c, counted))(t), vector(t, c, n, 0), vector(t, c, n, 1)
		before = counts()
		ranktest.Owned(distributor.NewTask(ctx, p, distributor.Pair(dst, src, op.Replace)))(t)
		require.Less(t, counts().DeviceBytes-before.DeviceBytes, n, "a contiguous field takes no buffer")
	}))
}

func TestNCCLServesThePairsThatHaveIt(t *testing.T) {
	_, config := ncclNodes.cluster(t, 3)
	config.NCCL = func(process int, d driver.Driver) (driver.NCCL, error) {
		if process == 0 {
			return nil, errors.New("no such file")
		}
		return sim.NCCL(d), nil
	}
	require.NoError(t, ranktest.Simulate(t, config, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		r := newRing(ctx, t, c, long)
		r.repeat(ctx, 3, r.both)
		r.require(ctx, 3)
		require.Contains(t, r.shift.String(), "a host thread")
		require.Contains(t, r.shift.String(), "rank 0 has no NCCL (no such file)")
		if c.Rank() != 0 {
			require.Regexp(t, `(to 2|from 1): .* NCCL.*different nodes\W*(\n|$)`, r.shift.String())
		}
	}))
}

func TestWhereNCCLCannotStartAllFallBack(t *testing.T) {
	for _, call := range []string{"NCCLNewID", "NCCLJoin", "NCCLPending", "NCCLGroup"} {
		for _, forced := range []route.Route{route.Auto, route.NCCL} {
			machine, config := ncclNodes.cluster(t, 3)
			config.Route = forced
			machine.Inject(func(process int, name string) error {
				if name == call && process == 0 {
					return errors.New("no network")
				}
				return nil
			})
			require.NoError(t, ranktest.Simulate(t, config, func(ctx context.Context, t testing.TB, c *comm.Comm) {
				const why = "NCCL cannot start on rank 0 (no network)"
				if x := vector(t, c, 1, 1); forced == route.NCCL {
					_, taskErr := comm.AllreduceTask(ctx, c, x, x, op.Sum)
					p := ranktest.Owned(distributor.FromSends(ctx, c, []int{(c.Rank() + 1) % c.Size()}))(t)
					_, bindErr := distributor.Bind(ctx, p, x, x, op.Sum)
					ranktest.RequireBlames(t, taskErr, comm.ErrRoute, 0, why)
					ranktest.RequireBlames(t, bindErr, comm.ErrRoute, 0, why)
					return
				}
				r := newRing(ctx, t, c, short)
				require.NoError(t, r.both(ctx))
				r.require(ctx, 1)
				require.Contains(t, r.shift.String(), why)
				require.Contains(t, r.count.String(), why)
			}))
		}
	}
}

func TestNCCLConnectsBehindARoundThatOnlySomeHaveStarted(t *testing.T) {
	machine, config := ncclNodes.cluster(t, 4)
	machine.SeparateQueues()
	require.NoError(t, ranktest.Simulate(t, config, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		dst, src := vector(t, c, 1, 0), vector(t, c, 1, 1)
		p := ranktest.Owned(distributor.FromSends(ctx, c, []int{(c.Rank() + 1) % c.Size()}))(t)
		first := ranktest.Owned(distributor.NewTask(ctx, p, distributor.Pair(dst, src, op.Sum)))(t)
		early := c.Rank()%2 == 0
		if early {
			require.NoError(t, first.EnqueueStart(ctx))
		}
		back := ranktest.Owned(distributor.NewTask(ctx, p.Reverse(), distributor.Pair(dst, src, op.Sum)))(t)
		if !early {
			require.NoError(t, first.EnqueueStart(ctx))
		}
		require.NotContains(t, back.String(), "host thread")
		require.NoError(t, errors.Join(first.EnqueueWait(ctx), back.Enqueue(ctx)))
		require.Equal(t, []int64{2}, testkit.Must(buffers.Download(ctx, c.Stream(), dst))(t))
	}))
}

func TestGivingUpANewTaskSparesThoseThatShareNCCL(t *testing.T) {
	machine, config := ncclNodes.cluster(t, 4)
	var cancel atomic.Pointer[context.CancelFunc]
	machine.Inject(func(process int, name string) error {
		if f := cancel.Load(); f != nil && name == "NCCLGroup" && process == 1 {
			(*f)()
		}
		return nil
	})
	require.NoError(t, ranktest.Simulate(t, config, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		dst, src := vector(t, c, 1, 0), vector(t, c, 1, 1)
		p := ranktest.Owned(distributor.FromSends(ctx, c, []int{(c.Rank() + 1) % c.Size()}))(t)
		old := ranktest.Owned(distributor.NewTask(ctx, p, distributor.Pair(dst, src, op.Sum)))(t)
		brief, stop := context.WithCancel(ctx)
		defer stop()
		if c.Rank() == 1 {
			cancel.Store(&stop)
		}
		task, _ := distributor.NewTask(brief, p.Reverse(), distributor.Pair(dst, src, op.Sum)) // it may yet succeed
		require.NoError(t, errors.Join(task.Close(), old.Enqueue(ctx)))
		require.Equal(t, []int64{1}, testkit.Must(buffers.Download(ctx, c.Stream(), dst))(t))
	}))
}

func TestGoroutinesStartNCCLAtOnce(t *testing.T) {
	machine, config := ncclNodes.cluster(t, 3)
	machine.SeparateQueues()
	config.Route = route.NCCL
	require.NoError(t, ranktest.Simulate(t, config, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		dst, src := vector(t, c, 4, 0), vector(t, c, 1, 1)
		plans := make([]*distributor.Plan, dst.Len())
		for i := range plans {
			plans[i] = ranktest.Owned(distributor.FromSends(ctx, ranktest.Owned(c.Dup(ctx))(t), []int{(c.Rank() + 1 + i%2) % c.Size()}))(t)
		}
		for range 2 {
			var all sync.WaitGroup
			errs := make([]error, len(plans))
			for i, p := range plans {
				all.Go(func() {
					e, err := distributor.Bind(ctx, p, dst.Slice(0, i, i+1), src, op.Sum)
					errs[i] = errors.Join(err, e.Do(ctx), e.Close())
				})
			}
			all.Wait()
			require.NoError(t, errors.Join(errs...))
		}
		require.Equal(t, []int64{2, 2, 2, 2}, testkit.Must(buffers.Download(ctx, c.Stream(), dst))(t))
	}))
}

// untilItWaits queues rounds that the peers have not, and returns how many went before one had to be given up.
func untilItWaits(ctx context.Context, t testing.TB, queue func(context.Context) error) int {
	for n := 0; ; n++ {
		if err := queue(within(ctx, t, 300*time.Millisecond)); err != nil {
			require.ErrorIs(t, err, context.DeadlineExceeded)
			return n
		}
	}
}

func TestNCCLsBacklogWaitsAndHeedsItsContext(t *testing.T) {
	forcingNCCL(t, 2, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		r, total := newRing(ctx, t, c, short), 0
		graphOf := func(rounds int) func(context.Context) error {
			return capture(ctx, t, c, func(ctx context.Context) error {
				r.repeat(ctx, rounds, r.shift.Enqueue)
				return nil
			}).Launch
		}
		for _, example := range []struct {
			queue        func(context.Context) error
			rounds, most int
		}{{graphOf(1), 1, 2}, {graphOf(20), 20, 2}, {r.shift.Enqueue, 1, 129}} {
			ahead := 0
			if c.Rank() == 0 {
				ahead = untilItWaits(ctx, t, example.queue)
			}
			ahead = testkit.Must(comm.BcastValue(ctx, c, ahead, 0))(t)
			require.Positive(t, ahead)
			require.LessOrEqual(t, ahead, example.most)
			if c.Rank() != 0 {
				r.repeat(ctx, ahead, example.queue)
			}
			total += ahead * example.rounds
			r.requireShifted(ctx, total)
		}
	})
}

func TestAKernelsFaultEndsTheWaitForNCCLsBacklog(t *testing.T) {
	ranktest.SkipUnderLauncher(t)
	machine, ended := sim.New(2, 1), make(chan struct{})
	config := launch.Config{
		Ranks: 2, Target: launch.CUDA, Route: route.NCCL,
		Place: func(rank int, _ transport.Place) transport.Place {
			return transport.Place{Node: int32(rank), Process: int32(rank)}
		},
		Driver: func(process int) driver.Driver { return machine.Process(process) },
		NCCL:   func(_ int, d driver.Driver) (driver.NCCL, error) { return sim.NCCL(d), nil },
	}
	err := launch.Run(t.Context(), config, func(ctx context.Context, world *group.Comm) (err error) {
		c := (*comm.Comm)(world)
		x := testkit.Must(buffers.New[int64](c.Stream(), 1))(t)
		fill := testkit.Must(testkit.Must(c.Stream().Device().Load(testkit.PTX))(t).Kernel("test_fill"))(t)
		task := testkit.Must(comm.AllreduceTask(ctx, c, x, x, op.Sum))(t)
		graph := testkit.Must(c.Stream().Capture(ctx, func(ctx context.Context) error {
			n := [...]int{1 << 20, 1}[c.Rank()] // out of bounds on rank 0
			return errors.Join(task.Enqueue(ctx), fill.Launch(c.Stream(), device.Linear(n, 256), x, n, 1), task.Enqueue(ctx))
		}))(t)
		if c.Rank() == 1 { // it lets rank 0's kernel run once that rank is waiting, and then tells it nothing
			time.Sleep(100 * time.Millisecond)
			err = graph.Launch(ctx)
			<-ended
			return err
		}
		defer close(ended)
		for limit := soon(ctx, t); err == nil; {
			err = graph.Launch(limit)
		}
		assert.ErrorContains(t, err, "illegal access")
		assert.NotErrorIs(t, err, comm.ErrAborted, "that would be the stand-in telling, which NCCL need not")
		return err
	})
	require.Error(t, err)
}

// In this setup two ranks share a node.
func TestNCCLBesideIPCOnARealGPU(t *testing.T) {
	if os.Getenv("NCCL_HOSTID") == "" {
		testenv.Missing(t, "nccl", "NCCL_HOSTID does not make each process a host of its own")
	}
	ranktest.On(t, 4, func(s commtest.Setup) bool { return strings.Contains(s.Name, "cuda-nodes") }, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		r := newRing(ctx, t, c, long)
		require.Regexp(t, `(?s)wait-values.*NCCL|NCCL.*wait-values`, r.shift.String())
		require.NotContains(t, r.shift.String(), "host thread")
		r.repeat(ctx, 2, r.both)
		r.repeat(ctx, 3, capture(ctx, t, c, r.both).Launch)
		r.require(ctx, 5)
	})
}

func TestAnErrorOfNCCLsInMidRoundReleasesAll(t *testing.T) {
	for _, bound := range []bool{false, true} {
		machine, config := ncclNodes.cluster(t, 3)
		config.Route = route.NCCL
		var broken atomic.Bool
		machine.Inject(func(process int, name string) error {
			if broken.Load() && name == "NCCLGroup" && process == 1 {
				return errors.New("the link is down")
			}
			return nil
		})
		require.NoError(t, ranktest.Simulate(t, config, func(ctx context.Context, t testing.TB, c *comm.Comm) {
			r := newRing(ctx, t, c, long)
			e := ranktest.Owned(distributor.Bind(ctx, r.plan, r.dst, r.src, op.Sum))(t)
			require.NoError(t, errors.Join(c.Stream().Sync(ctx), c.Barrier(ctx)))
			broken.Store(true)
			ctx = soon(ctx, t)
			if bound {
				require.ErrorContains(t, e.Do(ctx), "the link is down")
			} else {
				require.ErrorContains(t, errors.Join(r.both(ctx), c.Stream().Sync(ctx)), "the link is down")
			}
		}))
	}
}

func TestBoundExchangesByNCCLThatDisagreeOrCloseFail(t *testing.T) {
	_, config := ncclNodes.cluster(t, 3)
	config.Route = route.NCCL
	require.NoError(t, ranktest.Simulate(t, config, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		r := newRing(ctx, t, c, short)
		field := distributor.Pair(r.dst, r.src, op.Sum)
		if x := ranktest.Dense(t, c, make([]float64, short)); c.Rank() == 2 {
			field = distributor.Pair(x.View, x.View, op.Sum)
		}
		_, err := distributor.BindAll(ctx, r.plan, field)
		require.ErrorIs(t, err, comm.ErrMismatch)

		lasting, closing := ranktest.Owned(distributor.Bind(ctx, r.plan, r.dst, r.src, op.Sum))(t), ranktest.Owned(distributor.Bind(ctx, r.plan, r.dst, r.src, op.Sum))(t)
		if c.Rank() == 1 {
			require.NoError(t, closing.Close())
		} else {
			ranktest.RequireBlames(t, closing.Do(soon(ctx, t)), comm.ErrClosed, 1, "exchange")
		}
		require.NoError(t, lasting.Do(ctx))
		r.requireShifted(ctx, 1)
	}))
}

func TestTuningTimesNCCL(t *testing.T) {
	machine, config := ncclNodes.cluster(t, 2)
	var groups atomic.Int32
	machine.Inject(func(_ int, name string) error {
		if name == "NCCLGroup" {
			groups.Add(1)
		}
		return nil
	})
	require.NoError(t, ranktest.Simulate(t, config, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		dst, src := vector(t, c, 1, 0), vector(t, c, 1, 7)
		for _, option := range []distributor.Option{{}, distributor.WithTuning()} {
			require.NoError(t, c.Barrier(ctx))
			require.Zero(t, groups.Load())
			p := ranktest.Owned(distributor.FromSends(ctx, c, []int{1 - c.Rank()}, option))(t)
			require.NoError(t, ranktest.Owned(distributor.Bind(ctx, p, dst, src, op.Sum))(t).Do(ctx))
		}
		require.Greater(t, groups.Load(), int32(10))
		require.Equal(t, []int64{14}, testkit.Must(buffers.Download(ctx, c.Stream(), dst))(t))
	}))
}
