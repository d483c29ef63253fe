package distributor_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/halo"
	"github.com/ferrycomm/ferry/internal/test/plantest"
	"github.com/ferrycomm/ferry/internal/test/ranktest"
	"github.com/ferrycomm/ferry/internal/test/testkit"
	"github.com/ferrycomm/ferry/layout"
	"github.com/ferrycomm/ferry/op"
	"github.com/ferrycomm/ferry/pack"
	"github.com/ferrycomm/ferry/patch"
	"github.com/ferrycomm/ferry/transpose"
)

func TestPlansDerivedFromGridsMatchTheOracle(t *testing.T) {
	ranktest.On(t, 4, ranktest.Plain, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		for seed := *firstSeed; seed < *firstSeed+2**seeds; seed++ {
			k := plantest.Maker{Ctx: ctx, T: t, Comm: c, Rand: rand.New(rand.NewPCG(seed, 9))}
			local := rand.New(rand.NewPCG(seed, uint64(c.Rank())))
			m, p := []func() (plantest.Model, *distributor.Plan){k.Grid, k.Grid, k.Patches}[seed%3]()
			for range 2 {
				if k.Rand.IntN(2) == 0 {
					m, p = k.Restricted(m, p)
				} else {
					m, p = k.Composed(m, p)
				}
				exercise(k, local, m, p, fmt.Sprint("seed ", seed))
				m, p = m.Reverse(), p.Reverse()
			}
		}
	})
}

func TestDerivingFromBoxesCostsNoMoreForHugeArrays(t *testing.T) {
	ranktest.On(t, 4, ranktest.Once, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		const n = 1 << 13
		own := func(p *distributor.Plan, err error) *distributor.Plan { return ranktest.Owned(p, err)(t) }
		edges := func(p *distributor.Plan) (count int) {
			for _, peer := range p.Recvs() {
				count += peer.Count
			}
			return count
		}
		pencils := testkit.Must(transpose.Pencils([3]int{n, n, n}, 2, 2))(t)
		first, next := own(transpose.New(ctx, c, pencils[1], pencils[0])), own(transpose.New(ctx, c, pencils[2], pencils[1]))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)

		require.Equal(t, n*n*n/4, edges(own(first.Then(ctx, next))))
		one := own(first.RestrictDst(ctx, []int{n + 5}))
		require.Equal(t, 1, edges(one))
		plane := distributor.Box{Start: []int{3, 0, 0}, Extent: append([]int{1}, first.DstShape()[1:]...)}
		require.Equal(t, plantest.Product(plane.Extent), edges(own(first.RestrictDstBoxes(ctx, plane, plane))))

		var scattered []int
		for i := range 300 {
			scattered = append(scattered, 7*i)
		}
		listed := own(first.RestrictDst(ctx, scattered))
		require.Equal(t, pack.General, listed.Recvs()[0].Pattern)
		require.Equal(t, edges(listed.Reverse()), edges(own(listed.Then(ctx, first.Reverse()))))
		require.Equal(t, edges(listed.Reverse()), edges(own(first.Then(ctx, listed.Reverse()))))

		runtime.ReadMemStats(&after)
		require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(16<<20))
	})
}

func TestAFaceOfAHaloStaysOneBox(t *testing.T) {
	ranktest.On(t, 2, ranktest.Once, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		const n = 40
		l := layout.Layout{Shape: []int{n, n, 2 * n}, Parts: []int{1, 1, 2}}
		whole := ranktest.Owned(halo.New(ctx, c, l, halo.Spec{Width: []int{1, 1, 1}, Periodic: []bool{true, true, true}}))(t)
		var slots []int
		for row := range (n + 2) * (n + 2) {
			slots = append(slots, row*(n+2))
		}
		face := distributor.Box{Start: []int{0, 0, 0}, Extent: []int{n + 2, n + 2, 1}}
		for _, p := range []*distributor.Plan{
			ranktest.Owned(whole.RestrictDst(ctx, slots))(t), ranktest.Owned(whole.RestrictDstBoxes(ctx, face))(t),
		} {
			require.Equal(t, []distributor.Peer{{Rank: next(c), Count: n * n, Pattern: pack.Strided}}, p.Recvs())
			require.Equal(t, p.Recvs(), p.Sends())
		}
		face.Start[0] = c.Rank()
		_, err := whole.RestrictSrcBoxes(ctx, face)
		ranktest.RequireBlames(t, err, comm.ErrInvalid, 1, "box 0 is {Start:[1 0 0] Extent:[42 42 1]}, which is not within the shape [42 42 42]")
	})
}

