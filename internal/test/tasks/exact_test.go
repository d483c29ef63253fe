package tasks

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/test/plantest"
	"github.com/ferrycomm/ferry/internal/test/ranktest"
	"github.com/ferrycomm/ferry/internal/test/testkit"
	"github.com/ferrycomm/ferry/internal/transport"
	"github.com/ferrycomm/ferry/layout"
	"github.com/ferrycomm/ferry/op"
	"github.com/ferrycomm/ferry/transpose"
)

// run queues some rounds, each in a manner that the rank picks by itself, and returns their number.
func run(ctx context.Context, t testing.TB, c *comm.Comm, task *comm.Task, local *rand.Rand) int {
	split := func(ctx context.Context) error { return errors.Join(task.EnqueueStart(ctx), task.EnqueueWait(ctx)) }
	graph := testkit.Must(c.Stream().Capture(ctx, []func(context.Context) error{task.Enqueue, split}[local.IntN(2)]))(t)
	defer func() { require.NoError(t, graph.Close()) }()
	require.NoError(t, graph.Launch(ctx))
	for range 2 {
		require.NoError(t, []func(context.Context) error{task.Enqueue, split, graph.Launch}[local.IntN(3)](ctx))
	}
	require.NoError(t, c.Stream().Sync(ctx))
	return 3
}

func TestRandomPlansMatchTheOracle(t *testing.T) {
	sizes, plans := []int{1, 2, 3, 6}, uint64(12)
	if testing.Short() {
		sizes, plans = []int{3}, 6
	}
	types := []distributor.SendType{distributor.Default, distributor.NodeAware, distributor.Default, distributor.AllToFew, distributor.Send, distributor.Neighbor}
	for _, ranks := range sizes {
		t.Run(fmt.Sprint(ranks, "ranks"), func(t *testing.T) {
			everywhere(t, ranks, func(ctx context.Context, t testing.TB, c *comm.Comm) {
				for seed := range plans {
					k := plantest.Maker{
						Ctx: ctx, T: t, Comm: c, Rand: rand.New(rand.NewPCG(seed, uint64(ranks))),
						Options: []distributor.Option{distributor.WithSendType(types[int(seed)%len(types)])},
					}
					local := rand.New(rand.NewPCG(k.Rand.Uint64(), uint64(c.Rank())))
					m, p := k.AnyPlan()
					for range 2 {
						fields, check := k.AnyFields(local, m, fmt.Sprintf("seed %d, %s", seed, m.About), reachable(c))
						task := testkit.Must(distributor.NewTask(ctx, p, fields...))(t)
						check(0)
						check(run(ctx, t, c, task, local))
						require.NoError(t, task.Close())
						m, p = m.Reverse(), p.Reverse()
					}
				}
			})
		})
	}
}

// tree is the oracle of a reduction: neighbours pair up until a power of two is left, and those meet level by level.
func tree[T any](o op.Op, x []T) T {
	leaves := 1
	for 2*leaves <= len(x) {
		leaves *= 2
	}
	if len(x) == 1 {
		return x[0]
	}
	pairs := len(x) - leaves
	if pairs == 0 {
		pairs = len(x) / 2
	}
	var next []T
	for i := range pairs {
		next = append(next, testkit.Combine(o, x[2*i], x[2*i+1]))
	}
	return tree(o, append(next, x[2*pairs:]...))
}

func reduce[T any](ctx context.Context, t testing.TB, c *comm.Comm, shared, local *rand.Rand, n int) {
	ops := testkit.Ops[T]()[1:]
	o, all := ops[shared.IntN(len(ops))], make([][]T, c.Size())
	for rank := range all {
		all[rank] = testkit.Random[T](shared, n)
	}
	want := make([]T, n)
	for i := range want {
		var column []T
		for _, x := range all {
			column = append(column, x[i])
		}
		want[i] = tree(o, column)
	}
	plain, inPlace := shared.IntN(2) == 0, local.IntN(3) == 0
	array := func(data []T) *testkit.Array[T] {
		space, layout := reachable(c)[local.IntN(len(reachable(c)))], testkit.Layout(local.IntN(int(testkit.Layouts)))
		if plain {
			space, layout = reachable(c)[0], layout%2
		}
		return testkit.NewArray(t, c.Stream(), space, layout, data)
	}
	src, dst := array(all[c.Rank()]), array(make([]T, n))
	require.NoError(t, comm.Allreduce(ctx, c, dst.View, src.View, o))
	testkit.RequireSameBits(t, want, dst.Values(), "Allreduce by %v of %v", o, src)
	dst = array(make([]T, n))
	if inPlace {
		dst = src
	}
	task := testkit.Must(comm.AllreduceTask(ctx, c, dst.View, src.View, o))(t)
	require.NoError(t, errors.Join(task.Enqueue(ctx), c.Stream().Sync(ctx)))
	testkit.RequireSameBits(t, want, dst.Values(), "%v of %v into %v: %v", o, src, dst, task)
	require.NoError(t, task.Close())
}

