package patch

import (
	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/internal/boxes"
	"github.com/ferrycomm/ferry/internal/fault"
)

// vector has a number for each axis, and then zeros.
type vector [buffers.MaxAxes]int

// array is a valid Set, with where each block lies in its rank's view.
type array struct {
	Set
	// periods has the extent of each axis that wraps round.
	periods vector
	places  []place // by block
	// strides has the distinct ones of all blocks.
	strides []vector
}

// place says that the cell at x of a block is in the slot origin + x·strides.
type place struct {
	origin  int
	strides int // an index into those of the array
}

func newArray(s Set, ranks int) *array {
	a := &array{Set: s, places: make([]place, len(s.Blocks))}
	for axis, n := range s.Shape {
		if s.wraps(axis) {
			a.periods[axis] = n
		}
	}
	known, lengths := map[vector]int{}, make([]int, ranks)
	for i, b := range s.Blocks {
		var strides vector
		origin, cells := lengths[s.Ranks[i]], 1
		for axis := len(s.Shape) - 1; axis >= 0; axis-- {
			strides[axis] = cells
			origin -= (b.Start[axis] - s.ghosts(axis)) * cells // an overflow here is undone in slot
			cells *= s.padded(b, axis)
		}
		lengths[s.Ranks[i]] += cells
		index, ok := known[strides]
		if !ok {
			index = len(a.strides)
			known[strides], a.strides = index, append(a.strides, strides)
		}
		a.places[i] = place{origin, index}
	}
	return a
}

// shifted returns the place of a block whose coordinates are less by a shift.
func (a *array) shifted(block int, shift *vector) place {
	p := a.places[block]
	for axis := range a.Shape {
		p.origin += shift[axis] * a.strides[p.strides][axis]
	}
	return p
}

// slot returns that of a box's first cell.
func (a *array) slot(p place, b boxes.Box) int {
	slot, strides := p.origin, &a.strides[p.strides]
	for axis, s := range b {
		slot += s.Lo * strides[axis]
	}
	return slot
}

// box sets b to a block's cells, and perhaps its ghosts.
func (a *array) box(b boxes.Box, block int, withGhosts bool) {
	start, extent := a.Blocks[block].Start, a.Blocks[block].Extent
	for axis := range b {
		ghosts := 0
		if withGhosts {
			ghosts = a.ghosts(axis)
		}
		b[axis] = boxes.Span{Lo: start[axis] - ghosts, Hi: start[axis] + extent[axis] + ghosts}
	}
}

// floor returns the highest multiple of a period that is not above x.
func floor(x, period int) int { return x - (x%period+period)%period }

// wrapper cuts boxes at the periodic edges of an array.
type wrapper struct {
	periods *vector
	// part is the box that is being visited, less the shift that takes it into the array.
	part  boxes.Box
	shift vector
}

func (a *array) newWrapper() *wrapper {
	return &wrapper{periods: &a.periods, part: make(boxes.Box, len(a.Shape))}
}

// each visits the parts of a box in row-major order.
func (w *wrapper) each(b boxes.Box, visit func()) {
	if !b.Empty() {
		w.from(0, b, visit)
	}
}

func (w *wrapper) from(axis int, b boxes.Box, visit func()) {
	if axis == len(b) {
		visit()
		return
	}
	s, period := b[axis], w.periods[axis]
	if period == 0 {
		w.part[axis] = s
		w.from(axis+1, b, visit)
		return
	}
	for shift := floor(s.Lo, period); shift < s.Hi; shift += period {
		w.part[axis], w.shift[axis] = boxes.Span{Lo: max(s.Lo-shift, 0), Hi: min(s.Hi-shift, period)}, shift
		w.from(axis+1, b, visit)
	}
}

// maxWraps bounds the parts of blocks that are longer than a periodic axis and its two neighbours.
// Each takes another box, so a mistaken extent could otherwise use up all memory.
const maxWraps = 1 << 20

// checkWraps reports a rank whose blocks, perhaps with their ghosts, wrap round too often.
func (a *array) checkWraps(rank int, withGhosts bool) error {
	b, wraps := make(boxes.Box, len(a.Shape)), 0
	for block := range a.Blocks {
		a.box(b, block, withGhosts)
		if a.Ranks[block] != rank || b.Empty() {
			continue
		}
		parts, usual := 1, 1
		for axis, s := range b {
			if period := a.periods[axis]; period > 0 {
				parts *= (floor(s.Hi-1, period)-floor(s.Lo, period))/period + 1
				usual *= 3
			}
		}
		wraps += max(0, parts-usual)
		if wraps > maxWraps {
			return fault.Invalid("the blocks of one rank wrap round the shape %v more than %d times, up to Blocks[%d]", a.Shape, maxWraps, block)
		}
	}
	return nil
}
