package tasks

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/comm/commtest"
	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/gpu/driver"
	"github.com/ferrycomm/ferry/internal/gpu/sim"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/launch"
	"github.com/ferrycomm/ferry/internal/test/ranktest"
	"github.com/ferrycomm/ferry/internal/test/testenv"
	"github.com/ferrycomm/ferry/internal/test/testkit"
	"github.com/ferrycomm/ferry/internal/transport"
	"github.com/ferrycomm/ferry/op"
)

var (
	ahead    = flag.Int("ahead", 300, "the rounds that one rank tries to run ahead")
	replayed = flag.Int("replayed", 400, "the rounds that are replayed while memory is watched")
)

func TestTheHostMayDoAnythingBetweenRounds(t *testing.T) {
	sizes := []int{2, 4, 16}
	if testing.Short() {
		sizes = sizes[:2]
	}
	for _, ranks := range sizes {
		t.Run(fmt.Sprint(ranks, "ranks"), func(t *testing.T) {
			everywhere(t, ranks, func(ctx context.Context, t testing.TB, c *comm.Comm) {
				s, rounds := c.Stream(), 0
				rings := []*ring{newRing(ctx, t, c, short), newRing(ctx, t, c, long)}
				graph := capture(ctx, t, c, rings[1].both)
				allocate := func(view func(*device.Stream, ...int) (buffers.View[int64], error)) func() {
					return func() { require.NoError(t, testkit.Must(view(s, 1<<12))(t).Free()) }
				}
				for _, hazard := range []func(){
					allocate(buffers.New[int64]), allocate(buffers.NewPinned[int64]),
					func() { testkit.NewSolver(t, s).Fill(vector(t, c, 8, 1), 2) }, // loads, launches anew, and copies from pageable memory
					func() { require.NoError(t, contextOf(c).Settle()) },
					func() { require.NoError(t, capture(ctx, t, c, func(context.Context) error { return nil }).Launch(ctx)) },
				} {
					for _, late := range []bool{false, true} { // while the others are in the next round, or are yet to come to it
						rounds++
						require.NoError(t, errors.Join(rings[0].both(ctx), graph.Launch(ctx)))
						if (c.Rank() == rounds%ranks) == late {
							time.Sleep(time.Millisecond)
						}
						if c.Rank() == rounds%ranks {
							hazard()
						}
					}
				}
				for _, r := range rings {
					r.require(ctx, rounds)
				}
			})
		})
	}
}

func TestARankMayRunFarAhead(t *testing.T) {
	everywhere(t, 3, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		r := newRing(ctx, t, c, short)
		if c.Rank() > 0 {
			time.Sleep(20 * time.Millisecond)
		}
		r.repeat(ctx, *ahead, r.shift.Enqueue)
		r.requireShifted(ctx, *ahead)
	})
}

func TestQueuingWaitsOnlyForALongBacklogAndHeedsItsContext(t *testing.T) {
	everywhere(t, 2, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		r, rounds := newRing(ctx, t, c, long), 0
		if contextOf(c) == nil {
			return
		}
		if c.Rank() == 0 {
			brief, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
			defer cancel()
			for r.shift.Enqueue(brief) == nil {
				rounds++
			}
			require.ErrorIs(t, r.shift.Enqueue(brief), context.DeadlineExceeded)
			if !sharesProcess(c) {
				backlog := 128
				if strings.Contains(r.shift.String(), "NCCL") {
					backlog = 256 / 4 // transfers: two for each message, which is contiguous
				}
				require.InDelta(t, backlog, rounds, 16)
				require.ErrorIs(t, c.Stream().Sync(brief), context.DeadlineExceeded)
			}
		}
		require.NoError(t, c.Barrier(ctx))
		r.repeat(ctx, 150-rounds, r.shift.Enqueue)
		r.requireShifted(ctx, 150)
	})
}

func TestTwoTasksOnTwoStreams(t *testing.T) {
	everywhere(t, 3, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		other := testkit.Must(c.WithStream(testkit.NewStream(t, c.Stream().Device())))(t)
		a, b := newRing(ctx, t, c, long), newRing(ctx, t, other, short)
		graph := capture(ctx, t, other, b.both)
		for round := range 6 {
			[]*ring{a, b}[(round+c.Rank())%2].solver.Delay(200 * time.Microsecond)
			require.NoError(t, errors.Join(a.both(ctx), graph.Launch(ctx)))
		}
		b.require(ctx, 6)
		a.require(ctx, 6)
	})
}

func TestOpenRoundsNest(t *testing.T) {
	everywhere(t, 3, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		a, b := newRing(ctx, t, c, long), newRing(ctx, t, c, short)
		step := func(ctx context.Context) error {
			return errors.Join(a.shift.EnqueueStart(ctx), b.shift.EnqueueStart(ctx), b.shift.EnqueueWait(ctx), b.count.Enqueue(ctx),
				a.shift.EnqueueWait(ctx), a.count.Enqueue(ctx))
		}
		a.repeat(ctx, 2, step)
		a.repeat(ctx, 2, capture(ctx, t, c, step).Launch)
		a.require(ctx, 4)
		b.require(ctx, 4)
	})
}

