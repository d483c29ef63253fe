package transpose_test

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/comm/commtest"
	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/testkit"
	"github.com/ferrycomm/ferry/layout"
	"github.com/ferrycomm/ferry/op"
	"github.com/ferrycomm/ferry/transpose"
)

// numbers returns those of a rank's points, in memory order.
func numbers(l layout.Layout, rank int) []int {
	all := []int{}
	for at := range points(l.Block(rank), l.Order) {
		all = append(all, number(at, l.Shape))
	}
	return all
}

// field returns views for a transpose, and the check of every element that follows it.
func field[T any](k trial, to, from layout.Layout, values int, as func(int) T) (distributor.Field, func()) {
	rank := k.c.Rank()
	want := items(numbers(to, rank), values, as)
	src := place(k, items(numbers(from, rank), values, as), itemShape(from.LocalShape(rank), values))
	dst := place(k, make([]T, len(want)), itemShape(to.LocalShape(rank), values))
	return distributor.Pair(dst.View, src.View, op.Replace), func() {
		testkit.RequireSameBits(k.t, want, dst.Values(), "to ", to, " from ", from)
	}
}

// anyField is field for elements of 4, 8 or 16 bytes, by kind.
func anyField(k trial, kind int, to, from layout.Layout, values int) (distributor.Field, func()) {
	switch kind % 3 {
	case 0:
		return field(k, to, from, values, asInt32)
	case 1:
		return field(k, to, from, values, asFloat64)
	default:
		return field(k, to, from, values, asComplex128)
	}
}

func TestTwoByFour(t *testing.T) {
	from := layout.Layout{Shape: []int{2, 4}, Parts: []int{2, 1}, Order: []int{0, 1}}
	to := layout.Layout{Shape: []int{2, 4}, Parts: []int{1, 2}, Order: []int{1, 0}}
	commtest.Run(t, 2, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		p := owned(transpose.New(ctx, c, to, from))(t)
		require.Equal(t, []int{1, 4}, p.SrcShape())
		require.Equal(t, []int{2, 2}, p.DstShape())
		for _, space := range testkit.Spaces(c.Stream()) {
			src := testkit.NewArray(t, c.Stream(), space, testkit.Dense, [][]int{{0, 1, 2, 3}, {10, 11, 12, 13}}[c.Rank()], 1, 4)
			dst := testkit.NewArray(t, c.Stream(), space, testkit.Dense, []int{-1, -1, -1, -1}, 2, 2)
			require.NoError(t, distributor.Do(ctx, p, dst.View, src.View, op.Replace))
			require.Equal(t, [][]int{{0, 10, 1, 11}, {2, 12, 3, 13}}[c.Rank()], dst.Values())
		}
	})
}

var orders = [][]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}}

func TestEveryPairOfOrders(t *testing.T) {
	on(t, 2, plain, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		for i := range len(orders) * len(orders) {
			from := layout.Layout{Shape: []int{3, 4, 5}, Parts: []int{2, 1, 1}, Order: orders[i/len(orders)]}
			to := layout.Layout{Shape: from.Shape, Parts: []int{1, 1, 2}, Order: orders[i%len(orders)]}
			p, want := owned(transpose.New(ctx, c, to, from))(t), numbers(to, c.Rank())
			for _, strides := range []testkit.Layout{testkit.Dense, testkit.Padded} {
				src := testkit.NewArray(t, c.Stream(), device.CUDA, strides, numbers(from, c.Rank()), p.SrcShape()...)
				dst := testkit.NewArray(t, c.Stream(), device.CUDA, strides, make([]int, len(want)), p.DstShape()...)
				require.NoError(t, distributor.Do(ctx, p, dst.View, src.View, op.Replace))
				require.Equal(t, want, dst.Values(), "to %v from %v", to, from)
			}
		}
	})
}

func TestEveryElementKeepsItsCoordinates(t *testing.T) {
	onEachSize(t, 3, func(ctx context.Context, k trial) {
		r := k.shared
		shape := randomShape(r, 1+r.IntN(6), 20+r.IntN(200))
		to, from := randomLayout(r, shape, k.c.Size()), randomLayout(r, shape, k.c.Size())
		p := owned(transpose.New(ctx, k.c, to, from, k.sendType()))(k.t)
		if r.IntN(4) == 0 {
			p, to, from = p.Reverse(), from, to
		}
		n := max(1, r.IntN(4))
		fields, checks := make([]distributor.Field, n), make([]func(), n)
		for i := range n {
			fields[i], checks[i] = anyField(k, r.IntN(3), to, from, max(1, r.IntN(4)))
		}
		k.exchange(ctx, p, r.IntN(2) == 0, fields...)
		for _, check := range checks {
			check()
		}
	})
}

