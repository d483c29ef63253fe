// Package layout describes how a global N-dimensional array is cut into one block
// for each rank, and how a block lies in memory.
//
// Axes have two numberings. Global axes are those of [Layout.Shape], and are the same
// in every layout of an array. Memory order is that of a rank's view: its axis i is
// global axis Order[i], and the last is fastest. Everything here is by global axis,
// except for [Layout.LocalShape].
//
// Nothing here is collective. Errors match comm.ErrInvalid.
package layout

import (
	"fmt"
	"math"
	"slices"

	"github.com/ferrycomm/ferry/internal/fault"
)

const (
	maxPoints = math.MaxInt / 4 // which leaves room for arithmetic on coordinates
	maxRanks  = math.MaxInt32
)

// Layout cuts a global array into one block for each rank. Ranks are numbered
// row-major over Parts, by global axis, whatever the Order.
type Layout struct {
	// Shape is the global extents.
	Shape []int
	// Parts is the number of blocks along each axis. Their product, with Idle, is the number of ranks.
	Parts []int
	// Order lists the axes from slowest to fastest in memory. Nil means 0, 1, 2...
	Order []int
	// Cuts gives, for an axis, where each of its parts starts: the first at 0, and
	// none before the one before it. Nil, for one axis or for all, means near-equal
	// parts: of n points in p parts, the first n mod p have one point more.
	Cuts [][]int
	// Idle is the number of further ranks, after those of Parts, which hold nothing. It puts
	// an array on fewer ranks than a Comm has, as for the coarse levels of multigrid.
	Idle int
}

// Block is a box of a global array: along each global axis, Extent points from Start.
type Block struct{ Start, Extent []int }

// Validate reports what is wrong with the layout, if anything. It is local. Empty
// axes and empty parts are valid.
func (l Layout) Validate() error { return fault.In("layout: Validate", l.check()) }

func (l Layout) check() error {
	axes := len(l.Shape)
	switch {
	case axes == 0:
		return fault.Invalid("Shape has no axes")
	case slices.Min(l.Shape) < 0:
		return fault.Invalid("Shape %v has a negative extent", l.Shape)
	case exceeds(l.Shape, maxPoints):
		return fault.Invalid("Shape %v has too many points", l.Shape)
	case len(l.Parts) != axes || slices.Min(l.Parts) < 1:
		return fault.Invalid("Parts is %v, but needs a positive number for each of %d axes", l.Parts, axes)
	case exceeds(l.Parts, maxRanks):
		return fault.Invalid("Parts %v makes too many blocks", l.Parts)
	case l.Idle < 0 || l.Idle > maxRanks-l.blocks():
		return fault.Invalid("Idle is %d, which is negative or makes too many ranks", l.Idle)
	case len(l.Order) != 0 && (len(l.Order) != axes || !distinctAxes(l.Order, axes)):
		return fault.Invalid("Order %v is not a permutation of %d axes", l.Order, axes)
	case len(l.Cuts) != 0 && len(l.Cuts) != axes:
		return fault.Invalid("Cuts has %d axes, but Shape has %d", len(l.Cuts), axes)
	}
	for axis, cuts := range l.Cuts {
		switch {
		case len(cuts) == 0:
		case len(cuts) != l.Parts[axis]:
			return fault.Invalid("Cuts[%d] has %d starts, but that axis has %d parts", axis, len(cuts), l.Parts[axis])
		case cuts[0] != 0 || !slices.IsSorted(cuts) || cuts[len(cuts)-1] > l.Shape[axis]:
			return fault.Invalid("Cuts[%d] is %v, but must start at 0, not decrease and not pass %d", axis, cuts, l.Shape[axis])
		}
	}
	return nil
}

// exceeds reports whether the product of the positive factors is above a limit.
func exceeds(factors []int, limit int) bool {
	for _, f := range factors {
		limit /= max(f, 1)
	}
	return limit == 0
}

// distinctAxes reports whether a list names only axes below n, and none twice.
func distinctAxes(list []int, n int) bool {
	for i, axis := range list {
		if axis < 0 || axis >= n || slices.Contains(list[:i], axis) {
			return false
		}
	}
	return true
}

// Ranks returns the number of ranks, which is the product of Parts, plus Idle. It is local.
func (l Layout) Ranks() int { return l.blocks() + l.Idle }

func (l Layout) blocks() int {
	blocks := 1
	for _, parts := range l.Parts {
		blocks *= parts
	}
	return blocks
}

// Span returns the points along a global axis that one of its parts holds: those from
// lo up to hi. It is local, and takes constant time. If there is no such part, both are 0.
func (l Layout) Span(axis, part int) (lo, hi int) {
	if axis < 0 || axis >= min(len(l.Shape), len(l.Parts)) || part < 0 || part >= l.Parts[axis] {
		return 0, 0
	}
	return l.start(axis, part), l.start(axis, part+1)
}

// start returns where a part starts, or for the part after the last, where the axis ends.
func (l Layout) start(axis, part int) int {
	if axis < len(l.Cuts) && part < len(l.Cuts[axis]) {
		return l.Cuts[axis][part]
	}
	return l.evenStart(axis, part)
}

func (l Layout) evenStart(axis, part int) int {
	n, parts := l.Shape[axis], l.Parts[axis]
	return n/parts*part + min(part, n%parts)
}

// Block returns the points that a rank holds. It is local. An idle rank has an Extent of 0
// along every axis. If the layout is not valid or has no such rank, the result is the zero Block.
func (l Layout) Block(rank int) Block {
	if l.check() != nil || rank < 0 || rank >= l.Ranks() {
		return Block{}
	}
	b := Block{make([]int, len(l.Shape)), make([]int, len(l.Shape))}
	if rank >= l.blocks() {
		return b
	}
	for axis, parts := range slices.Backward(l.Parts) {
		lo, hi := l.Span(axis, rank%parts)
		b.Start[axis], b.Extent[axis] = lo, hi-lo
		rank /= parts
	}
	return b
}

// LocalShape returns the extents of a rank's block in memory order, which is the
// shape of its view. It is local. Where [Layout.Block] gives the zero Block, it gives nil.
func (l Layout) LocalShape(rank int) []int {
	extent := l.Block(rank).Extent
	if extent == nil {
		return nil
	}
	shape := make([]int, len(extent))
	for i, axis := range l.order() {
		shape[i] = extent[axis]
	}
	return shape
}

// order returns Order, with the default written out.
func (l Layout) order() []int {
	if len(l.Order) != 0 {
		return l.Order
	}
	order := make([]int, len(l.Shape))
	for i := range order {
		order[i] = i
	}
	return order
}

// String describes the layout: "shape [7 4], parts [3 1], order [0 1]". It is local.
// Two valid layouts read the same exactly if they mean the same, so cuts are shown
// only where they differ from near-equal parts.
func (l Layout) String() string {
	text, valid := fmt.Sprintf("shape %v, parts %v, order %v", l.Shape, l.Parts, l.order()), l.check() == nil
	for axis, cuts := range l.Cuts {
		for part, start := range cuts {
			if !valid || start != l.evenStart(axis, part) {
				text += fmt.Sprintf(", axis %d cut at %v", axis, cuts)
				break
			}
		}
	}
	if l.Idle != 0 {
		text += fmt.Sprintf(", %d idle", l.Idle)
	}
	return text
}
