package tasks

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/comm/commtest"
	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/launch"
	"github.com/ferrycomm/ferry/internal/route"
	"github.com/ferrycomm/ferry/internal/sys/shm"
	"github.com/ferrycomm/ferry/internal/sys/spin"
	"github.com/ferrycomm/ferry/internal/test/ranktest"
	"github.com/ferrycomm/ferry/internal/test/testkit"
	"github.com/ferrycomm/ferry/op"
)

// stranded queues rounds that can never come, and checks that every call then fails and blames a rank.
func (r *ring) stranded(ctx context.Context, queue func(context.Context) error, kind error, rank int, text string) {
	t, s := r.t, r.c.Stream()
	ctx = soon(ctx, t)
	for range 100 {
		if queue(ctx) != nil {
			break
		}
	}
	err := s.Sync(ctx)
	require.NoError(t, ctx.Err())
	ranktest.RequireBlames(t, err, kind, rank, text)
	_, downloaded := buffers.Download(ctx, s, r.dst)
	for _, err := range []error{s.Sync(ctx), downloaded, r.shift.Err(), r.count.Err(), r.shift.Enqueue(ctx), queue(ctx)} {
		require.ErrorIs(t, err, kind)
	}
}

func TestARankClosesItsTask(t *testing.T) {
	for _, n := range []int{short, long} {
		everywhere(t, 4, func(ctx context.Context, t testing.TB, c *comm.Comm) {
			r := newRing(ctx, t, c, n)
			graph := capture(ctx, t, c, r.both)
			r.repeat(ctx, 3, r.both)
			if c.Rank() == 1 {
				time.Sleep(5 * time.Millisecond)
				require.NoError(t, errors.Join(graph.Close(), r.shift.Close(), r.count.Close()))
				require.ErrorIs(t, r.shift.Enqueue(ctx), comm.ErrClosed)
				r.require(ctx, 3)
			} else {
				r.stranded(ctx, []func(context.Context) error{r.both, graph.Launch}[c.Rank()%2], comm.ErrClosed, 1, "the task is closed")
			}
			require.NoError(t, errors.Join(graph.Close(), r.shift.Close(), r.count.Close(), c.Stream().Sync(ctx)))
			r = newRing(ctx, t, c, n)
			r.repeat(ctx, 2, r.both)
			r.require(ctx, 2)
		})
	}
}

func TestAFailureOutlastsCloseUntilItHasBeenReported(t *testing.T) {
	_, config := topologies[2].cluster(t, 2)
	var queued sync.WaitGroup
	queued.Add(1)
	require.NoError(t, ranktest.Simulate(t, config, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		r := newRing(ctx, t, c, long)
		if c.Rank() == 1 {
			queued.Wait()
			return
		}
		require.NoError(t, errors.Join(r.both(ctx), r.shift.Close(), r.count.Close()))
		queued.Done()
		_, err := buffers.Download(ctx, c.Stream(), r.dst)
		require.ErrorIs(t, err, comm.ErrClosed)
	}))
}

// deserted runs ranks of which rank 1 ends, with an error or none, and leaves its tasks open.
func deserted(t *testing.T, config launch.Config, failure, kind error, text string) {
	ranktest.SkipUnderLauncher(t)
	config.Route = route.Auto
	var made sync.WaitGroup
	made.Add(config.Ranks)
	err := launch.Run(t.Context(), config, func(ctx context.Context, world *group.Comm) error {
		c, ctx := (*comm.Comm)(world), context.WithoutCancel(ctx)
		r := &ring{t: t, c: c, dst: testkit.Must(buffers.New[int64](c.Stream(), long))(t)}
		defer func() { require.NoError(t, r.dst.Free()) }()
		r.shift = testkit.Must(comm.AllreduceTask(ctx, c, r.dst, r.dst, op.Sum))(t)
		r.count = r.shift
		require.NoError(t, errors.Join(r.shift.Enqueue(ctx), c.Stream().Sync(ctx)))
		made.Done()
		if c.Rank() == 1 {
			made.Wait()
			time.Sleep(5 * time.Millisecond)
			return failure
		}
		r.stranded(ctx, r.shift.Enqueue, kind, 1, text)
		return nil
	})
	require.ErrorIs(t, err, failure)
}

