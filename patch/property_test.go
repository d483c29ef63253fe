package patch_test

import (
	"context"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/test/gridtest"
	"github.com/ferrycomm/ferry/internal/test/plantest"
	"github.com/ferrycomm/ferry/internal/test/ranktest"
	"github.com/ferrycomm/ferry/internal/test/testkit"
	"github.com/ferrycomm/ferry/layout"
	"github.com/ferrycomm/ferry/op"
	"github.com/ferrycomm/ferry/patch"
)

func maker(ctx context.Context, k gridtest.Trial) plantest.Maker {
	return plantest.Maker{Ctx: ctx, T: k.T, Comm: k.Comm, Rand: k.Shared, Options: []distributor.Option{k.SendType()}}
}

// verify runs a plan and its reverse on random fields, and holds each against the model.
func verify(ctx context.Context, k gridtest.Trial, m plantest.Model, p *distributor.Plan) {
	for range 2 {
		require.Equal(k.T, m.Src[k.Comm.Rank()], p.SrcShape(), m.About)
		require.Equal(k.T, m.Dst[k.Comm.Rank()], p.DstShape(), m.About)
		fields, check := maker(ctx, k).Fields(k.Own, m, m.About, []device.Space{device.CUDA})
		k.Run(ctx, p, k.Shared.IntN(3), fields...)
		check(1)
		m, p = m.Reverse(), p.Reverse()
	}
}

// verifyInPlace runs a plan with one view as source and destination. The sums of its floats depend on their order.
func verifyInPlace(ctx context.Context, k gridtest.Trial, m plantest.Model, p *distributor.Plan, o op.Op, manner int) {
	me, values := k.Comm.Rank(), 1+k.Shared.IntN(2)
	all := make([][]float64, k.Comm.Size())
	for rank := range all {
		for range m.Src[rank][0] * values {
			all[rank] = append(all[rank], k.Shared.NormFloat64())
		}
	}
	a := gridtest.PlaceOnDevice(k, all[me], []int{m.Src[me][0], values})
	k.Run(ctx, p, manner, distributor.Pair(a.View, a.View, o))
	testkit.RequireSameBits(k.T, plantest.Run(m, me, all[me], all, values, o), a.Values(), "%v in %s", o, m.About)
}

func randomSet(k gridtest.Trial, shape []int) patch.Set {
	if shape == nil {
		axes := []int{1, 2, 2, 3, 3, 4}[k.Shared.IntN(6)]
		shape = gridtest.RandomShape(k.Shared, axes, 2+k.Shared.IntN(60))
	}
	return gridtest.RandomSet(k.Shared, shape, k.Shared.IntN(26/max(2, len(shape))), k.Comm.Size())
}

func TestEveryGhostTakesItsOwnersValue(t *testing.T) {
	gridtest.OnEachSize(t, 1, func(ctx context.Context, k gridtest.Trial) {
		m, p := maker(ctx, k).Fill(randomSet(k, nil))
		verifyInPlace(ctx, k, m, p, op.Replace, k.Shared.IntN(3))
		verifyInPlace(ctx, k, m.Reverse(), p.Reverse(), op.Sum, k.Shared.IntN(3))
	})
}

func TestEveryCellOfACopyTakesItsOwnersValue(t *testing.T) {
	gridtest.OnEachSize(t, 1, func(ctx context.Context, k gridtest.Trial) {
		from := randomSet(k, nil)
		m, p := maker(ctx, k).Copy(randomSet(k, from.Shape), from)
		verify(ctx, k, m, p)
	})
}

func TestCellsOfOnePointAllGetTheirCombination(t *testing.T) {
	gridtest.OnEachSize(t, 1, func(ctx context.Context, k gridtest.Trial) {
		m, p := maker(ctx, k).SharedPoints(randomSet(k, nil))
		if k.Shared.IntN(2) == 0 {
			verify(ctx, k, m, p)
		} else {
			verifyInPlace(ctx, k, m, p, []op.Op{op.Sum, op.Sum, op.Replace}[k.Shared.IntN(3)], k.Shared.IntN(3))
		}
	})
}

func TestAShiftWorksInPlace(t *testing.T) {
	ranktest.On(t, 2, ranktest.Plain, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		k := gridtest.Trial{T: t, Comm: c, Shared: rand.New(rand.NewPCG(1, 1)), Own: testkit.Seeded(t)}
		to, from := gridtest.Cubes(2, 3, 1, 2), gridtest.Cubes(2, 3, 1, 2)
		for _, b := range to.Blocks {
			b.Start[1] += 2
		}
		m, p := maker(ctx, k).Copy(to, from)
		for manner := range 3 {
			verifyInPlace(ctx, k, m, p, op.Replace, manner)
		}
	})
}

// Many small blocks come first, and then one that holds all points.
func TestBlocksOfVeryDifferentSizes(t *testing.T) {
	ranktest.On(t, 3, ranktest.Plain, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		r := rand.New(rand.NewPCG(2, 2))
		k := gridtest.Trial{T: t, Comm: c, Shared: r, Own: testkit.Seeded(t)}
		s := patch.Set{Shape: []int{40, 50}, Periodic: []bool{true, true}, Ghosts: []int{1, 2}}
		for range 150 {
			s.Blocks = append(s.Blocks, layout.Block{Start: []int{r.IntN(40), r.IntN(50)}, Extent: []int{1 + r.IntN(3), 1 + r.IntN(3)}})
			s.Ranks = append(s.Ranks, r.IntN(3))
		}
		s.Blocks, s.Ranks = append(s.Blocks, layout.Block{Start: []int{-7, 0}, Extent: []int{41, 51}}), append(s.Ranks, 1)
		m, p := maker(ctx, k).Fill(s)
		verifyInPlace(ctx, k, m, p, op.Replace, gridtest.Bound)
		verifyInPlace(ctx, k, m.Reverse(), p.Reverse(), op.Sum, gridtest.Unbound)
		m, p = maker(ctx, k).SharedPoints(s)
		verifyInPlace(ctx, k, m, p, op.Sum, gridtest.AsTask)
	})
}
