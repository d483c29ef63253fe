package halo_test

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/comm/commtest"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/halo"
	"github.com/ferrycomm/ferry/internal/test/gridtest"
	"github.com/ferrycomm/ferry/internal/test/ranktest"
	"github.com/ferrycomm/ferry/internal/test/testkit"
	"github.com/ferrycomm/ferry/layout"
	"github.com/ferrycomm/ferry/op"
)

// mark is what a cell holds at first.
func mark(c gridtest.Cell) int { return 1 + c.Rank + 13*c.Slot }

// expect returns a rank's padded block before and after an exchange, or its reverse sum.
func expect(l layout.Layout, s halo.Spec, rank int, reverse bool) (before, after []int) {
	for range gridtest.Points(gridtest.Padded(l, s, rank), nil) {
		before = append(before, mark(gridtest.Cell{Rank: rank, Slot: len(before)}))
	}
	after = slices.Clone(before)
	for _, g := range gridtest.Ghosts(l, s) {
		if reverse && g.From.Rank == rank {
			after[g.From.Slot] += mark(g.Cell)
		} else if !reverse && g.Rank == rank {
			after[g.Slot] = mark(g.From)
		}
	}
	return before, after
}

// round is one exchange, and what it should do on this rank.
type round struct {
	gridtest.Trial
	layout        layout.Layout
	spec          halo.Spec
	op            op.Op
	manner        int
	before, after []int
}

// field returns a padded view as a field, and the check of every element that follows the exchange.
func field[T any](r round, values int, as func(int) T) (distributor.Field, func()) {
	place, shape := gridtest.Place[T], gridtest.ItemShape(halo.PaddedShape(r.layout, r.spec, r.Comm.Rank()), values)
	if r.manner == gridtest.AsTask {
		place = gridtest.PlaceOnDevice[T]
	}
	a := place(r.Trial, gridtest.Items(r.before, values, as), shape)
	return distributor.Pair(a.View, a.View, r.op), func() {
		testkit.RequireSameBits(r.T, gridtest.Items(r.after, values, as), a.Values(), r.layout, r.spec, r.op)
	}
}

// verify runs one exchange of a field for each kind: elements of 4, 8 or 16 bytes.
func verify(ctx context.Context, k gridtest.Trial, l layout.Layout, s halo.Spec, reverse bool, values int, kinds ...int) {
	p, r := ranktest.Owned(halo.New(ctx, k.Comm, l, s, k.SendType()))(k.T), round{Trial: k, layout: l, spec: s, manner: k.Shared.IntN(3)}
	r.before, r.after = expect(l, s, k.Comm.Rank(), reverse)
	if reverse {
		p, r.op = p.Reverse(), op.Sum
	}
	fields, checks := make([]distributor.Field, len(kinds)), make([]func(), len(kinds))
	for i, kind := range kinds {
		switch kind {
		case 0:
			fields[i], checks[i] = field(r, values, gridtest.AsInt32)
		case 1:
			fields[i], checks[i] = field(r, values, gridtest.AsFloat64)
		default:
			fields[i], checks[i] = field(r, values, gridtest.AsComplex128)
		}
	}
	k.Run(ctx, p, r.manner, fields...)
	for _, check := range checks {
		check()
	}
}

func TestEveryGhostTakesTheCellThatItStandsFor(t *testing.T) {
	gridtest.OnEachSize(t, 3, func(ctx context.Context, k gridtest.Trial) {
		r, axes := k.Shared, 1+k.Shared.IntN(6)
		l := gridtest.RandomLayout(r, gridtest.RandomShape(r, axes, 2+r.IntN(60)), k.Comm.Size())
		s := gridtest.RandomSpec(r, axes, 300)
		verify(ctx, k, l, s, r.IntN(3) == 0, max(1, r.IntN(4)), r.Perm(3)[:max(1, r.IntN(4))]...)
	})
}

func TestCornersOfSixAxes(t *testing.T) {
	l := layout.Layout{Shape: []int{2, 1, 3, 1, 1, 2}, Parts: []int{1, 1, 2, 1, 1, 1}, Order: []int{4, 0, 5, 2, 1, 3}}
	s := halo.Spec{Width: slices.Repeat([]int{1}, 6), Periodic: slices.Repeat([]bool{true}, 6), Corners: true}
	for _, setup := range commtest.Setups() {
		if ranktest.Plain(setup) {
			setup.Run(t, 2, func(ctx context.Context, t testing.TB, c *comm.Comm) {
				verify(ctx, gridtest.NewTrial(t, c, setup, 0), l, s, false, 1, 0)
				verify(ctx, gridtest.NewTrial(t, c, setup, 1), l, s, true, 1, 1)
			})
		}
	}
}

func TestLargerBlocks(t *testing.T) {
	for _, setup := range commtest.Setups() {
		if testing.Short() && !ranktest.Plain(setup) {
			continue
		}
		setup.Run(t, 2, func(ctx context.Context, t testing.TB, c *comm.Comm) {
			for kind := range 3 {
				k := gridtest.NewTrial(t, c, setup, kind)
				r := k.Shared
				shape := []int{30 + r.IntN(41), 30 + r.IntN(41), 30 + r.IntN(41)}
				if setup.Small || setup.Simulated {
					shape = []int{17 + r.IntN(7), 17 + r.IntN(7), 17 + r.IntN(7)}
				}
				s := halo.Spec{Width: []int{1, 2, 1}, Periodic: []bool{true, true, r.IntN(2) == 0}, Corners: r.IntN(2) == 0}
				verify(ctx, k, gridtest.RandomLayout(r, shape, c.Size()), s, r.IntN(3) == 0, 1, kind)
			}
		})
	}
}

func TestInteriorIsTheRanksOwnBlock(t *testing.T) {
	ranktest.On(t, 1, ranktest.Once, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		r := testkit.Seeded(t)
		for range 50 {
			l, s := gridtest.RandomLayout(r, gridtest.RandomShape(r, 3, 60), 6), gridtest.RandomSpec(r, 3, 100)
			rank, want := r.IntN(6), []int{}
			for at := range gridtest.Points(l.Block(rank), l.Order) {
				want = append(want, gridtest.Number(at, l.Shape))
			}
			var padded []int
			for at := range gridtest.Points(gridtest.Padded(l, s, rank), l.Order) {
				padded = append(padded, gridtest.Number(at, l.Shape)*(1-gridtest.AxesOutside(at, l.Block(rank))))
			}
			a := ranktest.Dense(t, c, gridtest.Items(padded, 2, gridtest.AsInt32), append(halo.PaddedShape(l, s, rank), 2)...)
			inside := testkit.Must(halo.Interior(a.View, l, s))(t)
			require.Equal(t, append(l.LocalShape(rank), 2), inside.Shape())
			testkit.RequireSameBits(t, gridtest.Items(want, 2, gridtest.AsInt32), testkit.Must(buffers.Download(ctx, c.Stream(), inside))(t))
		}
	})
}