// The blocks span several tiles of a copy kernel and end within one, and the fastest axis changes.
func TestLargerBlocks(t *testing.T) {
	for _, s := range commtest.Setups() {
		if testing.Short() && !plain(s) {
			continue
		}
		s.Run(t, 2, func(ctx context.Context, t testing.TB, c *comm.Comm) {
			for i := range 6 {
				k := newTrial(t, c, s, i)
				r := k.shared
				shape := []int{30 + r.IntN(41), 30 + r.IntN(41), 30 + r.IntN(41)}
				if s.Small || s.Simulated {
					shape = []int{17 + r.IntN(7), 17 + r.IntN(7), 17 + r.IntN(7)}
				}
				to, from := randomLayout(r, shape, c.Size()), randomLayout(r, shape, c.Size())
				from.Order = r.Perm(3)
				for to.Order == nil || to.Order[2] == from.Order[2] {
					to.Order = r.Perm(3)
				}
				f, check := anyField(k, i, to, from, 1)
				k.exchange(ctx, owned(transpose.New(ctx, c, to, from))(t), i%2 == 0, f)
				check()
			}
		})
	}
}

func TestDefaultsMayBeWrittenOut(t *testing.T) {
	on(t, 2, once, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		l := layout.Layout{Shape: []int{5, 2}, Parts: []int{2, 1}}
		if c.Rank() == 1 {
			l.Order, l.Cuts = []int{0, 1}, [][]int{{0, 3}, nil}
		}
		p := owned(transpose.New(ctx, c, l, l))(t)
		require.Equal(t, []int{c.Rank()}, ranksOf(p.Sends()))
		requireInStep(ctx, t, p.Comm())
	})
}

func ranksOf(peers []distributor.Peer) (ranks []int) {
	for _, peer := range peers {
		ranks = append(ranks, peer.Rank)
	}
	return ranks
}

// holds reports whether a point is in a block.
func holds(b layout.Block, at []int) bool {
	for axis, x := range at {
		if x < b.Start[axis] || x >= b.Start[axis]+b.Extent[axis] {
			return false
		}
	}
	return true
}

// Random boxes overlap, leave gaps, are empty and start below zero.
func TestAnyBoxes(t *testing.T) {
	onEachSize(t, 1, func(ctx context.Context, k trial) {
		r, axes := k.shared, 1+k.shared.IntN(4)
		boxes := make([]transpose.Local, 2*k.c.Size())
		for i := range boxes {
			b := &boxes[i]
			for range axes {
				b.Start, b.Extent = append(b.Start, r.IntN(4)-2), append(b.Extent, r.IntN(6))
			}
			if r.IntN(4) > 0 {
				b.Order = r.Perm(axes)
			}
		}
		sources, to := boxes[:k.c.Size()], boxes[k.c.Size()+k.c.Rank()]
		value := func(rank int, at []int) int { return 100*number(at, slices.Repeat([]int{10}, axes)) + rank }

		const old = 77
		o := []op.Op{op.Replace, op.Sum}[r.IntN(2)]
		have, want := []int{}, []int{}
		for at := range points(sources[k.c.Rank()].Block, sources[k.c.Rank()].Order) {
			have = append(have, value(k.c.Rank(), at))
		}
		for at := range points(to.Block, to.Order) {
			x := old
			for rank, source := range sources {
				if holds(source.Block, at) {
					x = testkit.Combine(o, x, value(rank, at))
				}
			}
			want = append(want, x)
		}

		p := owned(transpose.FromBlocks(ctx, k.c, to, sources[k.c.Rank()], k.sendType()))(k.t)
		src, dst := place(k, have, p.SrcShape()), place(k, slices.Repeat([]int{old}, len(want)), p.DstShape())
		k.exchange(ctx, p, r.IntN(2) == 0, distributor.Pair(dst.View, src.View, o))
		require.Equal(k.t, want, dst.Values(), "op.%v to %+v from %+v", o, to, sources)
	})
}
