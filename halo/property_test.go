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
	"github.com/ferrycomm/ferry/internal/testkit"
	"github.com/ferrycomm/ferry/layout"
	"github.com/ferrycomm/ferry/op"
)

// cell is one of a padded block.
type cell struct {
	// number is that of the point that it stands for, or 0 for a ghost that is left alone.
	number int
	ghost  bool
}

// cells works out a rank's padded block point by point, in memory order.
func cells(l layout.Layout, s halo.Spec, rank int) (all []cell) {
	own, padded := l.Block(rank), l.Block(rank)
	for axis, width := range s.Width {
		padded.Start[axis] -= width
		padded.Extent[axis] += 2 * width
	}
	home := make([]int, len(l.Shape))
	for at := range points(padded, l.Order) {
		outside, exists := 0, true
		for axis, x := range at {
			if x < own.Start[axis] || x >= own.Start[axis]+own.Extent[axis] {
				outside++
			}
			n := l.Shape[axis]
			if s.Periodic != nil && s.Periodic[axis] && n > 0 {
				x = (x%n + n) % n
			}
			home[axis], exists = x, exists && x >= 0 && x < n
		}
		c := cell{ghost: outside > 0}
		if exists && (outside < 2 || s.Corners) {
			c.number = number(home, l.Shape)
		}
		all = append(all, c)
	}
	return all
}

// mark is what a ghost holds at first.
func mark(rank, i int) int { return -1 - rank - 13*(i%101) }

// expect returns a rank's padded block before and after an exchange, or its reverse sum.
func expect(l layout.Layout, s halo.Spec, rank int, reverse bool) (before, after []int) {
	sums := map[int]int{}
	for other := 0; reverse && other < l.Ranks(); other++ {
		for i, c := range cells(l, s, other) {
			if c.ghost {
				sums[c.number] += mark(other, i)
			}
		}
	}
	for i, c := range cells(l, s, rank) {
		switch {
		case !c.ghost:
			before, after = append(before, c.number), append(after, c.number+sums[c.number])
		case reverse || c.number == 0:
			before, after = append(before, mark(rank, i)), append(after, mark(rank, i))
		default:
			before, after = append(before, mark(rank, i)), append(after, c.number)
		}
	}
	return before, after
}

// round is one exchange, and what it should do on this rank.
type round struct {
	trial
	layout        layout.Layout
	spec          halo.Spec
	op            op.Op
	before, after []int
}

// field returns a padded view as a field, and the check of every element that follows the exchange.
func field[T any](r round, values int, as func(int) T) (distributor.Field, func()) {
	a := place(r.trial, items(r.before, values, as), itemShape(halo.PaddedShape(r.layout, r.spec, r.c.Rank()), values))
	return distributor.Pair(a.View, a.View, r.op), func() {
		testkit.RequireSameBits(r.t, items(r.after, values, as), a.Values(), r.layout, r.spec, r.op)
	}
}

// verify runs one exchange of a field for each kind: elements of 4, 8 or 16 bytes.
func (k trial) verify(ctx context.Context, l layout.Layout, s halo.Spec, reverse bool, values int, kinds ...int) {
	p, r := owned(halo.New(ctx, k.c, l, s, k.sendType()))(k.t), round{trial: k, layout: l, spec: s}
	if r.before, r.after = expect(l, s, k.c.Rank(), reverse); reverse {
		p, r.op = p.Reverse(), op.Sum
	}
	fields, checks := make([]distributor.Field, len(kinds)), make([]func(), len(kinds))
	for i, kind := range kinds {
		switch kind {
		case 0:
			fields[i], checks[i] = field(r, values, asInt32)
		case 1:
			fields[i], checks[i] = field(r, values, asFloat64)
		default:
			fields[i], checks[i] = field(r, values, asComplex128)
		}
	}
	k.exchange(ctx, p, k.shared.IntN(2) == 0, fields...)
	for _, check := range checks {
		check()
	}
}

func TestEveryGhostTakesTheCellThatItStandsFor(t *testing.T) {
	onEachSize(t, 3, func(ctx context.Context, k trial) {
		r, axes := k.shared, 1+k.shared.IntN(6)
		l := randomLayout(r, randomShape(r, axes, 2+r.IntN(60)), k.c.Size())
		s := halo.Spec{Width: make([]int, axes), Periodic: make([]bool, axes), Corners: r.IntN(2) == 0}
		room := 300 // for the padded block, which grows fast with the number of axes
		for _, axis := range r.Perm(axes) {
			s.Width[axis], s.Periodic[axis] = min([]int{0, 1, 1, 2, 3, 7}[r.IntN(6)], room/8), r.IntN(3) > 0
			room /= 1 + 2*s.Width[axis]
		}
		if !slices.Contains(s.Periodic, true) {
			s.Periodic = nil
		}
		k.verify(ctx, l, s, r.IntN(3) == 0, max(1, r.IntN(4)), r.Perm(3)[:max(1, r.IntN(4))]...)
	})
}

func TestCornersOfSixAxes(t *testing.T) {
	l := layout.Layout{Shape: []int{2, 1, 3, 1, 1, 2}, Parts: []int{1, 1, 2, 1, 1, 1}, Order: []int{4, 0, 5, 2, 1, 3}}
	s := halo.Spec{Width: slices.Repeat([]int{1}, 6), Periodic: slices.Repeat([]bool{true}, 6), Corners: true}
	for _, setup := range commtest.Setups() {
		if plain(setup) {
			setup.Run(t, 2, func(ctx context.Context, t testing.TB, c *comm.Comm) {
				newTrial(t, c, setup, 0).verify(ctx, l, s, false, 1, 0)
				newTrial(t, c, setup, 1).verify(ctx, l, s, true, 1, 1)
			})
		}
	}
}

func TestLargerBlocks(t *testing.T) {
	for _, setup := range commtest.Setups() {
		if testing.Short() && !plain(setup) {
			continue
		}
		setup.Run(t, 2, func(ctx context.Context, t testing.TB, c *comm.Comm) {
			for kind := range 3 {
				k := newTrial(t, c, setup, kind)
				r := k.shared
				shape := []int{30 + r.IntN(41), 30 + r.IntN(41), 30 + r.IntN(41)}
				if setup.Small || setup.Simulated {
					shape = []int{17 + r.IntN(7), 17 + r.IntN(7), 17 + r.IntN(7)}
				}
				s := halo.Spec{Width: []int{1, 2, 1}, Periodic: []bool{true, true, r.IntN(2) == 0}, Corners: r.IntN(2) == 0}
				k.verify(ctx, randomLayout(r, shape, c.Size()), s, r.IntN(3) == 0, 1, kind)
			}
		})
	}
}

func TestInteriorIsTheRanksOwnBlock(t *testing.T) {
	on(t, 1, once, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		r := testkit.Seeded(t)
		for range 50 {
			l, s := randomLayout(r, randomShape(r, 3, 60), 6), halo.Spec{Width: r.Perm(3)}
			rank, want := r.IntN(6), []int{}
			for at := range points(l.Block(rank), l.Order) {
				want = append(want, number(at, l.Shape))
			}
			padded, _ := expect(l, s, rank, false)
			a := dense(t, c, items(padded, 2, asInt32), append(halo.PaddedShape(l, s, rank), 2)...)
			inside := testkit.Must(halo.Interior(a.View, l, s))(t)
			require.Equal(t, append(l.LocalShape(rank), 2), inside.Shape())
			testkit.RequireSameBits(t, items(want, 2, asInt32), testkit.Must(buffers.Download(ctx, c.Stream(), inside))(t))
		}
	})
}