func TestARankReturnsOrFails(t *testing.T) {
	test := func(t *testing.T, config func() launch.Config) {
		deserted(t, config(), nil, comm.ErrClosed, "it has returned")
		deserted(t, config(), errors.New("the matrix is singular"), comm.ErrAborted, "the matrix is singular")
	}
	for _, s := range topologies {
		t.Run(s.name, func(t *testing.T) {
			test(t, func() launch.Config {
				_, config := s.cluster(t, 6)
				config.Target = launch.CUDA
				return config
			})
		})
	}
	t.Run("cuda", func(t *testing.T) {
		testkit.RealGPU(t)
		test(t, func() launch.Config { return launch.Config{Ranks: 4, Target: launch.CUDA} })
	})
}

// mortal is shared memory whose makers seem to end when a file is closed.
type mortal struct {
	shm.System
	file  *os.File
	armed *atomic.Bool
}

func (m mortal) Open(name shm.Name) (*shm.Segment, error) {
	s, err := m.System.Open(name)
	if err == nil && m.armed.Load() {
		s.Name.File = int64(m.file.Fd())
	}
	return s, err
}

func TestAProcessDies(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux")
	}
	for _, gpus := range []int{1, 2} {
		_, config := topology{"", gpus, topologies[2].place}.cluster(t, 2)
		source := mortal{file: testkit.Must(os.Open(os.DevNull))(t), armed: new(atomic.Bool)}
		config.Shared = func(rank int) shm.Source { return []shm.Source{source, shm.System{}}[rank] }
		require.NoError(t, ranktest.Simulate(t, config, func(ctx context.Context, t testing.TB, c *comm.Comm) {
			source.armed.Store(true)
			r := newRing(ctx, t, c, long)
			if c.Rank() == 0 {
				require.NoError(t, errors.Join(r.both(ctx), source.file.Close()))
				r.stranded(ctx, r.both, comm.ErrAborted, 1, "its process has ended")
			}
			require.NoError(t, c.Barrier(ctx))
			if c.Rank() == 1 { // a process that has really ended has nothing mapped
				require.NoError(t, errors.Join(c.Stream().Sync(ctx), r.shift.Close(), r.count.Close()))
			}
			require.NoError(t, c.Barrier(ctx))
		}))
	}
}

func TestOppositeOrdersAreAMismatch(t *testing.T) {
	for _, streams := range []int{1, 2} {
		everywhere(t, 2, func(ctx context.Context, t testing.TB, c *comm.Comm) {
			other := c
			if streams == 2 {
				other = testkit.Must(c.WithStream(testkit.NewStream(t, c.Stream().Device())))(t)
			}
			rings := []*ring{newRing(ctx, t, c, short), newRing(ctx, t, other, short)}
			first, second := rings[c.Rank()], rings[1-c.Rank()]
			ctx = soon(ctx, t)
			err := first.shift.Enqueue(ctx)
			if err == nil {
				err = second.shift.Enqueue(ctx)
			}
			for err == nil { // on two streams the rounds may get through before a proxy has heard of the order
				err = errors.Join(c.Stream().Sync(ctx), other.Stream().Sync(ctx), ctx.Err())
			}
			require.ErrorIs(t, err, comm.ErrMismatch)
			require.ErrorContains(t, err, "in different orders")
			require.NoError(t, c.Barrier(ctx))
		})
	}
}

