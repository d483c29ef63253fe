package patch_test

import (
	"context"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/gpu/sim"
	"github.com/ferrycomm/ferry/internal/launch"
	"github.com/ferrycomm/ferry/internal/test/gridtest"
	"github.com/ferrycomm/ferry/internal/test/ranktest"
	"github.com/ferrycomm/ferry/internal/test/testkit"
	"github.com/ferrycomm/ferry/internal/transport"
	"github.com/ferrycomm/ferry/op"
	"github.com/ferrycomm/ferry/patch"
)

// allocated returns the bytes of heap that f takes.
func allocated(f func()) float64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return float64(after.TotalAlloc - before.TotalAlloc)
}

func TestSetUpFollowsTheBlocksAndNotTheirCells(t *testing.T) {
	require.NoError(t, ranktest.Simulate(t, launch.Config{Ranks: 1}, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		for _, build := range []func(patch.Set) (*distributor.Plan, error){
			func(s patch.Set) (*distributor.Plan, error) { return patch.Fill(ctx, c, s) },
			func(s patch.Set) (*distributor.Plan, error) { return patch.Copy(ctx, c, s, s) },
			func(s patch.Set) (*distributor.Plan, error) {
				for _, b := range s.Blocks {
					for axis := range b.Extent {
						b.Extent[axis]++
					}
				}
				return patch.Shared(ctx, c, s)
			},
		} {
			cost := func(along, side int) float64 {
				s := gridtest.Cubes(along, side, 2, 1)
				return allocated(func() { ranktest.Owned(build(s))(t) })
			}
			small := cost(6, 4)
			require.Less(t, cost(6, 1<<16), 1.2*small)
			require.Less(t, cost(13, 4), 15*small)
		}
	}))
}

func TestBindingListsNoCells(t *testing.T) {
	require.NoError(t, ranktest.Simulate(t, launch.Config{Ranks: 1}, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		s := gridtest.Cubes(2, 60, 4, 1)
		p := ranktest.Owned(patch.Fill(ctx, c, s))(t)
		u, ghosts := testkit.Must(buffers.Of(make([]uint8, s.Len(0))))(t), float64(p.Recvs()[0].Count)
		require.Less(t, allocated(func() { ranktest.Owned(distributor.Bind(ctx, p, u, u, op.Replace))(t) }), ghosts/8)
		// The reverse has a buffer of one byte for each ghost.
		require.Less(t, allocated(func() { ranktest.Owned(distributor.Bind(ctx, p.Reverse(), u, u, op.Sum))(t) }), 2*ghosts)
	}))
}

// The blocks are small, for the simulator's sake. The launch of one rank is long enough to take its segments in slices.
func TestAFillOfManyBlocksIsOneLaunchARank(t *testing.T) {
	for _, size := range []struct{ ranks, along int }{{1, 16}, {3, 5}} {
		ranks := size.ranks
		if ranks == 1 && testing.Short() {
			continue
		}
		machine, config := ranktest.Cluster(t, make([]transport.Place, ranks)...)
		require.NoError(t, ranktest.Simulate(t, config, func(ctx context.Context, t testing.TB, c *comm.Comm) {
			s := gridtest.Cubes(size.along, 4, 1, ranks)
			before, after := numbered(s, c.Rank())
			p, u := ranktest.Owned(patch.Fill(ctx, c, s))(t), ranktest.Dense(t, c, before)
			e := ranktest.Owned(distributor.Bind(ctx, p, u.View, u.View, op.Replace))(t)
			counts := func() sim.Counts {
				require.NoError(t, c.Stream().Sync(ctx))
				require.NoError(t, c.Barrier(ctx))
				defer func() { require.NoError(t, c.Barrier(ctx)) }()
				return machine.Counts()
			}
			first := counts()
			// Receives are posted last, so that no peer is late enough to get a launch of its own.
			require.NoError(t, e.PostSends())
			for range 2 {
				require.NoError(t, c.Barrier(ctx))
			}
			require.NoError(t, e.PostRecvs())
			require.NoError(t, e.Wait(ctx))
			require.Equal(t, ranks, counts().Launches-first.Launches)
			require.True(t, slices.Equal(after, u.Values()))

			v := ranktest.Dense(t, c, before)
			gridtest.Trial{T: t, Comm: c}.Run(ctx, p, gridtest.AsTask, distributor.Pair(v.View, v.View, op.Replace))
			require.True(t, slices.Equal(after, v.Values()))
		}))
	}
}

// numbered returns a rank's view of cubes in which each cell has the number of its point, before and after a Fill.
func numbered(s patch.Set, rank int) (before, after []int32) {
	n, ghosts := s.Shape[0], s.Ghosts[0]
	for i, b := range s.Blocks {
		side := b.Extent[0] + 2*ghosts
		for cell := 0; s.Ranks[i] == rank && cell < side*side*side; cell++ {
			number, held := 0, int32(1)
			for axis, x := range [...]int{cell / side / side, cell / side % side, cell % side} {
				number = number*n + (b.Start[axis]+x-ghosts+n)%n
				if x < ghosts || x >= side-ghosts {
					held = 0
				}
			}
			before, after = append(before, held*int32(number+1)), append(after, int32(number+1))
		}
	}
	return before, after
}
