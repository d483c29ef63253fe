package patch

import (
	"fmt"
	"math"
	"slices"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/mem"
	"github.com/ferrycomm/ferry/layout"
)

// Set is an array kept as blocks, any number on a rank. They may leave gaps, overlap, be empty, and
// reach past a periodic edge. A rank keeps its padded blocks end to end in one view, in the order
// of Blocks and each row-major, so a plan for a Set is an ordinary Plan.
type Set struct {
	// Shape is the global extents.
	Shape []int
	// Periodic says which axes wrap round. Nil means none.
	Periodic []bool
	// Blocks lists those of all ranks, without their ghosts.
	Blocks []layout.Block
	// Ranks is the rank of each block.
	Ranks []int
	// Ghosts is the number of ghost layers on each side of a block, by axis. Nil means none.
	Ghosts []int
}

// far bounds coordinates, extents and the cells of all blocks, so that sums of them cannot overflow.
const far = math.MaxInt / 16

// Validate reports what is wrong with the set, if anything. It is local.
func (s Set) Validate() error { return fault.In("patch: Validate", s.check()) }

func (s Set) check() error {
	axes := len(s.Shape)
	switch {
	case axes < 1 || axes > buffers.MaxAxes:
		return fault.Invalid("Shape has %d axes, but needs from 1 to %d", axes, buffers.MaxAxes)
	case !inRange(s.Shape):
		return fault.Invalid("Shape %v is negative or too large", s.Shape)
	case len(s.Periodic) != 0 && len(s.Periodic) != axes:
		return fault.Invalid("Periodic has %d axes, but Shape has %d", len(s.Periodic), axes)
	case len(s.Ghosts) != 0 && len(s.Ghosts) != axes:
		return fault.Invalid("Ghosts has %d axes, but Shape has %d", len(s.Ghosts), axes)
	case !inRange(s.Ghosts):
		return fault.Invalid("Ghosts %v is negative or too large", s.Ghosts)
	case len(s.Ranks) != len(s.Blocks):
		return fault.Invalid("there are %d Blocks, but %d Ranks", len(s.Blocks), len(s.Ranks))
	}
	cells := 0
	for i, b := range s.Blocks {
		if err := s.checkBlock(b); err != nil {
			return fault.Invalid("Blocks[%d]: %w", i, err)
		}
		if s.Ranks[i] < 0 {
			return fault.Invalid("Ranks[%d] is %d", i, s.Ranks[i])
		}
		cells += s.cells(b)
		if cells > far {
			return fault.Invalid("the blocks have too many cells, with their ghosts")
		}
	}
	return nil
}

func inRange(extents []int) bool {
	return !slices.ContainsFunc(extents, func(n int) bool { return n < 0 || n > far })
}

func (s Set) checkBlock(b layout.Block) error {
	if len(b.Start) != len(s.Shape) || len(b.Extent) != len(s.Shape) {
		return fault.Invalid("%+v needs %d axes, as Shape has", b, len(s.Shape))
	}
	if !inRange(b.Extent) {
		return fault.Invalid("Extent %v is negative or too large", b.Extent)
	}
	points := 1.0
	for axis, start := range b.Start {
		if start < -far || start > far {
			return fault.Invalid("Start %v is too far from the origin", b.Start)
		}
		if !s.wraps(axis) && (start < 0 || start+b.Extent[axis] > s.Shape[axis]) {
			return fault.Invalid("%+v leaves the shape %v along axis %d, which does not wrap round", b, s.Shape, axis)
		}
		points *= float64(max(1, s.padded(b, axis)))
	}
	if points > far {
		return fault.Invalid("Extent %v has too many cells, with Ghosts %v", b.Extent, s.Ghosts)
	}
	return nil
}

// checkOn is check for a Comm of so many ranks.
func (s Set) checkOn(ranks int) error {
	if err := s.check(); err != nil {
		return err
	}
	if i := slices.IndexFunc(s.Ranks, func(rank int) bool { return rank >= ranks }); i >= 0 {
		return fault.Invalid("Ranks[%d] is %d, but there are only %d ranks", i, s.Ranks[i], ranks)
	}
	return nil
}

