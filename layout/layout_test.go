package layout_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/layout"
)

func spans(l layout.Layout, axis int) (all [][2]int) {
	for part := range l.Parts[axis] {
		lo, hi := l.Span(axis, part)
		all = append(all, [2]int{lo, hi})
	}
	return all
}

func TestTheFirstPartsTakeTheRemainder(t *testing.T) {
	l := layout.Layout{Shape: []int{7, 2, 0}, Parts: []int{3, 4, 2}}
	require.Equal(t, [][2]int{{0, 3}, {3, 5}, {5, 7}}, spans(l, 0))
	require.Equal(t, [][2]int{{0, 1}, {1, 2}, {2, 2}, {2, 2}}, spans(l, 1))
	require.Equal(t, [][2]int{{0, 0}, {0, 0}}, spans(l, 2))
}

func TestCutsGiveTheStarts(t *testing.T) {
	l := layout.Layout{Shape: []int{7, 4}, Parts: []int{4, 2}, Cuts: [][]int{{0, 0, 6, 7}, nil}}
	require.Equal(t, [][2]int{{0, 0}, {0, 6}, {6, 7}, {7, 7}}, spans(l, 0))
	require.Equal(t, [][2]int{{0, 2}, {2, 4}}, spans(l, 1))
}

func TestRanksAreRowMajorByGlobalAxis(t *testing.T) {
	l := layout.Layout{Shape: []int{4, 7, 5}, Parts: []int{2, 3, 1}, Order: []int{1, 2, 0}}
	require.Equal(t, 6, l.Ranks())
	require.Equal(t, layout.Block{Start: []int{0, 3, 0}, Extent: []int{2, 2, 5}}, l.Block(1))
	require.Equal(t, layout.Block{Start: []int{2, 0, 0}, Extent: []int{2, 3, 5}}, l.Block(3))
	require.Equal(t, []int{3, 5, 2}, l.LocalShape(3))
}

func TestBlocksHoldEachPointOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := layout.Layout{
			Shape: rapid.SliceOfN(rapid.IntRange(0, 9), 2, 2).Draw(t, "shape"),
			Parts: rapid.SliceOfN(rapid.IntRange(1, 5), 2, 2).Draw(t, "parts"),
		}
		holders := make([]int, l.Shape[0]*l.Shape[1])
		for rank := range l.Ranks() {
			b := l.Block(rank)
			for i := range b.Extent[0] * b.Extent[1] {
				holders[(b.Start[0]+i/b.Extent[1])*l.Shape[1]+b.Start[1]+i%b.Extent[1]]++
			}
		}
		for point, n := range holders {
			require.Equal(t, 1, n, "point %d", point)
		}
	})
}

func TestWhatDoesNotExistIsZero(t *testing.T) {
	l := layout.Layout{Shape: []int{7}, Parts: []int{3}}
	for _, rank := range []int{-1, 3} {
		require.Zero(t, l.Block(rank))
		require.Nil(t, l.LocalShape(rank))
	}
	for _, at := range [][2]int{{-1, 0}, {1, 0}, {0, -1}, {0, 3}} {
		lo, hi := l.Span(at[0], at[1])
		require.Zero(t, [2]int{lo, hi})
	}
}

func TestValidateNamesTheFault(t *testing.T) {
	shape, parts := []int{4, 6}, []int{1, 3}
	for text, l := range map[string]layout.Layout{
		"Shape has no axes":           {},
		"negative extent":             {Shape: []int{4, -1}, Parts: parts},
		"too many points":             {Shape: []int{math.MaxInt / 8, 8}, Parts: parts},
		"Parts is [3]":                {Shape: shape, Parts: []int{3}},
		"Parts is [0 3]":              {Shape: shape, Parts: []int{0, 3}},
		"too many blocks":             {Shape: shape, Parts: []int{1 << 16, 1 << 16}},
		"Order [0] is not":            {Shape: shape, Parts: parts, Order: []int{0}},
		"Order [1 1] is not":          {Shape: shape, Parts: parts, Order: []int{1, 1}},
		"Order [0 2] is not":          {Shape: shape, Parts: parts, Order: []int{0, 2}},
		"Order [-1 0] is not":         {Shape: shape, Parts: parts, Order: []int{-1, 0}},
		"Cuts has 3 axes":             {Shape: shape, Parts: parts, Cuts: [][]int{nil, nil, {0}}},
		"Cuts[1] has 4 starts":        {Shape: shape, Parts: parts, Cuts: [][]int{nil, {0, 2, 4, 6}}},
		"Cuts[1] is [1 2 4], but":     {Shape: shape, Parts: parts, Cuts: [][]int{nil, {1, 2, 4}}},
		"Cuts[1] is [0 4 2], but":     {Shape: shape, Parts: parts, Cuts: [][]int{nil, {0, 4, 2}}},
		"not decrease and not pass 6": {Shape: shape, Parts: parts, Cuts: [][]int{nil, {0, 2, 7}}},
	} {
		err := l.Validate()
		require.ErrorIs(t, err, comm.ErrInvalid, "%v", l)
		require.ErrorContains(t, err, "layout: Validate: ")
		require.ErrorContains(t, err, text)
		require.Zero(t, l.Block(0))
		require.Nil(t, l.LocalShape(0))
		require.Contains(t, l.String(), "shape")
	}
}

func TestStringShowsTheMeaning(t *testing.T) {
	l := layout.Layout{Shape: []int{7, 4}, Parts: []int{3, 1}}
	const text = "shape [7 4], parts [3 1], order [0 1]"
	require.Equal(t, text, l.String())
	l.Order, l.Cuts = []int{0, 1}, [][]int{{0, 3, 5}, {0}}
	require.Equal(t, text, l.String())
	l.Cuts[0][2] = 6
	require.Equal(t, text+", axis 0 cut at [0 3 6]", l.String())
}
