//go:build !race

package stress

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/halo"
	"github.com/ferrycomm/ferry/internal/sys/mpi"
	"github.com/ferrycomm/ferry/internal/test/ranktest"
	"github.com/ferrycomm/ferry/internal/test/testkit"
	"github.com/ferrycomm/ferry/layout"
	"github.com/ferrycomm/ferry/op"
	"github.com/ferrycomm/ferry/transpose"
)

const (
	capVariable = "FERRY_TEST_CAPPED"
	headroom    = 2 << 30 // bytes of address space
	huge        = 1 << 30 // words, which many a machine has but the cap does not
)

// excesses ask three ranks for more than the cap allows, with arguments that take little memory.
var excesses = map[string]func(ctx context.Context, t testing.TB, c *comm.Comm) error{
	"New": func(_ context.Context, _ testing.TB, c *comm.Comm) error {
		return errOf(buffers.New[int](c.Stream(), huge))
	},
	"Pool": func(_ context.Context, t testing.TB, c *comm.Comm) error {
		return errOf(buffers.Get[int](ranktest.Owned(buffers.NewPool(c.Stream()))(t), huge))
	},
	"Apply": func(ctx context.Context, t testing.TB, c *comm.Comm) error {
		p := ranktest.Owned(distributor.FromRecvs(ctx, c, unless(c, 1, huge), []int{(c.Rank() + 1) % 3}, []int{0}))(t)
		return c.Agree(ctx, errOf(distributor.Apply(ctx, p.Reverse(), ranktest.Dense(t, c, []int{1}).View)))
	},
	"Expand": func(ctx context.Context, t testing.TB, c *comm.Comm) error {
		return errOf2(ranktest.Owned(distributor.FromRecvs(ctx, c, unless(c, 0, huge), nil, nil))(t).Reverse().Expand(ctx, nil))
	},
	"ExpandView": func(ctx context.Context, t testing.TB, c *comm.Comm) error {
		p := ranktest.Owned(distributor.FromRecvs(ctx, c, unless(c, 0, huge), nil, nil))(t)
		return errOf2(distributor.ExpandView(ctx, p.Reverse(), buffers.View[int]{}))
	},
	"Restrict": func(ctx context.Context, t testing.TB, c *comm.Comm) error {
		return errOf(ranktest.Owned(ring(ctx, c, unless(c, 1, huge)))(t).RestrictSrc(ctx, nil))
	},
	"TimePencils": func(ctx context.Context, _ testing.TB, c *comm.Comm) error {
		return errOf2(transpose.TimePencils[float64](ctx, c, [3]int{3 << 10, 1 << 10, 1 << 10}))
	},
	"EdgesThatMeet": func(ctx context.Context, t testing.TB, c *comm.Comm) error {
		p, dst, src := pile(ctx, t, c, culprit)
		return errOf(distributor.Bind(ctx, p, dst, src, op.Sum))
	},
	"EdgesThatMeetUnbound": func(ctx context.Context, t testing.TB, c *comm.Comm) error {
		p, dst, src := pile(ctx, t, c, culprit)
		return c.Agree(ctx, distributor.Do(ctx, p, dst, src, op.Sum))
	},
	"ManyViews": func(_ context.Context, _ testing.TB, c *comm.Comm) error {
		var views []buffers.View[int]
		for {
			v, err := buffers.New[int](c.Stream(), 1<<24)
			views = append(views, v)
			if err != nil {
				runtime.KeepAlive(views)
				return err
			}
		}
	},
	"RestrictWhoseListsFit": func(ctx context.Context, t testing.TB, c *comm.Comm) error {
		return errOf(ranktest.Owned(ring(ctx, c, unless(c, 1, 1<<25)))(t).RestrictDst(ctx, nil))
	},
	"ThenThroughOneSlot": func(ctx context.Context, t testing.TB, c *comm.Comm) error {
		spread := ranktest.Owned(distributor.FromRecvs(ctx, c, 1, make([]int, 1<<15), make([]int, 1<<15)))(t)
		return errOf(spread.Reverse().Then(ctx, spread))
	},
	"OverlapOfColumns": func(_ context.Context, t testing.TB, c *comm.Comm) error {
		if c.Rank() > 0 {
			return device.ErrNoMemory
		}
		v := testkit.Must(buffers.New[byte](c.Stream(), 1<<27, 2))(t)
		return cmp.Or(buffers.Copy(c.Stream(), v.Index(1, 0), v.Index(1, 1)), device.ErrNoMemory) // it may succeed, too
	},
	"Relays": func(ctx context.Context, t testing.TB, c *comm.Comm) error {
		p, dst, src := pile(ctx, t, c, 2, distributor.WithTuning(distributor.AllToFew, distributor.Default))
		return errOf(distributor.Bind(ctx, p, dst, src, op.Sum))
	},
}

