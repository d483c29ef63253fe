package distributor_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/comm/commtest"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/test/plantest"
	"github.com/ferrycomm/ferry/internal/test/ranktest"
	"github.com/ferrycomm/ferry/internal/test/testkit"
	"github.com/ferrycomm/ferry/op"
)

var exampleIDs = [][]int64{{7, 3, 7}, {3, 9, -1}, {7}}

func TestFromKeysMergesEqualKeys(t *testing.T) {
	commtest.Run(t, 3, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		me := c.Rank()
		p, keys, err := distributor.FromKeys(ctx, c, byRank{{0, 0, 1}, {0, 1}}[me], [][]int64{{5, 2, 5}, {5, 8}, {}}[me])
		ranktest.Owned(p, err)(t)
		require.Equal(t, [][]int64{{2, 5}, {5, 8}, {}}[me], keys)
		requireMoves(ctx, t, p, byRank{{0, 0}, {0, 0}}, byRank{{1, 2, 3}, {4, 5}}, op.Sum, byRank{{2, 5}, {3, 5}})

		_, _, err = distributor.FromKeys(ctx, c, []int{0}, pick(c, []int64{1}, nil))
		ranktest.RequireBlames(t, err, comm.ErrInvalid, culprit, "there are 1 destinations, but 0 keys")
		_, _, err = distributor.FromKeys(ctx, c, []int{pick(c, 0, 3)}, []int64{1})
		ranktest.RequireBlames(t, err, comm.ErrInvalid, culprit, "dest[0] is 3")
	})
}

func TestNumberCountsTheOwners(t *testing.T) {
	commtest.Run(t, 3, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		require.Equal(t, distributor.Numbering{
			Owned:  [][]bool{{true, true, false}, {false, true, false}, {false}}[c.Rank()],
			Global: [][]int64{{0, 1, 0}, {1, 2, -1}, {0}}[c.Rank()],
			Total:  3,
		}, testkit.Must(distributor.Number(ctx, c, exampleIDs[c.Rank()]))(t))
	})
}

func TestNumberMatchesTheOracle(t *testing.T) {
	for _, ranks := range []int{1, 4, 7} {
		ranktest.On(t, ranks, ranktest.Once, func(ctx context.Context, t testing.TB, c *comm.Comm) {
			k := plantest.Maker{Comm: c, Rand: rand.New(rand.NewPCG(3, 4))}
			for range 20 {
				ids, numbers := k.IDs(), map[int64]int64{}
				want := distributor.Numbering{Owned: []bool{}, Global: []int64{}}
				for rank := range ids {
					for _, id := range ids[rank] {
						number, seen := numbers[id]
						if id < 0 {
							number = -1
						} else if !seen {
							number, numbers[id] = want.Total, want.Total
							want.Total++
						}
						if rank == c.Rank() {
							want.Owned, want.Global = append(want.Owned, id >= 0 && !seen), append(want.Global, number)
						}
					}
				}
				require.Equal(t, want, testkit.Must(distributor.Number(ctx, c, ids[c.Rank()]))(t))
			}
		})
	}
}

func TestThenNeedsTheSameNextPlanOnAllRanks(t *testing.T) {
	ranktest.On(t, 4, ranktest.Once, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		p := ring(ctx, t, c, 2)
		swap := ranktest.Owned(distributor.FromRecvs(ctx, c, 2, []int{previous(c), previous(c)}, []int{1, 0}))(t)
		for _, other := range []*distributor.Plan{swap, p.Reverse()} {
			_, err := p.Then(ctx, pick(c, p, other))
			ranktest.RequireBlames(t, err, comm.ErrMismatch, culprit, "the plans differ")
		}
		ranktest.Owned(p.Then(ctx, swap))(t)
	})
}

