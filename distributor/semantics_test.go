package distributor_test

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/comm/commtest"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/testkit"
	"github.com/ferrycomm/ferry/op"
	"github.com/ferrycomm/ferry/pack"
)

// byRank lists what ranks 0, 1 and 2 hold.
type byRank [3][]int

const untouched = -99

// requireMoves checks one exchange, bound and not, in every space.
func requireMoves(ctx context.Context, t testing.TB, p *distributor.Plan, dst, src byRank, o op.Op, want byRank) {
	t.Helper()
	c := p.Comm()
	for _, space := range testkit.Spaces(c.Stream()) {
		array := func(data byRank) *testkit.Array[int] {
			return testkit.NewArray(t, c.Stream(), space, testkit.Dense, data[c.Rank()])
		}
		from, once, bound := array(src), array(dst), array(dst)
		require.NoError(t, distributor.Do(ctx, p, once.View, from.View, o))
		require.NoError(t, owned(distributor.Bind(ctx, p, bound.View, from.View, o))(t).Do(ctx))
		testkit.RequireSameBits(t, want[c.Rank()], once.Values(), "Do in %v", space)
		testkit.RequireSameBits(t, want[c.Rank()], bound.Values(), "Bind in %v", space)
	}
}

func blank(like byRank) (b byRank) {
	for rank := range like {
		b[rank] = slices.Repeat([]int{untouched}, len(like[rank]))
	}
	return b
}

func requireSends(ctx context.Context, t testing.TB, p *distributor.Plan, src, want byRank) {
	t.Helper()
	requireMoves(ctx, t, p, blank(want), src, op.Replace, want)
}

var exampleDest = byRank{{2, 0, -1, 2, 1}, {0, 0}, {1, 2}}

func TestFromSendsOrdersArrivalsBySourceRank(t *testing.T) {
	commtest.Run(t, 3, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		data, want, me := byRank{{10, 11, 12, 13, 14}, {20, 21}, {30, 31}}, byRank{{11, 20, 21}, {14, 30}, {10, 13, 31}}, c.Rank()
		p := owned(distributor.FromSends(ctx, c, exampleDest[me]))(t)
		requireSends(ctx, t, p, data, want)
		requireSends(ctx, t, owned(distributor.FromSendsView(ctx, c, dense(t, c, exampleDest[me]).View))(t), data, want)
		from := byRank{{0, 1, 1}, {0, 2}, {0, 0, 2}}
		requireSends(ctx, t, owned(distributor.FromSendsAndRecvs(ctx, c, exampleDest[me], from[me]))(t), data, want)

		arrived := testkit.Must(distributor.Apply(ctx, p, dense(t, c, data[me]).View))(t)
		require.Equal(t, want[me], testkit.Must(buffers.Download(ctx, c.Stream(), arrived))(t))
		require.NoError(t, arrived.Free())
		if me == 0 {
			require.Equal(t, []distributor.Peer{{Rank: 0, Count: 1}, {Rank: 1, Count: 1}, {Rank: 2, Count: 2, Pattern: pack.Strided}}, p.Sends())
			require.Equal(t, []distributor.Peer{{Rank: 0, Count: 1}, {Rank: 1, Count: 2}}, p.Recvs())
			require.Contains(t, p.String(), "to 2: 2 items, strided")
		}
	})
}

func TestFromSendsAndRecvsPutsItemsWhereTheyAreExpected(t *testing.T) {
	commtest.Run(t, 3, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		dest, from := byRank{{0}, {0, 0}, {0}}, byRank{{1, 2, -1, 0, 1}}
		p := owned(distributor.FromSendsAndRecvs(ctx, c, dest[c.Rank()], from[c.Rank()]))(t)
		requireSends(ctx, t, p, byRank{{10}, {20, 21}, {30}}, byRank{{20, 30, untouched, 10, 21}})
	})
}

func TestFromCountsGivesTheBytesOfAlltoallv(t *testing.T) {
	commtest.Run(t, 3, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		sent, got, me := byRank{{1, 0, 2}, {0, 0, 0}, {3, 1, 1}}, byRank{{1, 0, 3}, {0, 0, 1}, {2, 0, 1}}, c.Rank()
		data, want := byRank{{10, 11, 12}, {}, {30, 31, 32, 33, 34}}, byRank{{10, 30, 31, 32}, {33}, {11, 12, 34}}
		p := owned(distributor.FromCounts(ctx, c, sent[me]))(t)
		requireSends(ctx, t, p, data, want)
		dst := dense(t, c, blank(want)[me])
		require.NoError(t, comm.Alltoallv(ctx, c, dst.View, got[me], dense(t, c, data[me]).View, sent[me]))
		require.Equal(t, want[me], dst.Values())
		if me == 1 { // a pair with no items has no message
			require.Zero(t, p.Traffic().Sent)
			require.Equal(t, 2*len(testkit.Spaces(c.Stream())), p.Traffic().Received)
		}
	})
}

