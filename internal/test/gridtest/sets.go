package gridtest

import (
	"math/rand/v2"

	"github.com/ferrycomm/ferry/layout"
	"github.com/ferrycomm/ferry/patch"
)

// RandomSet returns a set of the shape with about so many blocks: those of a layout, which may be grown
// to overlap or moved along a periodic axis, or else any. Ghosts may be wider than a block or an axis.
func RandomSet(r *rand.Rand, shape []int, blocks, ranks int) patch.Set {
	s := patch.Set{Shape: shape, Periodic: make([]bool, len(shape)), Ghosts: make([]int, len(shape))}
	moved, grown := make([]int, len(shape)), r.IntN(3)/2
	for axis, n := range shape {
		s.Periodic[axis], s.Ghosts[axis] = r.IntN(3) > 0, r.IntN(max(2, 6-len(shape)))*2/max(2, len(shape)-1)
		moved[axis] = r.IntN(2) * (r.IntN(4*n+1) - 2*n)
	}
	l, regular := RandomLayout(r, shape, max(1, blocks)), r.IntN(2) == 0
	for _, i := range r.Perm(blocks) {
		b := l.Block(i)
		for axis, n := range shape {
			start, extent := b.Start[axis], b.Extent[axis]+grown
			if !regular {
				start, extent = r.IntN(n+1), min(r.IntN(12), 1+r.IntN(n+2))
			}
			if s.Periodic[axis] && n > 0 {
				start += moved[axis]
			} else {
				extent = min(extent, n-start)
			}
			b.Start[axis], b.Extent[axis] = start, extent
		}
		s.Blocks, s.Ranks = append(s.Blocks, b), append(s.Ranks, r.IntN(ranks))
	}
	return s
}

// Cubes returns a periodic cube with so many blocks along each axis, of a side and with ghosts. The ranks have them in turn.
func Cubes(along, side, ghosts, ranks int) patch.Set {
	n := along * side
	s := patch.Set{Shape: []int{n, n, n}, Periodic: []bool{true, true, true}, Ghosts: []int{ghosts, ghosts, ghosts}}
	l := layout.Layout{Shape: s.Shape, Parts: []int{along, along, along}}
	for i := range l.Ranks() {
		s.Blocks, s.Ranks = append(s.Blocks, l.Block(i)), append(s.Ranks, i%ranks)
	}
	return s
}
