package gridtest

import (
	"math/rand/v2"
	"slices"

	"github.com/ferrycomm/ferry/halo"
	"github.com/ferrycomm/ferry/layout"
)

// RandomSpec returns a spec whose ghosts make a single cell grow to about so many at most.
func RandomSpec(r *rand.Rand, axes, room int) halo.Spec {
	s := halo.Spec{Periodic: make([]bool, axes), Corners: r.IntN(2) == 0, Walls: r.IntN(3) == 0}
	width, low, high := make([]int, axes), make([]int, axes), make([]int, axes)
	for _, axis := range r.Perm(axes) {
		width[axis], s.Periodic[axis] = min([]int{0, 1, 1, 2, 3, 7}[r.IntN(6)], room/8), r.IntN(3) > 0 != s.Walls
		low[axis], high[axis] = r.IntN(width[axis]+1), r.IntN(width[axis]+1)
		room /= 1 + 2*width[axis]
	}
	if !slices.Contains(s.Periodic, true) {
		s.Periodic = nil
	}
	switch r.IntN(6) {
	case 0:
		s.Low, s.High = low, high
	case 1:
		s.Width, s.Low = width, low
	case 2:
		s.High = width
	default:
		s.Width = width
	}
	return s
}

// Padded returns a rank's block with its ghosts.
func Padded(l layout.Layout, s halo.Spec, rank int) layout.Block {
	b := l.Block(rank)
	if rank >= l.Ranks()-l.Idle {
		return b
	}
	low, high := s.Width, s.Width
	if s.Low != nil {
		low = s.Low
	}
	if s.High != nil {
		high = s.High
	}
	for axis, layers := range low {
		b.Start[axis] -= layers
		b.Extent[axis] += layers
	}
	for axis, layers := range high {
		b.Extent[axis] += layers
	}
	return b
}

// AxesOutside returns along how many axes a point is outside a block.
func AxesOutside(at []int, b layout.Block) (n int) {
	for axis, x := range at {
		if x < b.Start[axis] || x >= b.Start[axis]+b.Extent[axis] {
			n++
		}
	}
	return n
}

// Cell is a slot of a rank's view.
type Cell struct{ Rank, Slot int }

// Ghost is a cell that an exchange fills, and the one that it is filled from.
type Ghost struct {
	Cell
	From Cell
}

// Ghosts works out a halo point by point: the serial oracle.
func Ghosts(l layout.Layout, s halo.Spec) (all []Ghost) {
	var padded []layout.Block
	for rank := range l.Ranks() - l.Idle {
		padded = append(padded, Padded(l, s, rank))
	}
	for rank := range padded {
		own, slot := l.Block(rank), 0
		for at := range Points(padded[rank], l.Order) {
			outside := AxesOutside(at, own)
			if outside == 1 || outside > 1 && (s.Corners || s.Walls) {
				if from, found := origin(l, s, padded, rank, at); found && from != (Cell{rank, slot}) {
					all = append(all, Ghost{Cell{rank, slot}, from})
				}
			}
			slot++
		}
	}
	return all
}

// origin returns the cell that a point of a rank's padded block stands for, if there is one.
func origin(l layout.Layout, s halo.Spec, padded []layout.Block, rank int, at []int) (c Cell, found bool) {
	home, below := slices.Clone(at), len(padded)
	for axis, n := range l.Shape {
		below /= l.Parts[axis]
		periodic, part := s.Periodic != nil && s.Periodic[axis], -1
		if periodic && n > 0 {
			home[axis] = (at[axis]%n + n) % n
		}
		if s.Walls && !periodic { // unless some part holds it
			part = rank / below % l.Parts[axis]
		}
		for other := range l.Parts[axis] {
			if lo, hi := l.Span(axis, other); lo <= home[axis] && home[axis] < hi {
				part = other
			}
		}
		if part < 0 {
			return Cell{}, false
		}
		c.Rank += part * below
	}
	for i := range home {
		axis := i
		if l.Order != nil {
			axis = l.Order[i]
		}
		c.Slot = c.Slot*padded[c.Rank].Extent[axis] + home[axis] - padded[c.Rank].Start[axis]
	}
	return c, true
}