func TestReverseReturnsItemsToTheirOwnSlots(t *testing.T) {
	commtest.Run(t, 3, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		p := owned(distributor.FromSends(ctx, c, byRank{{2, 2, 1}, {-1, 0}, {0}}[c.Rank()]))(t)
		there := byRank{{21, 30}, {12}, {10, 11}}
		requireSends(ctx, t, p, byRank{{10, 11, 12}, {20, 21}, {30}}, there)
		require.NoError(t, p.Reverse().Close()) // it owns nothing
		requireSends(ctx, t, p.Reverse(), there, byRank{{10, 11, 12}, {untouched, 21}, {30}})
	})
}

func TestOpsCombineInOrderOfSource(t *testing.T) {
	commtest.Run(t, 3, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		owners, slots, me := byRank{{1, -1, 0}, {0, 1}, {1, 0}}, byRank{{0, 0, 1}, {0, 0}, {0, 0}}, c.Rank()
		a, b := byRank{{10, 20}, {30, 40}, {}}, byRank{{1, 2, 3}, {4, 5}, {6, 7}}
		for _, p := range []*distributor.Plan{
			owned(distributor.FromRecvs(ctx, c, len(a[me]), owners[me], slots[me]))(t),
			owned(distributor.FromRecvsView(ctx, c, len(a[me]), dense(t, c, owners[me]).View, dense(t, c, slots[me]).View))(t),
		} {
			requireMoves(ctx, t, p, b, a, op.Replace, byRank{{30, 2, 20}, {10, 30}, {30, 10}})
			requireMoves(ctx, t, p, b, a, op.Sum, byRank{{31, 2, 23}, {14, 35}, {36, 17}})
			requireMoves(ctx, t, p.Reverse(), a, b, op.Sum, byRank{{21, 23}, {42, 40}, {}})
			requireMoves(ctx, t, p.Reverse(), a, b, op.Replace, byRank{{7, 3}, {6, 40}, {}})
		}
	})
}

func TestExpandMovesRaggedItems(t *testing.T) {
	commtest.Run(t, 3, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		lengths, arriving, me := byRank{{1, 2, 1, 0, 1}, {0, 1}, {2, 1}}, byRank{{2, 0, 1}, {1, 2}, {1, 0, 1}}, c.Rank()
		p := owned(distributor.FromSends(ctx, c, exampleDest[me]))(t)
		fromHost, got, err := p.Expand(ctx, lengths[me])
		owned(fromHost, err)(t)
		require.Equal(t, arriving[me], got)
		fromView, view, err := distributor.ExpandView(ctx, p, dense(t, c, lengths[me]).View)
		owned(fromView, err)(t)
		require.Equal(t, arriving[me], testkit.Must(buffers.Download(ctx, c.Stream(), view))(t))
		require.NoError(t, view.Free())

		there := byRank{{110, 111, 210}, {140, 300, 301}, {100, 310}}
		for _, q := range []*distributor.Plan{fromHost, fromView, owned(p.ExpandKnown(ctx, arriving[me], lengths[me]))(t)} {
			requireSends(ctx, t, q, byRank{{100, 110, 111, 120, 140}, {210}, {300, 301, 310}}, there)
			requireSends(ctx, t, q.Reverse(), there, byRank{{100, 110, 111, untouched, 140}, {210}, {300, 301, 310}})
		}
	})
}

// Lengths that no memory could hold cost nothing, because the plan lists only the items.
func TestExpandCostsFollowItemsNotValues(t *testing.T) {
	commtest.Run(t, 3, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		const long = 1 << 40
		lengths := byRank{{long, 2, 1, long + 1, 1}, {0, long}, {2, 1}}[c.Rank()]
		p := owned(distributor.FromSends(ctx, c, exampleDest[c.Rank()]))(t)
		fromHost, _, err := p.Expand(ctx, lengths)
		owned(fromHost, err)(t)
		fromView, view, err := distributor.ExpandView(ctx, p, dense(t, c, lengths).View)
		owned(fromView, err)(t)
		require.NoError(t, view.Free())
		want := []int{[]int{long + 2, 3, 2*long + 2}[c.Rank()]}
		require.Equal(t, want, fromHost.DstShape())
		require.Equal(t, want, fromView.DstShape())
	})
}

func TestGhostsMayFollowTheOwnedEntries(t *testing.T) {
	commtest.Run(t, 3, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		me := c.Rank()
		// Slots 0 and 2 are read, and 1 and 3 written, all in one view.
		p := owned(distributor.FromRecvs(ctx, c, 4, []int{-1, next(c), -1, me}, []int{0, 2, 0, 0}))(t)
		x := dense(t, c, []int{10 * me, 0, 10*me + 2, 0})
		for range 2 { // the second time the check is remembered
			require.NoError(t, distributor.Do(ctx, p, x.View, x.View, op.Replace))
			require.Equal(t, []int{10 * me, 10*next(c) + 2, 10*me + 2, 10 * me}, x.Values())
		}
		y := dense(t, c, make([]int, 5))
		err := distributor.Do(ctx, p, y.Slice(0, 1, 5), y.Slice(0, 0, 4), op.Replace)
		requireBlames(t, err, comm.ErrInvalid, me, "a slot is both read and written")
	})
}