func TestSumsHaveTheBitsOfAllreduce(t *testing.T) {
	reductions := []func(context.Context, testing.TB, *comm.Comm, *rand.Rand, *rand.Rand, int){
		reduce[float64], reduce[float32], reduce[complex128], reduce[int8], reduce[float64], reduce[complex64], reduce[int32],
		reduce[bool], reduce[uint16], reduce[float32], reduce[uint64], reduce[[3]float32], reduce[op.Loc[float64]],
	}
	sizes := []int{1, 2, 3, 4, 7, 8, 11}
	if testing.Short() {
		sizes = []int{2, 3, 4}
	}
	for _, ranks := range sizes {
		t.Run(fmt.Sprint(ranks, "ranks"), func(t *testing.T) {
			everywhere(t, ranks, func(ctx context.Context, t testing.TB, c *comm.Comm) {
				shared, local := rand.New(rand.NewPCG(1, uint64(ranks))), rand.New(rand.NewPCG(2, uint64(c.Rank())))
				for i, n := range []int{1, 1, 2, 3, 0, 33, 70, 5, 9, 600, 4200} {
					reductions[(i+ranks)%len(reductions)](ctx, t, c, shared, local, n)
				}
			})
		})
	}
}

func TestATransposeThatTurnsItsAxes(t *testing.T) {
	everywhere(t, 2, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		const n = 96
		rows := layout.Layout{Shape: []int{n, n}, Parts: []int{2, 1}}
		columns := layout.Layout{Shape: []int{n, n}, Parts: []int{1, 2}, Order: []int{1, 0}}
		p := ranktest.Owned(transpose.New(ctx, c, columns, rows))(t)
		var data, want []float64
		for i := range n * n / 2 {
			slow, fast := c.Rank()*n/2+i/n, i%n
			data, want = append(data, float64(slow*n+fast)), append(want, float64(fast*n+slow))
		}
		dst, src := ranktest.Dense(t, c, make([]float64, len(data)), n/2, n), ranktest.Dense(t, c, data, n/2, n)
		require.NoError(t, ranktest.Owned(distributor.NewTask(ctx, p, distributor.Pair(dst.View, src.View, op.Replace)))(t).Enqueue(ctx))
		require.Equal(t, want, dst.Values())
	})
}

func TestRoundsSeeTheKernelsAroundThem(t *testing.T) {
	for _, n := range []int{short, long} {
		everywhere(t, 3, func(ctx context.Context, t testing.TB, c *comm.Comm) {
			r, seen, sum := newRing(ctx, t, c, n), vector(t, c, n, 0), 0
			for round := range 12 { // the counters wrap round on the way
				if round%3 == c.Rank() {
					r.solver.Delay(300_000)
				}
				r.solver.Fill(r.src, int64(round*(c.Rank()+1)))
				require.NoError(t, r.shift.EnqueueStart(ctx))
				r.solver.Fill(seen, -1)
				require.NoError(t, r.shift.EnqueueWait(ctx))
				r.solver.Fill(r.src, -1)
				r.solver.Copy(seen, r.dst)
				sum += round
			}
			r.dst = seen
			r.requireShifted(ctx, sum)
		})
	}
}

func TestMemoryThatCannotBeMappedIsPacked(t *testing.T) {
	everywhere(t, 2, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		if contextOf(c) == nil {
			return
		}
		r, d := newRing(ctx, t, c, long), c.Stream().Device()
		addr := testkit.Must(testkit.Foreign(d).AllocPooled(8 * long))(t)
		pooled := testkit.Must(buffers.Wrap[int64](d, addr, long))(t)
		r.solver.Fill(pooled, int64(c.Rank()+1))
		task := testkit.Must(distributor.NewTask(ctx, r.plan, distributor.Pair(r.dst, pooled, op.Sum)))(t)
		r.repeat(ctx, 3, task.Enqueue)
		r.requireShifted(ctx, 3)
		if text := task.String(); strings.Contains(text, "flags") || strings.Contains(text, "wait-values") {
			require.Contains(t, text, "so it is packed")
		}
		require.NoError(t, errors.Join(task.Close(), c.Barrier(ctx), testkit.Driver(d).Free(addr)))
	})
}

