package layout_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/internal/test/gridtest"
	"github.com/ferrycomm/ferry/internal/test/testkit"
	"github.com/ferrycomm/ferry/layout"
)

// holders returns the rank of each point, and checks that just one holds it.
func holders(t *testing.T, l layout.Layout) map[string]int {
	require.NoError(t, l.Validate())
	all := map[string]int{}
	for rank := range l.Ranks() {
		for at := range gridtest.Points(l.Block(rank), nil) {
			_, held := all[fmt.Sprint(at)]
			require.False(t, held, "%v in %v", at, l)
			all[fmt.Sprint(at)] = rank
		}
	}
	return all
}

// requireFollows checks that each point of a derived layout is with the given point of its base, if that has any.
func requireFollows(t *testing.T, derived, base layout.Layout, shape []int, follows func(axis, x int) int) {
	require.Equal(t, shape, derived.Shape)
	require.Equal(t, []any{base.Ranks(), base.Order}, []any{derived.Ranks(), derived.Order})
	ours, theirs := holders(t, derived), holders(t, base)
	for at := range gridtest.Points(layout.Block{Start: make([]int, len(shape)), Extent: shape}, nil) {
		rank, held := ours[fmt.Sprint(at)]
		require.True(t, held)
		other := slices.Clone(at)
		for axis, x := range at {
			other[axis] = follows(axis, x)
		}
		if len(theirs) > 0 {
			require.Equal(t, theirs[fmt.Sprint(other)], rank, "%v of %v from %v", at, derived, base)
		}
	}
}

func TestDerivedPointsStayWithThoseOfTheirBase(t *testing.T) {
	r := testkit.Seeded(t)
	for range 200 {
		axes := 1 + r.IntN(3)
		l := gridtest.RandomLayout(r, gridtest.RandomShape(r, axes, 40), 1+r.IntN(12))
		before := l.String()

		along, shape := r.Perm(axes)[:r.IntN(axes+1)], slices.Clone(l.Shape)
		for _, axis := range along {
			shape[axis]++
		}
		requireFollows(t, testkit.Must(l.Staggered(along...))(t), l, shape, func(axis, x int) int { return min(x, l.Shape[axis]-1) })

		factors := make([]int, axes)
		for axis, n := range l.Shape {
			factors[axis] = 1 + r.IntN(4)
			shape[axis] = (n + factors[axis] - 1) / factors[axis]
		}
		requireFollows(t, testkit.Must(l.Coarsened(factors...))(t), l, shape, func(axis, x int) int { return x * factors[axis] })
		require.Equal(t, before, l.String())
	}
}

func TestIdleRanksHoldNothing(t *testing.T) {
	l := layout.Layout{Shape: []int{5, 4}, Parts: []int{2, 1}, Idle: 2}
	require.Equal(t, 4, l.Ranks())
	require.Equal(t, [][]int{{2, 4}, {0, 0}, {0, 0}, nil}, [][]int{l.LocalShape(1), l.LocalShape(2), l.LocalShape(3), l.LocalShape(4)})
	require.Equal(t, "shape [5 4], parts [2 1], order [0 1], 2 idle", l.String())
}

func TestWrongDerivationsAreErrors(t *testing.T) {
	errOf := func(_ layout.Layout, err error) error { return err }
	line := func(n, idle int) layout.Layout { return layout.Layout{Shape: []int{n}, Parts: []int{2}, Idle: idle} }
	for text, err := range map[string]error{
		"layout: Staggered: Shape has no axes":               errOf(layout.Layout{}.Staggered()),
		"layout: Staggered: the axes [1] must be distinct":   errOf(line(4, 0).Staggered(1)),
		"layout: Staggered: the axes [0 0] must be distinct": errOf(line(4, 0).Staggered(0, 0)),
		"has too many points":                                errOf(line(math.MaxInt/4, 0).Staggered(0)),
		"layout: Coarsened: Idle is -1":                      errOf(line(4, -1).Coarsened(2)),
		"layout: Coarsened: the factors are [], but":         errOf(line(4, 0).Coarsened()),
		"layout: Coarsened: the factors are [0], but":        errOf(line(4, 0).Coarsened(0)),
		"layout: Validate: Idle is 9223372036854775807":      line(4, math.MaxInt).Validate(),
	} {
		require.ErrorIs(t, err, comm.ErrInvalid, text)
		require.ErrorContains(t, err, text)
	}
}
