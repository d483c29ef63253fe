package transpose_test

import (
	"context"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/comm/commtest"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/test/ranktest"
	"github.com/ferrycomm/ferry/internal/test/testkit"
	"github.com/ferrycomm/ferry/layout"
	"github.com/ferrycomm/ferry/op"
	"github.com/ferrycomm/ferry/transpose"
)

func TestBothViewsInOneAllocation(t *testing.T) {
	from := layout.Layout{Shape: []int{6, 5, 4}, Parts: []int{3, 1, 1}, Order: []int{0, 1, 2}}
	to := layout.Layout{Shape: []int{6, 5, 4}, Parts: []int{1, 3, 1}, Order: []int{1, 2, 0}}
	commtest.Run(t, 3, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		before, after := numbers(from, c.Rank()), numbers(to, c.Rank())
		data := make([]int, max(len(before), len(after)))
		copy(data, before)
		p, all := ranktest.Owned(transpose.New(ctx, c, to, from))(t), ranktest.Dense(t, c, data)
		dst := testkit.Must(all.Slice(0, 0, len(after)).Reshape(p.DstShape()...))(t)
		src := testkit.Must(all.Slice(0, 0, len(before)).Reshape(p.SrcShape()...))(t)
		require.NoError(t, distributor.Do(ctx, p, dst, src, op.Replace))
		require.Equal(t, after, all.Values()[:len(after)])
		require.NoError(t, ranktest.Owned(distributor.Bind(ctx, p.Reverse(), src, dst, op.Replace))(t).Do(ctx))
		require.Equal(t, before, all.Values()[:len(before)])
	})
}

func TestInPlaceTakesOneMoreBlock(t *testing.T) {
	const n, ranks = 1040, 2 // a block is just over a size of the pool's
	from := layout.Layout{Shape: []int{n, n}, Parts: []int{ranks, 1}}
	to := layout.Layout{Shape: []int{n, n}, Parts: []int{1, ranks}, Order: []int{1, 0}}
	ranktest.On(t, ranks, func(s commtest.Setup) bool { return ranktest.Once(s) && !s.MPI }, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		p, block := ranktest.Owned(transpose.New(ctx, c, to, from))(t), ranktest.Dense(t, c, numbers(from, c.Rank()), n/ranks, n)
		var before, after runtime.MemStats
		require.NoError(t, c.Barrier(ctx))
		runtime.ReadMemStats(&before)
		require.NoError(t, c.Barrier(ctx))
		for _, direction := range []*distributor.Plan{p, p.Reverse(), p} {
			require.NoError(t, distributor.Do(ctx, direction, block.View, block.View, op.Replace))
		}
		runtime.ReadMemStats(&after)
		require.NoError(t, c.Barrier(ctx))
		require.InEpsilon(t, 8*n*n, after.TotalAlloc-before.TotalAlloc, 0.05)
		require.Equal(t, numbers(to, c.Rank()), block.Values())
	})
}
