package partition_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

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
	"github.com/ferrycomm/ferry/internal/route"
	"github.com/ferrycomm/ferry/internal/test/ranktest"
	"github.com/ferrycomm/ferry/internal/test/testkit"
	"github.com/ferrycomm/ferry/internal/transport"
	"github.com/ferrycomm/ferry/op"
	"github.com/ferrycomm/ferry/partition"
)

// pairBytes is the size of a key and its index.
const pairBytes = 16

// growth returns by how much a gauge that all ranks share rises while they run f.
func growth(ctx context.Context, t testing.TB, c *comm.Comm, gauge func() int, f func()) int {
	read := func() int {
		require.NoError(t, errors.Join(c.Stream().Sync(ctx), c.Barrier(ctx)))
		defer func() { require.NoError(t, c.Barrier(ctx)) }()
		return gauge()
	}
	before := read()
	f()
	return read() - before
}

// deviceBytes gauges the memory in use on the GPU. A rank's pool frees nothing
// before a plan is closed, so after a constructor that is the peak.
func deviceBytes(t testing.TB, c *comm.Comm) func() int {
	return func() int {
		free, total, err := (*gpu.Stream)(c.Stream()).Context().MemoryInfo()
		require.NoError(t, err)
		return total - free
	}
}

// allocatedBytes gauges all that Go has ever allocated.
func allocatedBytes() int {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.TotalAlloc)
}

func TestMemoryFollowsTheShare(t *testing.T) {
	const ranks, share = 4, 1<<16 + 1 // just too many for a size of the pool's
	if testing.Short() {
		t.Skip("sorts a quarter of a million keys on the simulated GPU")
	}
	inOneProcess := func(s commtest.Setup) bool { return ranktest.Plain(s) && !s.MPI && s.Simulated }
	ranktest.On(t, ranks, inOneProcess, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		skewed := func(r *rand.Rand) uint64 { return r.Uint64N(1<<16) >> r.IntN(40) }
		keys := ranktest.Dense(t, c, random(share+[]int{-9, -9, -9, 27}[c.Rank()], c.Rank(), skewed)).View
		var p *distributor.Plan
		plan := func(keys buffers.View[uint64]) { p = testkit.Must(partition.ByKey(ctx, c, keys))(t) }
		plan(keys.Slice(0, 0, 100))
		require.NoError(t, p.Close())

		peak := growth(ctx, t, c, deviceBytes(t, c), func() { plan(keys) })
		require.Equal(t, []int{share}, p.DstShape())
		require.NoError(t, p.Close())
		require.LessOrEqual(t, peak, 4*ranks*share*pairBytes)

		// With the pool filled, only what crosses to the host is allocated.
		sorted := ranktest.Dense(t, c, make([]uint64, share)).View
		require.Less(t, growth(ctx, t, c, allocatedBytes, func() {
			plan(keys)
			require.NoError(t, distributor.Do(ctx, p, sorted, keys, op.Replace))
			require.NoError(t, distributor.Do(ctx, p.Reverse(), keys, sorted, op.Replace))
		}), ranks*share*8)
		require.NoError(t, p.Close())
	})
}

func TestByKeyWorksInTheCallersPool(t *testing.T) {
	const n = 20000
	inOneProcess := func(s commtest.Setup) bool { return ranktest.Plain(s) && !s.MPI && s.Simulated }
	ranktest.On(t, 1, inOneProcess, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		drawn := random(n, 0, (*rand.Rand).Uint64)
		keys, sorted := ranktest.Dense(t, c, drawn).View, ranktest.Dense(t, c, make([]uint64, n)).View
		pool := testkit.Must(buffers.NewPool(c.Stream()))(t)
		sort := func() {
			p := testkit.Must(partition.ByKey(ctx, c, keys, distributor.WithPool(pool)))(t)
			require.NoError(t, errors.Join(distributor.Do(ctx, p, sorted, keys, op.Replace), c.Stream().Sync(ctx), p.Close()))
			require.Equal(t, slices.Sorted(slices.Values(drawn)), testkit.Must(buffers.Download(ctx, c.Stream(), sorted))(t))
		}
		sort()
		require.Zero(t, growth(ctx, t, c, deviceBytes(t, c), sort))
		require.LessOrEqual(t, growth(ctx, t, c, deviceBytes(t, c), func() { require.NoError(t, pool.Close()) }), -2*n*pairBytes)

		_, err := partition.ByKey(ctx, c, keys, distributor.WithPool(pool))
		require.ErrorContains(t, err, "pool")
		require.ErrorIs(t, err, comm.ErrClosed)
	})
}