func TestConcatNeedsTheSamePlansOnAllRanks(t *testing.T) {
	ranktest.On(t, 4, ranktest.Once, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		p, q, closed := ring(ctx, t, c, 1), ring(ctx, t, c, 2), ring(ctx, t, c, 1)
		alone := ring(ctx, t, ranktest.Owned(c.Split(ctx, c.Rank(), 0))(t), 1)
		require.NoError(t, closed.Close())
		for _, w := range []struct {
			others []*distributor.Plan
			kind   error
			text   string
		}{
			{nil, comm.ErrMismatch, "the plans differ"},
			{[]*distributor.Plan{p}, comm.ErrMismatch, "the plans differ"},
			{[]*distributor.Plan{q.Reverse()}, comm.ErrMismatch, "the plans differ"},
			{[]*distributor.Plan{q, nil}, comm.ErrInvalid, "others[1] is nil"},
			{[]*distributor.Plan{alone}, comm.ErrInvalid, "others[0] is on different ranks"},
			{[]*distributor.Plan{closed}, comm.ErrClosed, "the plan is closed"},
		} {
			_, err := p.Concat(ctx, pick(c, []*distributor.Plan{q}, w.others)...)
			ranktest.RequireBlames(t, err, w.kind, culprit, w.text)
		}
		_, err := p.ConcatDst(ctx, pick(c, p, q))
		ranktest.RequireBlames(t, err, comm.ErrInvalid, culprit, "others[0] starts from the shape [2], but the first plan from [1]")
		requireWorks(ctx, t, ranktest.Owned(p.Concat(ctx, q))(t))
	})
}

func TestMigrateMatchesTheOracle(t *testing.T) {
	commtest.Run(t, 3, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		me, shared, local := c.Rank(), rand.New(rand.NewPCG(5, 6)), rand.New(rand.NewPCG(7, uint64(c.Rank())))
		pool, spaces := ranktest.Owned(buffers.NewPool(c.Stream()))(t), testkit.Spaces(c.Stream())
		for range 8 {
			item := [][]int{{}, {3}, {2, 2}}[shared.IntN(3)]
			dest, data, values := make([][]int, 3), make([][]float32, 3), plantest.Product(item)
			for rank := range dest {
				for range []int{0, 1, 9, 100}[shared.IntN(4)] {
					dest[rank] = append(dest[rank], shared.IntN(4)-1)
				}
				data[rank] = testkit.Random[float32](shared, len(dest[rank])*values)
			}
			m, layout := plantest.Sent("Migrate", dest), testkit.Layout(local.IntN(int(testkit.Layouts)))
			src := testkit.NewArray(t, c.Stream(), spaces[local.IntN(len(spaces))], layout, data[me], slices.Concat(m.Src[me], item)...)
			ranks := testkit.NewArray(t, c.Stream(), spaces[local.IntN(len(spaces))], layout, dest[me])
			arrived := testkit.Must(distributor.Migrate(ctx, c, pool, src.View, ranks.View))(t)
			require.Equal(t, slices.Concat(m.Dst[me], item), arrived.Shape())
			want := plantest.Run(m, me, make([]float32, arrived.Len()), data, values, op.Replace)
			testkit.RequireSameBits(t, want, testkit.Must(buffers.Download(ctx, c.Stream(), arrived))(t))
			require.NoError(t, arrived.Free())
		}
	})
}

func TestMigrateFailsOnAllRanks(t *testing.T) {
	ranktest.On(t, 4, ranktest.Plain, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		pool := ranktest.Owned(buffers.NewPool(c.Stream()))(t)
		src, dest := ranktest.Dense(t, c, []int{1}).View, ranktest.Dense(t, c, []int{next(c)}).View
		migrate := func(wrongPool *buffers.Pool, wrongSrc, wrongDest buffers.View[int]) error {
			_, err := distributor.Migrate(ctx, c, pick(c, pool, wrongPool), pick(c, src, wrongSrc), pick(c, dest, wrongDest))
			return err
		}
		ranktest.RequireBlames(t, migrate(nil, src, dest), comm.ErrInvalid, culprit, "the pool did not come from NewPool")
		ranktest.RequireBlames(t, migrate(pool, src.Index(0, 0), dest), comm.ErrInvalid, culprit, "src has the shape []")
		ranktest.RequireBlames(t, migrate(pool, src, dest.Slice(0, 0, 0)), comm.ErrInvalid, culprit, "there are 0 destinations")
		ranktest.RequireBlames(t, migrate(pool, src, ranktest.Dense(t, c, []int{4}).View), comm.ErrInvalid, culprit, "dest[0] is 4")
		require.ErrorIs(t, migrate(pool, ranktest.Dense(t, c, []int{1, 2}, 1, 2).View, dest), comm.ErrMismatch)
		ranktest.RequireInStep(ctx, t, c)
	})
}