func TestAStartWaitsForNobodyAndAWaitAdvancesOpenRequests(t *testing.T) {
	everywhere(t, 2, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		r, message := newRing(ctx, t, c, short), testkit.Must(buffers.Of(make([]int64, 5000)))(t)
		var sent *comm.Request
		if c.Rank() == 0 {
			require.NoError(t, errors.Join(r.shift.EnqueueStart(ctx), c.Barrier(ctx)))
			sent = testkit.Must(comm.Isend(c, message, 1, 0))(t)
		} else {
			require.NoError(t, c.Barrier(ctx))
			testkit.Must(comm.Recv(ctx, c, message, 0, 0))(t)
			require.NoError(t, r.shift.EnqueueStart(ctx))
		}
		require.NoError(t, r.shift.EnqueueWait(ctx))
		r.requireShifted(ctx, 1)
		require.NoError(t, sent.Wait(ctx))
	})
}

func TestManyReplaysKeepTheirDataRightAndMemoryFlat(t *testing.T) {
	everywhere(t, 2, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		const each = 20
		r, launches := newRing(ctx, t, c, short), *replayed/each
		if !sharesProcess(c) || !strings.Contains(t.Name(), "auto") { // each round costs the processes of one GPU a turn
			launches = min(launches, 20)
		}
		graph := capture(ctx, t, c, func(ctx context.Context) (err error) {
			for i := 0; i < each && err == nil; i++ {
				err = r.both(ctx)
			}
			return err
		})
		used := func() (heap uint64, free int) {
			require.NoError(t, errors.Join(c.Stream().Sync(ctx), c.Barrier(ctx)))
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			if machine := machineOf(c); machine != nil {
				free = -machine.Counts().DeviceBytes
			}
			require.NoError(t, c.Barrier(ctx))
			return stats.HeapAlloc, free
		}
		require.NoError(t, graph.Launch(ctx))
		heap, free := used()
		r.repeat(ctx, launches, graph.Launch)
		heapAfter, freeAfter := used()
		r.require(ctx, each*(launches+1))
		require.Equal(t, free, freeAfter)
		require.Less(t, heapAfter, heap+1<<20)
	})
}

func TestQueuingAllocatesNothing(t *testing.T) {
	if testenv.Race {
		t.Skip("the race detector allocates")
	}
	ranktest.On(t, 2, func(s commtest.Setup) bool { return ranktest.Plain(s) && !s.Simulated }, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		const steps = 16
		r := newRing(ctx, t, c, short)
		graph := capture(ctx, t, c, r.both)
		step := func(ctx context.Context) error {
			return errors.Join(r.both(ctx), graph.Launch(ctx), r.shift.EnqueueStart(ctx), r.shift.EnqueueWait(ctx))
		}
		// The watcher allocates ten times a second, and the runtime now and then, so the best batch counts.
		fewest := uint64(steps)
		for range 50 {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			r.repeat(ctx, steps, step)
			runtime.ReadMemStats(&after)
			fewest = min(fewest, after.Mallocs-before.Mallocs)
		}
		require.NoError(t, c.Barrier(ctx))
		require.Less(t, fewest, uint64(steps/2))
	})
}

func TestClosedTasksGiveEverythingBack(t *testing.T) {
	for _, s := range topologies {
		machine, config := s.cluster(t, 6)
		require.NoError(t, ranktest.Simulate(t, config, func(ctx context.Context, t testing.TB, c *comm.Comm) {
			r := newRing(ctx, t, c, long)
			cycle := func() {
				src := testkit.Must(buffers.New[int64](c.Stream(), long))(t)
				task := testkit.Must(distributor.NewTask(ctx, r.plan, distributor.Pair(r.dst, src, op.Sum)))(t)
				graph := testkit.Must(c.Stream().Capture(ctx, task.Enqueue))(t)
				require.NoError(t, errors.Join(src.Free(), task.Close(), graph.Launch(ctx), graph.Close(), c.Stream().Sync(ctx)))
			}
			for range 40 {
				cycle()
			}
			// What the last few hold may wait for the next call, or for a proxy.
			require.Eventually(t, func() bool {
				(*group.Comm)(c).Home().CloseLost()
				return machine.Counts().Graphs == 0 && machine.Counts().DeviceBytes < 6*12*8*long
			}, 10*time.Second, time.Millisecond)
		}), s.name)
	}
}