// BenchmarkPeakMemory reports the GPU memory that ByKey takes, over that of the keys and their indices.
func BenchmarkPeakMemory(b *testing.B) {
	const n = 1 << 26
	for _, ranks := range []int{1, 4} {
		b.Run(fmt.Sprint("ranks=", ranks), func(b *testing.B) {
			peak := 0
			onGPU(b, ranks, n, (*rand.Rand).Uint64, func(ctx context.Context, c *comm.Comm, keys buffers.View[uint64]) (err error) {
				var p *distributor.Plan
				if grown := growth(ctx, b, c, deviceBytes(b, c), func() { p, err = partition.ByKey(ctx, c, keys) }); c.Rank() == 0 {
					peak = max(peak, grown)
				}
				return errors.Join(err, p.Close())
			})
			b.ReportMetric(float64(peak)/(n*pairBytes), "x-share")
		})
	}
}

// Each of rank 1's allocations in turn is the first to fail.
func TestRunningOutOfDeviceMemoryFailsOnEveryRank(t *testing.T) {
	ranktest.SkipUnderLauncher(t)
	for name, call := range map[string]func(context.Context, *comm.Comm, buffers.View[int64]) error{
		"Sort": func(ctx context.Context, c *comm.Comm, v buffers.View[int64]) error {
			sorted, err := partition.Sort(ctx, c, v)
			return errors.Join(err, sorted.Free())
		},
		"ByKeyIndex": func(ctx context.Context, c *comm.Comm, v buffers.View[int64]) error {
			p, index, err := partition.ByKeyIndex(ctx, c, v)
			return errors.Join(err, index.Free(), p.Close())
		},
		"ByIndex": func(ctx context.Context, c *comm.Comm, v buffers.View[int64]) error {
			p, err := partition.ByIndex(ctx, c, 100, v)
			return errors.Join(err, p.Close())
		},
		"ByWeight": func(ctx context.Context, c *comm.Comm, v buffers.View[int64]) error {
			p, err := partition.ByWeight(ctx, c, v)
			return errors.Join(err, p.Close())
		},
	} {
		granted := 0
		for ; ; granted++ {
			machine, left, errs := sim.New(1, uint64(granted)), granted, make([]error, 3)
			drivers := []driver.Driver{machine.Process(0), machine.Process(1), machine.Process(2)}
			config := launch.Config{
				Ranks: 3, Target: launch.CUDA, Route: route.Staged,
				Place:  func(rank int, _ transport.Place) transport.Place { return transport.Place{Process: int32(rank)} },
				Driver: func(process int) driver.Driver { return drivers[process] },
			}
			err := launch.Run(t.Context(), config, func(ctx context.Context, g *group.Comm) error {
				c := (*comm.Comm)(g)
				v, err := buffers.Upload(c.Stream(), random(100, c.Rank(), func(r *rand.Rand) int64 { return r.Int64N(300) }))
				if c.Rank() == 1 {
					machine.Inject(func(process int, call string) error {
						if process == 1 && call == "Alloc" {
							left--
							if left < 0 {
								return device.ErrNoMemory
							}
						}
						return nil
					})
				}
				errs[c.Rank()] = call(ctx, c, v)
				return errors.Join(err, v.Free())
			})
			require.NoError(t, machine.Fault())
			require.Zero(t, machine.Counts().Allocations, "%s after %d", name, granted)
			if left >= 0 {
				require.NoError(t, errors.Join(err, errors.Join(errs...)), name)
				break
			}
			for _, err := range errs {
				require.ErrorContains(t, err, "out of memory", "%s after %d", name, granted)
			}
		}
		require.Greater(t, granted, 2, name)
	}
}