func TestProcessesOnOneGPUPostSmallMessagesThatGoBothWays(t *testing.T) {
	_, config := ranktest.ClusterOf(t, 1, transport.Place{Process: 0}, transport.Place{Process: 1})
	require.NoError(t, ranktest.Simulate(t, config, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		for n, way := range []string{"words and a wait-value", "wait-values"} {
			r := newRing(ctx, t, c, []int{short, long}[n])
			require.Contains(t, r.shift.String(), "bytes, "+way+": ")
			r.repeat(ctx, 9, r.both)
			r.require(ctx, 9)
		}
	}))
}

func TestEachPairTakesItsWay(t *testing.T) {
	for _, example := range []struct {
		topology, n int
		ways        []string
		launches    int
	}{
		{0, short, []string{"words"}, 1},
		{2, long, []string{"flags"}, 1},
		{3, short, []string{"one launch", "wait-values", "one launch", "a host thread"}, 2},
	} {
		_, config := topologies[example.topology].cluster(t, 8)
		require.NoError(t, ranktest.Simulate(t, config, func(ctx context.Context, t testing.TB, c *comm.Comm) {
			r := newRing(ctx, t, c, example.n)
			way := example.ways[c.Rank()%len(example.ways)]
			require.Contains(t, r.shift.String(), fmt.Sprintf("to %d: %d bytes, %s: ", (c.Rank()+1)%8, 8*example.n, way))
			for _, task := range slices.Delete([]*comm.Task{r.shift, r.count}, 1, example.launches) {
				require.Contains(t, task.String(), fmt.Sprint("launches in a round: ", example.launches))
			}
			r.repeat(ctx, 2, r.both)
			r.require(ctx, 2)
		}))
	}
}

func TestProcessesThatCannotMapEachOtherUseTheHost(t *testing.T) {
	machine, config := topologies[2].cluster(t, 3)
	machine.Isolate(1)
	require.NoError(t, ranktest.Simulate(t, config, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		r := newRing(ctx, t, c, long)
		require.Contains(t, r.shift.String(), "a host thread: CUDA IPC or shared memory failed")
		r.repeat(ctx, 3, r.both)
		r.require(ctx, 3)
	}))
}

// The driver refuses a mapping where a CUDA-aware MPI has kept that of freed memory. Whichever fail, the task works.
func TestMappingsThatFailFallBack(t *testing.T) {
	var ways sync.Map
	for _, s := range []topology{topologies[2], oneGPU} {
		for refused := range 1 << 5 {
			machine, config := s.cluster(t, 3)
			imports := 0
			machine.Inject(func(process int, call string) error {
				if process != 1 || call != "Import" {
					return nil
				}
				imports++
				if refused>>(imports-1)&1 == 0 {
					return nil
				}
				return errors.New("already mapped")
			})
			require.NoError(t, ranktest.Simulate(t, config, func(ctx context.Context, t testing.TB, c *comm.Comm) {
				r := newRing(ctx, t, c, 1<<17)
				r.repeat(ctx, 2, r.both)
				r.require(ctx, 2)
				for _, way := range []string{"so it is packed (already mapped)", "a host thread: CUDA IPC failed (already mapped)"} {
					if strings.Contains(r.shift.String(), way) {
						ways.Store(way, true)
					}
				}
			}))
		}
	}
	require.Len(t, maps.Collect(ways.Range), 2, "both fallbacks are taken")
}

func TestMessagesWithNoBytes(t *testing.T) {
	_, config := topologies[1].cluster(t, 4)
	require.NoError(t, ranktest.Simulate(t, config, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		dst, src := testkit.Must(buffers.New[int64](c.Stream(), 1, 0))(t), testkit.Must(buffers.New[int64](c.Stream(), 1, 0))(t)
		plan := ranktest.Owned(distributor.FromSends(ctx, c, []int{c.Rank() ^ 1}))(t)
		task := ranktest.Owned(distributor.NewTask(ctx, plan, distributor.Pair(dst, src, op.Replace)))(t)
		require.NoError(t, errors.Join(task.Enqueue(ctx), c.Stream().Sync(ctx)))
		if c.Rank() < 2 {
			require.NoError(t, task.Close())
		}
		for range 4 {
			require.NoError(t, errors.Join(c.Stream().Sync(ctx), ranktest.Owned(c.Split(ctx, 0, 0))(t).Barrier(ctx)))
		}
		require.NoError(t, errors.Join(task.Err(), dst.Free(), src.Free()))
	}))
}