// pile returns a plan that sends the whole source to one rank a thousand times, and views for it.
func pile(ctx context.Context, t testing.TB, c *comm.Comm, to int, opts ...distributor.Option) (p *distributor.Plan, dst, src buffers.View[int]) {
	shape := []int{huge >> 10}
	whole := distributor.Box{Start: []int{0}, Extent: shape}
	pairs := slices.Repeat([]distributor.BoxPair{{Rank: to, Src: whole, Dst: whole}}, unless(c, 0, 1<<10))
	p = ranktest.Owned(distributor.FromBoxes(ctx, c, shape, shape, pairs, opts...))(t)
	return p, testkit.Must(buffers.New[int](c.Stream(), shape...))(t), testkit.Must(buffers.New[int](c.Stream(), shape...))(t)
}

// startThreads leaves the runtime n idle threads. One that it started after the heap had
// taken all of the address space would have no room for its stack, which ends the process.
func startThreads(n int) {
	var locked, ended sync.WaitGroup
	locked.Add(n)
	for range n {
		ended.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		})
	}
	ended.Wait()
}

// Where the Go heap cannot grow the process dies, so the test runs in a child.
func TestWhatCannotBeAllocatedIsRefused(t *testing.T) {
	if _, launched := mpi.Launcher(); launched {
		t.Skip("child processes are tested without a launcher")
	}
	if os.Getenv(capVariable) == "" {
		child := exec.CommandContext(t.Context(), testkit.Must(os.Executable())(t), "-test.v", "-test.run=^"+t.Name()+"$", "-test.timeout=1m")
		child.Env = append(os.Environ(), capVariable+"=1")
		out, err := child.CombinedOutput()
		require.NoError(t, err, "%.4000s", out)
		require.Equal(t, len(excesses)+2, strings.Count(string(out), "--- PASS"), "%s", out)
		return
	}

	startThreads(runtime.GOMAXPROCS(0) + 8)
	var pages uint64
	testkit.Must(fmt.Sscan(string(testkit.Must(os.ReadFile("/proc/self/statm"))(t)), &pages))(t)
	limit := pages*uint64(os.Getpagesize()) + headroom
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_AS, &syscall.Rlimit{Cur: limit, Max: limit}))
	run := func(name string, body func(context.Context, testing.TB, *comm.Comm)) {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
			defer cancel()
			require.NoError(t, comm.Run(ctx, comm.Options{Ranks: 3, Target: comm.TargetCPU, Route: comm.RouteAuto}, func(ctx context.Context, c *comm.Comm) error {
				body(ctx, t, c)
				ranktest.RequireInStep(ctx, t, c)
				return nil
			}))
		})
	}
	for name, excess := range excesses {
		run(name, func(ctx context.Context, t testing.TB, c *comm.Comm) {
			require.ErrorIs(t, excess(ctx, t, c), device.ErrNoMemory)
		})
	}
	run("APlanOfBoxesTakesNone", func(ctx context.Context, t testing.TB, c *comm.Comm) {
		l := layout.Layout{Shape: []int{3 << 20, 1 << 20}, Parts: []int{3, 1}}
		p := ranktest.Owned(halo.New(ctx, c, l, halo.Spec{Width: []int{1 << 19, 2}, Periodic: []bool{true, true}, Corners: true}))(t)
		hollow := testkit.Must(buffers.New[int](c.Stream(), append(p.DstShape(), 0)...))(t)
		require.NoError(t, ranktest.Owned(distributor.Bind(ctx, p.Reverse(), hollow, hollow, op.Sum))(t).Do(ctx))

		cube := layout.Layout{Shape: []int{3 << 10, 1 << 10, 1 << 10}, Parts: []int{3, 1, 1}}
		p = ranktest.Owned(transpose.New(ctx, c, cube, cube))(t)
		require.Equal(t, p.DstShape(), ranktest.Owned(p.Then(ctx, p))(t).DstShape())
	})
}
