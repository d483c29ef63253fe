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

// stretches returns the places of one part's cells along an axis: first the part's
// own interior, and then those among ghosts. It stops once there are too many.
func stretches(l layout.Layout, axis, own, width int, periodic bool) []stretch {
	lo, hi := l.Span(axis, own)
	n, all := l.Shape[axis], []stretch{{own, width, width, hi - lo}}
	if width == 0 {
		return all
	}
	reach := 0
	if periodic {
		reach = (width + n - 1) / n * n
	}
	for shift := -reach; shift <= reach && len(all) <= maxBoxes+1; shift += n {
		first := sort.Search(l.Parts[axis], func(part int) bool {
			_, end := l.Span(axis, part)
			return end+width > lo+shift
		})
		for part := first; part < l.Parts[axis]; part++ {
			start, end := l.Span(axis, part)
			from, to := max(lo+shift, start-width), min(hi+shift, end+width)
			if from >= to {
				break
			}
			if part != own || shift != 0 {
				all = append(all, stretch{part, from - shift - lo + width, from - start + width, to - from})
			}
		}
	}
	return all
}

// pairs returns the boxes that a rank sends. Each has one stretch of every axis, and
// is a face if just one of those is among ghosts.
func (s Spec) pairs(l layout.Layout, rank int) ([]distributor.BoxPair, error) {
	if slices.Contains(l.Block(rank).Extent, 0) {
		return nil, nil
	}
	axes, periodic := len(l.Shape), s.periodic()
	along, boxes := make([][]stretch, axes), 1
	for axis, parts := range slices.Backward(l.Parts) {
		along[axis] = stretches(l, axis, rank%parts, s.Width[axis], periodic[axis])
		rank /= parts
		each := 1
		if s.Corners {
			each = boxes
		}
		if len(along[axis])-1 > (maxBoxes+1-boxes)/each {
			return nil, fault.Invalid("Width %v on the shape %v needs more than %d boxes from one rank", s.Width, l.Shape, maxBoxes)
		}
		boxes += each * (len(along[axis]) - 1)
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
		choices := along[axis]
		if ghost && !s.Corners {
			choices = choices[:1]
		}
		for i, c := range choices {
			src[axis], dst[axis], cells[axis] = c.src, c.dst, c.cells
			visit(axis+1, peer*l.Parts[axis]+c.part, ghost || i > 0)
		}
	}
	visit(0, 0, false)
	return pairs, nil
}