func TestTheLimitOnWaitsEndsSync(t *testing.T) {
	t.Setenv("FERRY_TIMEOUT", "1s")
	t.Cleanup(func() { spin.SetLimit(0) })
	_, config := topologies[2].cluster(t, 2)
	expired := make(chan struct{})
	require.NoError(t, ranktest.Simulate(t, config, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		r := newRing(ctx, t, c, short)
		if c.Rank() == 1 {
			<-expired
		}
		require.NoError(t, r.both(ctx))
		if c.Rank() == 0 {
			require.ErrorContains(t, c.Stream().Sync(ctx), "FERRY_TIMEOUT")
			close(expired)
		}
		r.require(ctx, 1)
	}))
}

func TestAWrongArgumentOnOneRankIsAnErrorOnAll(t *testing.T) {
	everywhere(t, 3, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		r := newRing(ctx, t, c, short)
		odd := func(usual, wrong buffers.View[int64]) buffers.View[int64] {
			if c.Rank() == 2 {
				return wrong
			}
			return usual
		}
		blames := func(kind error, text string) func(*comm.Task, error) {
			return func(task *comm.Task, err error) {
				t.Helper()
				require.Nil(t, task)
				ranktest.RequireBlames(t, err, kind, 2, text)
			}
		}
		fewer := odd(r.src, r.src.Slice(0, 0, 2))
		blames(comm.ErrInvalid, "src has the shape")(distributor.NewTask(ctx, r.plan, distributor.Pair(r.dst, fewer, op.Sum)))
		blames(comm.ErrInvalid, "dst has 5 elements")(comm.AllreduceTask(ctx, c, r.dst, fewer, op.Sum))
		blames(comm.ErrMismatch, "of 2 x int64")(comm.AllreduceTask(ctx, c, fewer, fewer, op.Sum))
		blames(comm.ErrMismatch, "op.Max")(comm.AllreduceTask(ctx, c, r.dst, r.src, []op.Op{op.Sum, op.Sum, op.Max}[c.Rank()]))
		if pageable := odd(r.src, testkit.Must(buffers.Of(make([]int64, short)))(t)); contextOf(c) != nil {
			blames(comm.ErrInvalid, "device or pinned")(distributor.NewTask(ctx, r.plan, distributor.Pair(r.dst, pageable, op.Sum)))
			blames(comm.ErrInvalid, "device or pinned")(comm.AllreduceTask(ctx, c, r.dst, pageable, op.Sum))
		}
		field, plan := distributor.Pair(r.dst, r.src, op.Sum), r.plan
		if c.Rank() == 2 {
			field = distributor.Pair(ranktest.Dense(t, c, make([]float64, short)).View, ranktest.Dense(t, c, make([]float64, short)).View, op.Sum)
		}
		_, err := distributor.NewTask(ctx, plan, field)
		require.ErrorIs(t, err, comm.ErrMismatch)
		if c.Rank() == 2 {
			plan = plan.Reverse()
		}
		_, err = distributor.NewTask(ctx, plan, distributor.Pair(r.dst, r.src, op.Sum))
		require.ErrorIs(t, err, comm.ErrMismatch)

		require.ErrorIs(t, r.shift.EnqueueWait(ctx), comm.ErrInvalid)
		require.NoError(t, r.shift.EnqueueStart(ctx))
		require.ErrorIs(t, r.shift.Enqueue(ctx), comm.ErrInvalid)
		require.NoError(t, errors.Join(r.shift.EnqueueWait(ctx), r.count.Enqueue(ctx)))
		r.require(ctx, 1)
	})
}

func TestASharedStreamIsRefused(t *testing.T) {
	testkit.OnEachGPU(t, func(t *testing.T, s *device.Stream) {
		config := launch.Config{Ranks: 2, Stream: func(int) (*gpu.Stream, error) { return (*gpu.Stream)(s), nil }}
		require.NoError(t, ranktest.Simulate(t, config, func(ctx context.Context, t testing.TB, c *comm.Comm) {
			x := vector(t, c, 1, 1)
			_, err := comm.AllreduceTask(ctx, c, x, x, op.Sum)
			require.ErrorIs(t, err, comm.ErrInvalid)
			require.True(t, strings.Contains(err.Error(), "shares its stream"), err)
		}))
	})
}

