package boxes

import (
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func randomBox(r *rand.Rand, axes, side, longest int) Box {
	b := make(Box, axes)
	for axis := range b {
		lo := r.IntN(side)
		b[axis] = Span{lo, lo + 1 + r.IntN(longest)}
	}
	return b
}

func TestSearchFindsWhatALoopDoes(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	var tree Tree
	for n := range 140 {
		l := List{Axes: 1 + r.IntN(4)}
		for range n {
			l.Append(randomBox(r, l.Axes, 12, []int{1, 3, 20}[r.IntN(3)]))
		}
		tree.Build(l)
		for range 10 {
			var want []int
			b := randomBox(r, l.Axes, 12, 5)
			for i := range n {
				common := make(Box, l.Axes)
				common.Intersect(b, l.At(i))
				if !common.Empty() {
					want = append(want, i)
				}
			}
			require.Equal(t, want, slices.Sorted(slices.Values(tree.Search(nil, b))))
		}
	}
}

func TestSubtractLeavesEachOtherPointOnce(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	for range 100 {
		var holes []Box
		for range r.IntN(80) {
			holes = append(holes, randomBox(r, 2, 20, 4))
		}
		b, visits := randomBox(r, 2, 5, 20), map[[2]int]int{}
		b.Subtract(b.meeting(holes), func(rest Box) {
			require.False(t, rest.Empty())
			for x := rest[0].Lo; x < rest[0].Hi; x++ {
				for y := rest[1].Lo; y < rest[1].Hi; y++ {
					visits[[2]int{x, y}]++
				}
			}
		})
		want := map[[2]int]int{}
		for i := range 25 * 25 {
			if point := (Box{{i / 25, i/25 + 1}, {i % 25, i%25 + 1}}); point.Meets(b) && point.meeting(holes) == nil {
				want[[2]int{i / 25, i % 25}] = 1
			}
		}
		require.Equal(t, want, visits)
	}
}

// bisected returns n boxes that tile a cube, in any order. Pick chooses the next to be halved.
func bisected(n int, pick func(r *rand.Rand, n int) int) List {
	r, all := rand.New(rand.NewPCG(3, 3)), []Box{{{0, 1 << 50}, {0, 1 << 50}, {0, 1 << 50}}}
	for len(all) < n {
		b, longest := all[pick(r, len(all))], 0
		for axis, s := range b {
			if s.Hi-s.Lo > b[longest].Hi-b[longest].Lo {
				longest = axis
			}
		}
		other := slices.Clone(b)
		middle := (b[longest].Lo + b[longest].Hi) / 2
		b[longest].Hi, other[longest].Lo = middle, middle
		all = append(all, other)
	}
	r.Shuffle(n, func(i, j int) { all[i], all[j] = all[j], all[i] })
	return List{3, slices.Concat(all...)}
}

func TestTenTimesTheBoxesTakeAtMostFifteenTimesTheSteps(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes seconds under the race detector")
	}
	for name, pick := range map[string]func(*rand.Rand, int) int{
		"like sizes":               func(_ *rand.Rand, n int) int { return n - 1<<(bits.Len(uint(n))-1) },
		"sizes that differ widely": func(r *rand.Rand, n int) int { return n - 1 - r.IntN(n/3+1) },
	} {
		steps := func(n int) int {
			var tree Tree
			l := bisected(n, pick)
			tree.Build(l)
			for i := range n / 10 {
				padded := slices.Clone(l.At(i))
				for axis, s := range padded {
					padded[axis] = Span{s.Lo - 1, s.Hi + 1}
				}
				tree.Search(nil, padded)
			}
			return tree.Steps
		}
		require.Less(t, steps(100000), 15*steps(10000), name)
	}
}
