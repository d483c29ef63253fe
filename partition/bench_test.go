package partition_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/test/testenv"
	"github.com/ferrycomm/ferry/partition"
)

func random[T any](n, rank int, draw func(*rand.Rand) T) []T {
	r, values := rand.New(rand.NewPCG(1, uint64(rank))), make([]T, n)
	for i := range values {
		values[i] = draw(r)
	}
	return values
}

// onGPU times rounds on goroutine ranks that share n values, after one to warm up. Each is finished before the next.
func onGPU[T any](b *testing.B, ranks, n int, draw func(*rand.Rand) T, round func(context.Context, *comm.Comm, buffers.View[T]) error) {
	if device.Count() == 0 {
		testenv.Missing(b, "gpu", "there is none")
	}
	require.NoError(b, comm.Run(context.Background(), comm.Options{Ranks: ranks, Target: comm.TargetCUDA}, func(ctx context.Context, c *comm.Comm) error {
		values, err := buffers.Upload(c.Stream(), random(n/ranks, c.Rank(), draw))
		for i := -1; i < b.N && err == nil; i++ {
			err = errors.Join(round(ctx, c, values), c.Stream().Sync(ctx), c.Barrier(ctx))
			if c.Rank() == 0 && i < 0 {
				b.ResetTimer()
			}
		}
		if c.Rank() == 0 {
			b.StopTimer()
		}
		return errors.Join(err, values.Free())
	}))
}

// BenchmarkSortPairs sorts without a pool, so it also times allocating and freeing.
func BenchmarkSortPairs(b *testing.B) {
	for _, ranks := range []int{1, 4} {
		b.Run(fmt.Sprint("ranks=", ranks), func(b *testing.B) {
			onGPU(b, ranks, 1<<26, (*rand.Rand).Uint64, func(ctx context.Context, c *comm.Comm, keys buffers.View[uint64]) error {
				p, err := partition.ByKey(ctx, c, keys)
				if err != nil {
					return err
				}
				values, err := distributor.Apply(ctx, p, keys)
				return errors.Join(err, c.Stream().Sync(ctx), values.Free(), p.Close())
			})
		})
	}
}

func BenchmarkSortKeys(b *testing.B) {
	for _, ranks := range []int{1, 4} {
		b.Run(fmt.Sprint("ranks=", ranks), func(b *testing.B) {
			onGPU(b, ranks, 1<<26, (*rand.Rand).Uint64, func(ctx context.Context, c *comm.Comm, keys buffers.View[uint64]) error {
				sorted, err := partition.Sort(ctx, c, keys)
				return errors.Join(err, sorted.Free())
			})
		})
	}
}

// BenchmarkPlanFromDestinations builds a plan from 2^24 random destinations on the GPU, some of them negative.
func BenchmarkPlanFromDestinations(b *testing.B) {
	for _, ranks := range []int{1, 4} {
		b.Run(fmt.Sprint("ranks=", ranks), func(b *testing.B) {
			draw := func(r *rand.Rand) int32 { return int32(r.IntN(ranks+1)) - 1 }
			onGPU(b, ranks, 1<<24, draw, func(ctx context.Context, c *comm.Comm, dest buffers.View[int32]) error {
				p, err := distributor.FromSendsView(ctx, c, dest)
				return errors.Join(err, p.Close())
			})
		})
	}
}

// BenchmarkHostSort reports how many times as fast as slices.Sort one rank is. Run it with -cpu 1.
func BenchmarkHostSort(b *testing.B) {
	b.Run("uint64", func(b *testing.B) { hostSort(b, random(1<<24, 0, (*rand.Rand).Uint64)) })
	b.Run("float64", func(b *testing.B) { hostSort(b, random(1<<24, 0, (*rand.Rand).NormFloat64)) })
}

func hostSort[K partition.Key](b *testing.B, keys []K) {
	want, start := slices.Clone(keys), time.Now()
	slices.Sort(want)
	standard := time.Since(start)
	require.NoError(b, comm.Run(context.Background(), comm.Options{Ranks: 1, Target: comm.TargetCPU}, func(ctx context.Context, c *comm.Comm) error {
		view, err := buffers.Of(keys)
		sorted := view
		for b.Loop() && err == nil {
			sorted, err = partition.Sort(ctx, c, view)
		}
		if got, _ := sorted.Data(); err == nil && !slices.Equal(want, got) {
			return errors.New("the keys are not sorted")
		}
		return err
	}))
	b.ReportMetric(standard.Seconds()*float64(b.N)/b.Elapsed().Seconds(), "x-slices.Sort")
}