// While one rank captures, its mate in the process cannot unmap. Neither a task nor an exchange may then let its peer free the view.
func TestAViewIsFreedOnlyOnceItsReaderHasUnmappedIt(t *testing.T) {
	_, config := ranktest.ClusterOf(t, 1, transport.Place{}, transport.Place{Process: 1})
	require.NoError(t, ranktest.Simulate(t, config, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		src, dst := testkit.Must(buffers.New[int64](c.Stream(), long))(t), vector(t, c, long, 0)
		plan := ranktest.Owned(distributor.FromSends(ctx, c, slices.Repeat([]int{1 - c.Rank()}, long)))(t)
		other := testkit.Must(buffers.New[int64](c.Stream(), long))(t)
		task := testkit.Must(distributor.NewTask(ctx, plan, distributor.Pair(dst, src, op.Sum)))(t)
		bound := testkit.Must(distributor.Bind(ctx, plan, dst, other, op.Sum))(t)
		require.NoError(t, c.Stream().Sync(ctx))
		if c.Rank() == 0 {
			contextOf(c).PutOffWaits()
		}
		require.NoError(t, errors.Join(task.Close(), bound.Close(), src.Free(), other.Free()))
		for range 3 {
			require.NoError(t, c.Barrier(ctx))
			contextOf(c).Reap()
		}
		if c.Rank() == 0 {
			require.NoError(t, contextOf(c).ResumeWaits())
		}
	}))
}

// Rank 0 has mapped a view by the time that rank 1 has to fall back on the host thread.
func TestALinkThatFellBackAlsoAwaitsTheUnmapping(t *testing.T) {
	machine, config := oneGPU.cluster(t, 2)
	imports := 0
	machine.Inject(func(process int, call string) error {
		if process != 1 || call != "Import" {
			return nil
		}
		imports++
		if imports == 1 { // the flags
			return nil
		}
		return errors.New("already mapped")
	})
	require.NoError(t, ranktest.Simulate(t, config, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		src, dst := testkit.Must(buffers.New[int64](c.Stream(), long))(t), vector(t, c, long, 0)
		plan := ranktest.Owned(distributor.FromSends(ctx, c, slices.Repeat([]int{1 - c.Rank()}, long)))(t)
		if c.Rank() == 0 {
			contextOf(c).PutOffWaits()
		}
		task := testkit.Must(distributor.NewTask(ctx, plan, distributor.Pair(dst, src, op.Sum)))(t)
		require.Contains(t, task.String(), "a host thread")
		require.NoError(t, errors.Join(c.Stream().Sync(ctx), task.Close(), src.Free()))
		for range 20 {
			time.Sleep(time.Millisecond)
			require.NoError(t, c.Barrier(ctx))
			contextOf(c).Reap()
		}
		if c.Rank() == 0 {
			require.NoError(t, contextOf(c).ResumeWaits())
		}
	}))
}

// This is what keeps flags from being the default between ranks of one context.
func TestTheSimulatorReportsADeadlock(t *testing.T) {
	machine := sim.New(1, 1)
	machine.SetPatience(50 * time.Millisecond)
	process := machine.Process(0)
	defer gpu.Forget(process)
	config := launch.Config{Ranks: 2, TaskFlags: true, Driver: func(int) driver.Driver { return process }}
	_ = ranktest.Simulate(t, config, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		x := testkit.Must(buffers.New[int64](c.Stream(), 1))(t)
		task := testkit.Must(comm.AllreduceTask(ctx, c, x, x, op.Sum))(t)
		require.ErrorContains(t, errors.Join(task.Enqueue(ctx), c.Stream().Sync(ctx)), "deadlock")
	})
	require.ErrorContains(t, machine.Fault(), "hardware queue")
}

func TestTidyingAfterOneTaskWaitsForNoPeerOfAnother(t *testing.T) {
	_, config := topologies[2].cluster(t, 2)
	tidied := make(chan struct{})
	require.NoError(t, ranktest.Simulate(t, config, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		other := testkit.Must(c.WithStream(testkit.NewStream(t, c.Stream().Device())))(t)
		a, b := newRing(ctx, t, c, long), newRing(ctx, t, other, long)
		a.repeat(ctx, 1, a.both)
		a.require(ctx, 1)
		if c.Rank() == 1 {
			<-tidied
		}
		require.NoError(t, errors.Join(b.both(ctx), a.shift.Close()))
		if c.Rank() == 0 {
			close(tidied)
		}
		b.require(ctx, 1)
	}))
}

func TestGraphsThatTheDriverCannotJoinRunPieceByPiece(t *testing.T) {
	machine, config := topologies[1].cluster(t, 4)
	machine.Inject(func(_ int, call string) error {
		if call == "Compose" {
			return errors.New("a child graph allocates")
		}
		return nil
	})
	require.NoError(t, ranktest.Simulate(t, config, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		r := newRing(ctx, t, c, short)
		r.repeat(ctx, 3, capture(ctx, t, c, r.both).Launch)
		r.require(ctx, 3)
	}))
}
