package layout_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/layout"
)

type chooser func(shape, order []int, ranks int, axes ...int) (layout.Layout, error)

type choice struct {
	shape, order []int
	ranks        int
	axes, parts  []int
}

func requireChoices(t *testing.T, choose chooser, choices []choice) {
	t.Helper()
	for _, c := range choices {
		l, err := choose(c.shape, c.order, c.ranks, c.axes...)
		require.NoError(t, err)
		require.Equal(t, layout.Layout{Shape: c.shape, Parts: c.parts, Order: c.order}, l, "%+v", c)
		require.NotSame(t, &c.shape[0], &l.Shape[0])
	}
}

func TestByGCD(t *testing.T) {
	requireChoices(t, layout.ByGCD, []choice{
		{shape: []int{8, 16}, ranks: 4, parts: []int{4, 1}},
		{shape: []int{10, 15}, ranks: 6, parts: []int{2, 3}},
		{shape: []int{4, 6}, ranks: 12, parts: []int{4, 3}},
		{shape: []int{10, 15}, ranks: 4, parts: []int{2, 2}},
		{shape: []int{8, 16}, order: []int{1, 0}, ranks: 4, parts: []int{1, 4}},
		{shape: []int{64, 64, 2, 8}, ranks: 4, axes: []int{3, 2}, parts: []int{1, 1, 2, 2}},
		{shape: []int{99, 5, 5}, ranks: 3, axes: []int{1, 2}, parts: []int{1, 3, 1}},
		{shape: []int{0, 3}, ranks: 3, parts: []int{3, 1}},
	})
}

func TestLeastSurface(t *testing.T) {
	requireChoices(t, layout.LeastSurface, []choice{
		{shape: []int{64, 64, 64}, ranks: 8, parts: []int{2, 2, 2}},
		{shape: []int{64, 64, 64}, ranks: 12, parts: []int{3, 2, 2}},
		{shape: []int{64, 64, 64}, order: []int{2, 0, 1}, ranks: 12, parts: []int{2, 2, 3}},
		{shape: []int{10, 1000}, ranks: 6, parts: []int{1, 6}},
		{shape: []int{64, 64, 1000}, ranks: 4, axes: []int{0, 1}, parts: []int{2, 2, 1}},
		{shape: []int{2, 2}, ranks: 4, parts: []int{2, 2}},
		{shape: []int{0, 9}, ranks: 3, parts: []int{1, 3}},
		{shape: []int{16, 16, 16, 16, 16, 16}, ranks: 1 << 18, parts: []int{8, 8, 8, 8, 8, 8}},
	})
}

func TestNoLayoutHasLessSurface(t *testing.T) {
	measure := func(l layout.Layout) (empty, surface int) {
		for rank := range l.Ranks() {
			if e := l.Block(rank).Extent; e[0]*e[1]*e[2] == 0 {
				empty++
			} else {
				surface += e[0]*e[1] + e[1]*e[2] + e[2]*e[0]
			}
		}
		return empty, surface
	}
	rapid.Check(t, func(t *rapid.T) {
		shape, ranks := rapid.SliceOfN(rapid.IntRange(1, 30), 3, 3).Draw(t, "shape"), rapid.IntRange(1, 36).Draw(t, "ranks")
		chosen, err := layout.LeastSurface(shape, nil, ranks)
		require.NoError(t, err)
		require.Equal(t, ranks, chosen.Ranks())
		fewest, least := measure(chosen)
		for i := range ranks * ranks {
			if x, y := 1+i/ranks, 1+i%ranks; ranks%(x*y) == 0 {
				other := layout.Layout{Shape: shape, Parts: []int{x, y, ranks / x / y}}
				empty, surface := measure(other)
				require.True(t, fewest < empty || fewest == empty && least <= surface, "%v beats %v", other, chosen)
			}
		}
	})
}

func TestChoicesRefuseWrongArguments(t *testing.T) {
	shape := []int{4, 6}
	for name, choose := range map[string]chooser{"ByGCD": layout.ByGCD, "LeastSurface": layout.LeastSurface} {
		for text, c := range map[string]choice{
			"Shape has no axes":          {ranks: 2},
			"Order [1 1] is not":         {shape: shape, order: []int{1, 1}, ranks: 2},
			"ranks is 0":                 {shape: shape},
			"the distributed axes [2]":   {shape: shape, ranks: 2, axes: []int{2}},
			"the distributed axes [0 0]": {shape: shape, ranks: 2, axes: []int{0, 0}},
		} {
			_, err := choose(c.shape, c.order, c.ranks, c.axes...)
			require.ErrorIs(t, err, comm.ErrInvalid)
			require.ErrorContains(t, err, "layout: "+name+": "+text)
		}
	}
}
