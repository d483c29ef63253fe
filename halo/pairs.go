package halo

import (
	"slices"
	"sort"

	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/grid"
	"github.com/ferrycomm/ferry/layout"
)

// maxBoxes bounds what a rank sends. Each time that a halo wraps round an axis takes
// another box, so a mistaken width could otherwise use up all memory.
const maxBoxes = 1 << 20

// stretch is a run of a rank's cells along one axis, and a place where they appear in
// a part of that axis. Both src and dst count from the first ghost.
type stretch struct{ part, src, dst, cells int }

// stretches are the places of one part's cells along an axis.
type stretches struct {
	// all starts with those at home, which stay where they are: the part's
	// own cells, and with Walls what it has beyond them. The others are among ghosts.
	all  []stretch
	home int
}

// stretches returns those of a part, for an explicit spec. It stops once there are too many.
func (s Spec) stretches(l layout.Layout, axis, own int) stretches {
	lo, hi := l.Span(axis, own)
	n, low, high := l.Shape[axis], s.Low[axis], s.High[axis]
	all := []stretch{{own, low, low, hi - lo}}
	if s.Walls && !s.Periodic[axis] {
		after := low + n - lo
		all = append(all, stretch{own, 0, 0, low - lo}, stretch{own, after, after, hi + high - n})
	}
	all = slices.DeleteFunc(all, func(c stretch) bool { return c.cells <= 0 })
	home := len(all)
	if lo == hi || low+high == 0 {
		return stretches{all, home}
	}
	lowest, highest := 0, 0
	if s.Periodic[axis] {
		lowest, highest = -(low+n-1)/n*n, (high+n-1)/n*n
	}
	for shift := lowest; shift <= highest && len(all)-home <= maxBoxes; shift += n {
		first := sort.Search(l.Parts[axis], func(part int) bool {
			_, end := l.Span(axis, part)
			return end+high > lo+shift
		})
		for part := first; part < l.Parts[axis]; part++ {
			start, end := l.Span(axis, part)
			from, to := max(lo+shift, start-low), min(hi+shift, end+high)
			if from >= to {
				break
			}
			if part != own || shift != 0 {
				all = append(all, stretch{part, from - shift - lo + low, from - start + low, to - from})
			}
		}
	}
	return stretches{all, home}
}

// pairs returns the boxes that a rank sends, for an explicit spec. Each has one stretch
// of every axis, and is a face if just one of those is among ghosts.
func (s Spec) pairs(l layout.Layout, rank int) ([]distributor.BoxPair, error) {
	if isIdle(l, rank) {
		return nil, nil
	}
	axes := len(l.Shape)
	along := make([]stretches, axes)
	for axis, parts := range slices.Backward(l.Parts) {
		along[axis] = s.stretches(l, axis, rank%parts)
		rank /= parts
		if along[axis].home == 0 {
			return nil, nil
		}
	}
	boxes := 1
	for _, a := range along {
		each := 1
		if s.Corners {
			each = boxes
		}
		if len(a.all)-1 > (maxBoxes+1-boxes)/each {
			return nil, fault.Invalid("%s on the shape %v needs more than %d boxes from one rank", s.layers(), l.Shape, maxBoxes)
		}
		boxes += each * (len(a.all) - 1)
	}

	pairs := make([]distributor.BoxPair, 0, boxes-1)
	src, dst, cells := make([]int, axes), make([]int, axes), make([]int, axes)
	var visit func(axis, peer int, ghost bool)
	visit = func(axis, peer int, ghost bool) {
		if axis == axes {
			if ghost {
				extent := grid.InMemory(cells, l.Order)
				pairs = append(pairs, distributor.BoxPair{
					Rank: peer,
					Src:  distributor.Box{Start: grid.InMemory(src, l.Order), Extent: extent},
					Dst:  distributor.Box{Start: grid.InMemory(dst, l.Order), Extent: extent},
				})
			}
			return
		}
		choices, home := along[axis].all, along[axis].home
		if ghost && !s.Corners {
			choices = choices[:home]
		}
		for i, c := range choices {
			src[axis], dst[axis], cells[axis] = c.src, c.dst, c.cells
			visit(axis+1, peer*l.Parts[axis]+c.part, ghost || i >= home)
		}
	}
	visit(0, 0, false)
	return pairs, nil
}
