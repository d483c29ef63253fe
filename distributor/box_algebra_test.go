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