// wraps reports whether an axis is periodic, and has points to repeat.
func (s Set) wraps(axis int) bool {
	return len(s.Periodic) != 0 && s.Periodic[axis] && s.Shape[axis] > 0
}

func (s Set) ghosts(axis int) int {
	if len(s.Ghosts) == 0 {
		return 0
	}
	return s.Ghosts[axis]
}

// padded returns a block's extent along an axis, with its ghosts.
func (s Set) padded(b layout.Block, axis int) int { return b.Extent[axis] + 2*s.ghosts(axis) }

// cells returns the size of a block, with its ghosts.
func (s Set) cells(b layout.Block) int {
	n := 1
	for axis := range b.Extent {
		n *= s.padded(b, axis)
	}
	return n
}

// offsets returns where each of a rank's blocks starts, and the length of all.
func (s Set) offsets(rank int) (offsets []int, length int) {
	for i, b := range s.Blocks {
		if s.Ranks[i] == rank {
			offsets = append(offsets, length)
			length += s.cells(b)
		}
	}
	return offsets, length
}

// Len returns the number of cells in a rank's blocks, with their ghosts, which is the length
// of its view. It is local. If the set is not valid, the result is 0.
func (s Set) Len(rank int) int {
	if s.check() != nil {
		return 0
	}
	_, length := s.offsets(rank)
	return length
}

// Offsets returns where each of a rank's blocks starts in its view, at its first ghost. It is
// local. If the set is not valid, the result is nil.
func (s Set) Offsets(rank int) []int {
	if s.check() != nil {
		return nil
	}
	offsets, _ := s.offsets(rank)
	return offsets
}

// Views returns each of a rank's blocks, with its ghosts, as a part of the view that holds them all.
// It is local. The first axis of all has the rank's [Set.Len], and the others are kept whole.
func Views[T any](all buffers.View[T], s Set, rank int) ([]buffers.View[T], error) {
	const name = "patch: Views"
	if err := s.check(); err != nil {
		return nil, fault.In(name, err)
	}
	whole := mem.Erase(mem.Typed[T](all))
	offsets, length := s.offsets(rank)
	if whole.Axes == 0 || whole.Shape()[0] != length {
		return nil, fault.In(name, fault.Invalid("the view has the shape %v, but rank %d needs one that starts with %d", all.Shape(), rank, length))
	}
	if axes := len(s.Shape) + whole.Axes - 1; axes > buffers.MaxAxes {
		return nil, fault.In(name, fault.Invalid("a block would have %d axes, but a view has at most %d", axes, buffers.MaxAxes))
	}
	views, shape := make([]buffers.View[T], 0, len(offsets)), make([]int, len(s.Shape))
	for i, b := range s.Blocks {
		if s.Ranks[i] != rank {
			continue
		}
		for axis := range shape {
			shape[axis] = s.padded(b, axis)
		}
		views = append(views, buffers.View[T](mem.As[T](whole.Unflatten(offsets[len(views)], shape))))
	}
	return views, nil
}

// terms describes a valid set in a line. Two read the same if they mean the same.
func (s Set) terms() string {
	periodic, ghosts := make([]bool, len(s.Shape)), make([]int, len(s.Shape))
	copy(periodic, s.Periodic)
	copy(ghosts, s.Ghosts)
	var blocks, ranks uint64
	for i, b := range s.Blocks {
		for axis, start := range b.Start {
			blocks = group.Mix(group.Mix(blocks, uint64(start)), uint64(b.Extent[axis]))
		}
		ranks = group.Mix(ranks, uint64(s.Ranks[i]))
	}
	return fmt.Sprintf("shape %v, periodic %v, ghosts %v, %d blocks with the hash %x, ranks with the hash %x",
		s.Shape, periodic, ghosts, len(s.Blocks), blocks, ranks)
}