func TestNilTasksAndGraphs(t *testing.T) {
	for _, task := range []*comm.Task{nil, new(comm.Task)} {
		for _, err := range []error{task.Enqueue(t.Context()), task.EnqueueStart(t.Context()), task.EnqueueWait(t.Context()), task.Err()} {
			require.ErrorIs(t, err, comm.ErrInvalid)
		}
		require.NoError(t, task.Close())
		require.Equal(t, "no task", task.String())
	}
	for _, graph := range []*device.Graph{nil, new(device.Graph)} {
		require.ErrorIs(t, graph.Launch(t.Context()), comm.ErrInvalid)
		require.NoError(t, graph.Close())
	}
}

var kill = flag.Bool("kill", false, "run the test that kills one of the launcher's processes, and so the job")

// The job fails whatever happens, so ci/gpu/run looks for what the survivors print.
func TestAKilledRank(t *testing.T) {
	if !*kill {
		t.Skip("needs -kill")
	}
	signal.Ignore(syscall.SIGTERM) // the launcher's
	ranktest.On(t, 3, func(s commtest.Setup) bool { return ranktest.Plain(s) && s.GPU && !s.Simulated }, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		killAndAwait(ctx, t, newRing(ctx, t, c, long), 25, func(err error) { ranktest.RequireBlames(t, err, comm.ErrAborted, 1, "its process has ended") })
	})
}

// killAndAwait kills rank 1 while the others have rounds queued, which check the error of their Sync and exit.
func killAndAwait(ctx context.Context, t testing.TB, r *ring, rounds int, check func(error)) {
	c := r.c
	require.NoError(t, errors.Join(r.both(ctx), c.Stream().Sync(ctx)))
	if c.Rank() != 1 {
		r.repeat(ctx, rounds, r.both)
	}
	require.NoError(t, c.Barrier(ctx))
	if c.Rank() == 1 {
		time.Sleep(50 * time.Millisecond)
		require.NoError(t, testkit.Must(os.FindProcess(os.Getpid()))(t).Kill())
	}
	start := time.Now()
	check(c.Stream().Sync(ctx))
	fmt.Printf("rank %d was released after %v\n", c.Rank(), time.Since(start))
	time.Sleep(time.Second) // for the other survivor
	os.Exit(1)
}

func TestADownloadThatExpiresDoesNotSwallowAFailure(t *testing.T) {
	_, config := topologies[2].cluster(t, 2)
	queued, closed := make(chan struct{}), make(chan struct{})
	require.NoError(t, ranktest.Simulate(t, config, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		task, x := sumTask(ctx, t, c, 1)
		if c.Rank() == 1 {
			<-queued
			require.NoError(t, task.Close())
			close(closed)
			return
		}
		require.NoError(t, errors.Join(task.Enqueue(ctx), task.Close()))
		close(queued)
		<-closed
		_, first := buffers.Download(within(ctx, t, 0), c.Stream(), x)
		got, second := buffers.Download(ctx, c.Stream(), x)
		require.ErrorIs(t, errors.Join(first, second), comm.ErrClosed, "got %v, then %v, %v", first, got, second)
	}))
}

func TestCallsAfterTheWorldHasEnded(t *testing.T) {
	for _, call := range []string{"Close", "Enqueue"} {
		t.Run(call, func(t *testing.T) {
			_, config := oneGPU.cluster(t, 2)
			var tasks [2]*comm.Task
			require.NoError(t, ranktest.Simulate(t, config, func(ctx context.Context, t testing.TB, c *comm.Comm) {
				x := vector(t, c, 1, 1)
				tasks[c.Rank()] = testkit.Must(comm.AllreduceTask(ctx, c, x, x, op.Sum))(t)
			}))
			if call == "Close" {
				require.NoError(t, tasks[0].Close())
			} else {
				require.ErrorIs(t, tasks[0].Enqueue(t.Context()), comm.ErrClosed)
			}
		})
	}
}