func TestRestrictingPatchesListsOnlyWhatItKeeps(t *testing.T) {
	ranktest.On(t, 2, ranktest.Once, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		const n = 1 << 14
		set := patch.Set{
			Shape: []int{2 * n, n, n}, Ranks: []int{0, 1}, Ghosts: []int{1, 0, 0},
			Blocks: []layout.Block{{Start: []int{0, 0, 0}, Extent: []int{n, n, n}}, {Start: []int{n, 0, 0}, Extent: []int{n, n, n}}},
		}
		fill := ranktest.Owned(patch.Fill(ctx, c, set))(t)
		ghost, cell := (n+1)*n*n+5, n*n+5
		if c.Rank() == 1 {
			ghost, cell = 5, n*n*n+5
		}
		one := ranktest.Owned(fill.RestrictDst(ctx, []int{ghost, 2 * n * n}))(t)
		require.Equal(t, []distributor.Edge{{Dst: ghost, Rank: next(c), Src: cell}}, testkit.Must(one.Edges(ctx))(t))
		require.Equal(t, 1, ranktest.Owned(one.Then(ctx, fill.Reverse()))(t).Recvs()[0].Count)
	})
}

func TestPlansDerivedFromPatchesStayBoxes(t *testing.T) {
	ranktest.On(t, 2, ranktest.Once, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		const n = 1 << 14
		own := func(p *distributor.Plan, err error) *distributor.Plan { return ranktest.Owned(p, err)(t) }
		set := func(shift int) patch.Set {
			return patch.Set{
				Shape: []int{2 * n, n, n}, Periodic: []bool{true, false, false}, Ranks: []int{0, 1}, Ghosts: []int{1, 0, 0},
				Blocks: []layout.Block{{Start: []int{shift, 0, 0}, Extent: []int{n, n, n}}, {Start: []int{n + shift, 0, 0}, Extent: []int{n, n, n}}},
			}
		}
		fill, there, on := own(patch.Fill(ctx, c, set(5))), own(patch.Copy(ctx, c, set(5), set(0))), own(patch.Copy(ctx, c, set(n), set(5)))
		for _, w := range []struct {
			plan        *distributor.Plan
			from, edges int
		}{
			{own(there.Then(ctx, on)), next(c), n * n * n},
			{own(fill.Then(ctx, fill.Reverse())), c.Rank(), 2 * n * n},
			{own(fill.RestrictDstBoxes(ctx, distributor.Box{Start: []int{3}, Extent: []int{n * n * n}})), next(c), n*n - 3},
		} {
			require.Equal(t, []distributor.Peer{{Rank: w.from, Count: w.edges, Pattern: pack.Strided}}, w.plan.Recvs())
		}
	})
}

func TestEdgesOfJoinedPatchesCombineInOrderAtBothEnds(t *testing.T) {
	ranktest.On(t, 2, ranktest.Plain, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		k := plantest.Maker{Ctx: ctx, T: t, Comm: c, Rand: rand.New(rand.NewPCG(1, 2))}
		m, fill := k.Fill(patch.Set{
			Shape: []int{4, 3}, Periodic: []bool{true, true}, Ranks: []int{0, 1}, Ghosts: []int{3, 2},
			Blocks: []layout.Block{{Start: []int{0, 0}, Extent: []int{2, 3}}, {Start: []int{2, 0}, Extent: []int{2, 3}}},
		})
		m, p := m.Reverse().Then(m), ranktest.Owned(fill.Reverse().Then(ctx, fill))(t)
		require.Equal(t, pack.Strided, p.Recvs()[0].Pattern)
		src := [][]float64{testkit.Random[float64](k.Rand, m.Src[0][0]), testkit.Random[float64](k.Rand, m.Src[1][0])}
		for _, direction := range []*distributor.Plan{p, p.Reverse()} { // which have the same edges
			u := ranktest.Dense(t, c, src[c.Rank()])
			require.NoError(t, distributor.Do(ctx, direction, u.View, u.View, op.Sum))
			testkit.RequireSameBits(t, plantest.Run(m, c.Rank(), src[c.Rank()], src, 1, op.Sum), u.Values())
		}
	})
}

func TestThenJoinsPatchesThatCutTheMiddleInOtherWays(t *testing.T) {
	ranktest.On(t, 1, ranktest.Once, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		shift := func(rows, columns int) *distributor.Plan {
			from := patch.Set{Shape: []int{rows, columns}, Periodic: []bool{true, true}, Ranks: []int{0}}
			to := from
			from.Blocks, to.Blocks = []layout.Block{{Start: []int{0, 0}, Extent: from.Shape}}, []layout.Block{{Start: []int{1, 0}, Extent: from.Shape}}
			return ranktest.Owned(patch.Copy(ctx, c, to, from))(t)
		}
		both := ranktest.Owned(shift(2, 3).Then(ctx, shift(3, 2)))(t)
		got := testkit.Must(distributor.Apply(ctx, both, ranktest.Dense(t, c, []int{0, 1, 2, 3, 4, 5}).View))(t)
		require.Equal(t, []int{5, 0, 1, 2, 3, 4}, testkit.Must(got.Data())(t))
	})
}
