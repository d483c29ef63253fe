package exchange

import (
	"slices"
	"sort"

	"github.com/ferrycomm/ferry/internal/boxes"
	"github.com/ferrycomm/ferry/internal/mem"
	"github.com/ferrycomm/ferry/internal/move"
)

// A placed box of Patches has one more axis before those of its block, on which it holds just the block's
// offset, with a stride of 1. So boxes of different blocks never meet, and a slot is still coordinates times strides.

func (p *Patches) shape(block int) []int { return p.Extents[block*p.Axes:][:p.Axes] }

// Blocks returns Patches of the same blocks, for another end.
func (p *Patches) Blocks() *Patches {
	return &Patches{Axes: p.Axes, Offsets: p.Offsets, Extents: p.Extents}
}

// SameBlocks reports whether two ends cut their slots into the same blocks.
func (p *Patches) SameBlocks(o *Patches) bool {
	return p.Axes == o.Axes && slices.Equal(p.Extents, o.Extents)
}

// AppendPlaced appends one of the boxes of a piece, placed.
func (p *Patches) AppendPlaced(list *boxes.List, piece *move.Pattern, index int) {
	r := repeat{piece: piece, index: index}
	offset := p.Offsets[p.blockOf(r.start())]
	list.Spans = append(list.Spans, boxes.Span{Lo: offset, Hi: offset + 1})
	r.appendBox(list, offset)
}

// placedBoxes returns all those of an end of Patches.
func (e *End) placedBoxes() boxes.List {
	all := boxes.List{Axes: e.BoxAxes()}
	for _, piece := range e.pieces() {
		for index := range piece.Boxes() {
			e.Patches.AppendPlaced(&all, piece, index)
		}
	}
	return all
}

// place appends boxes of a block, placed.
func (p *Patches) place(list *boxes.List, block int, within boxes.List) {
	for i := range within.Len() {
		list.Spans = append(list.Spans, boxes.Span{Lo: p.Offsets[block], Hi: p.Offsets[block] + 1})
		list.Append(within.At(i))
	}
}

// BoxAxes returns the number of axes that the end's boxes have. Here and below, those of Patches are placed.
func (e *End) BoxAxes() int {
	if e.Patches != nil {
		return 1 + e.Patches.Axes
	}
	return len(e.Shape)
}

// Strides returns those of one of the end's boxes.
func (e *End) Strides(b boxes.Box) []int {
	if p := e.Patches; p != nil {
		return append([]int{1}, RowMajor(p.shape(p.blockOf(b[0].Lo)))...)
	}
	return RowMajor(e.Shape)
}

// RowMajor returns the strides of a shape.
func RowMajor(shape []int) []int {
	strides := make([]int, len(shape))
	for axis := range strides {
		strides[axis] = mem.Product(shape[axis+1:])
	}
	return strides
}

// Cover returns disjoint boxes that hold just some ascending slots of the end.
func (e *End) Cover(slots []int) boxes.List {
	p := e.Patches
	if p == nil {
		return boxes.Cover(slots, e.Shape)
	}
	all := boxes.List{Axes: e.BoxAxes()}
	for len(slots) > 0 {
		block := p.blockOf(slots[0])
		inside := slices.Clone(slots[:sort.SearchInts(slots, p.Offsets[block]+mem.Product(p.shape(block)))])
		for i := range inside {
			inside[i] -= p.Offsets[block]
		}
		p.place(&all, block, boxes.Cover(inside, p.shape(block)))
		slots = slots[len(inside):]
	}
	return all
}

// CoverRegion is Cover for the slots in disjoint boxes of the end's Shape.
func (e *End) CoverRegion(region boxes.List) boxes.List {
	p := e.Patches
	if p == nil {
		return region
	}
	all := boxes.List{Axes: e.BoxAxes()}
	for _, run := range region.Spans {
		for run.Lo < run.Hi {
			block := p.blockOf(run.Lo)
			offset, shape := p.Offsets[block], p.shape(block)
			end := min(run.Hi, offset+mem.Product(shape))
			p.place(&all, block, boxes.CoverRun(boxes.Span{Lo: run.Lo - offset, Hi: end - offset}, shape))
			run.Lo = end
		}
	}
	return all
}
