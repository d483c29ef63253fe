package layout

import (
	"math/big"
	"slices"

	"github.com/ferrycomm/ferry/internal/fault"
)

// ByGCD returns a layout for a number of ranks, chosen as Gyselalib++ does. It is
// local. Only the given global axes are distributed; none means all.
//
// Starting from q = ranks, each distributed axis in memory order gets gcd(q, extent)
// parts, and q is divided by that. So the blocks are equal, and slow axes are cut
// first. If some q is left, it goes to the distributed axis with the longest blocks
// (the slowest, on a tie), which is then cut unevenly.
func ByGCD(shape, order []int, ranks int, axes ...int) (Layout, error) {
	l, axes, err := uncut(shape, order, ranks, axes)
	if err != nil {
		return Layout{}, fault.In("layout: ByGCD", err)
	}
	longest := axes[0]
	for _, axis := range axes {
		l.Parts[axis] = gcd(ranks, shape[axis])
		ranks /= l.Parts[axis]
		if shape[axis]/l.Parts[axis] > shape[longest]/l.Parts[longest] {
			longest = axis
		}
	}
	l.Parts[longest] *= ranks
	return l, nil
}

// LeastSurface returns the layout for a number of ranks whose blocks have the least
// surface in all, and so the smallest halos. It is local. Only the given global axes
// are distributed; none means all.
//
// It first leaves as few blocks empty as can be. Of layouts with equal surface, it
// takes the one that cuts slow axes most, as faces across those have the longest runs.
func LeastSurface(shape, order []int, ranks int, axes ...int) (Layout, error) {
	l, axes, err := uncut(shape, order, ranks, axes)
	if err != nil {
		return Layout{}, fault.In("layout: LeastSurface", err)
	}
	counts := divisors(ranks)
	// best[q] is the best way to cut the axes seen so far into q blocks.
	best := map[int]cutting{1: {filled: 1, surface: new(big.Rat)}}
	for _, axis := range slices.Backward(axes) {
		next := map[int]cutting{}
		for _, parts := range counts {
			for q, rest := range best {
				if ranks/q%parts != 0 {
					continue
				}
				c := rest.with(max(shape[axis], 1), parts)
				if old, ok := next[q*parts]; !ok || !old.beats(c) {
					next[q*parts] = c
				}
			}
		}
		best = next
	}
	for i, axis := range axes {
		l.Parts[axis] = best[ranks].parts[i]
	}
	return l, nil
}

// cutting is a choice of parts for some axes, slowest first.
type cutting struct {
	parts []int
	// filled counts the blocks that are not empty.
	filled int
	// surface is the sum of parts/extent, to which the blocks' surface is proportional.
	surface *big.Rat
}

// with returns c with a slower axis added.
func (c cutting) with(extent, parts int) cutting {
	filled := min(parts, extent)
	surface := big.NewRat(int64(filled), int64(extent))
	return cutting{append([]int{parts}, c.parts...), c.filled * filled, surface.Add(surface, c.surface)}
}

func (c cutting) beats(other cutting) bool {
	if c.filled != other.filled {
		return c.filled > other.filled
	}
	return c.surface.Cmp(other.surface) < 0
}

// uncut checks the arguments of a choice. It returns the layout of one block, and
// the distributed axes in memory order.
func uncut(shape, order []int, ranks int, axes []int) (Layout, []int, error) {
	l := Layout{Shape: slices.Clone(shape), Parts: slices.Repeat([]int{1}, len(shape)), Order: slices.Clone(order)}
	switch err := l.check(); {
	case err != nil:
		return Layout{}, nil, err
	case ranks < 1 || ranks > maxRanks:
		return Layout{}, nil, fault.Invalid("ranks is %d, but must be from 1 to %d", ranks, maxRanks)
	case !distinctAxes(axes, len(shape)):
		return Layout{}, nil, fault.Invalid("the distributed axes %v must be distinct, and from 0 to %d", axes, len(shape)-1)
	}
	whole := func(axis int) bool { return len(axes) > 0 && !slices.Contains(axes, axis) }
	return l, slices.DeleteFunc(slices.Clone(l.order()), whole), nil
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// divisors returns those of n in ascending order.
func divisors(n int) []int {
	var all []int
	for d := 1; d <= n/d; d++ {
		if n%d == 0 {
			all = append(all, d, n/d)
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}
