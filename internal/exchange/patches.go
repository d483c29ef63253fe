package exchange

import (
	"iter"
	"sort"

	"github.com/ferrycomm/ferry/internal/boxes"
	"github.com/ferrycomm/ferry/internal/move"
)

// Patches describes an end whose slots are row-major blocks, end to end. Its pieces are from
// move.Repeat, with a dim for every axis, and each of their boxes lies within one block.
type Patches struct {
	Axes int
	// Offsets is where each block starts, and Extents has their shapes end to end.
	Offsets, Extents []int
	// Apart is an end that shares no slot with this one, or nil.
	Apart *End
}

// repeat is one of the boxes of a piece.
type repeat struct {
	piece *move.Pattern
	// index is its place in the piece, and edge that of its first edge in the link.
	index, edge int
}

func (r repeat) start() int { return r.piece.Start(r.index) }

func (r repeat) count() int { return r.piece.Count / r.piece.Boxes() }

// repeats yields the boxes of a link that has a Sequence, in that order.
func (l *Link) repeats() iter.Seq[repeat] {
	return func(yield func(repeat) bool) {
		next, edge := make([]repeat, len(l.Pieces)), 0
		for i, p := range l.Pieces {
			next[i] = repeat{piece: p, edge: edge}
			edge += p.Count
		}
		for _, piece := range l.Sequence {
			r := &next[piece]
			if !yield(*r) {
				return
			}
			r.index++
			r.edge += r.count()
		}
	}
}

// blockOf returns the block that a slot is in.
func (p *Patches) blockOf(slot int) int { return sort.SearchInts(p.Offsets, slot+1) - 1 }

// byBlock returns the boxes of an end in each of its blocks, in combining order.
func (e *End) byBlock() [][]repeat {
	all := make([][]repeat, len(e.Patches.Offsets))
	for i := range e.Links {
		for r := range e.Links[i].repeats() {
			block := e.Patches.blockOf(r.start())
			all[block] = append(all[block], r)
		}
	}
	return all
}

// appendBox appends the box's coordinates in a block that starts at an offset.
func (r repeat) appendBox(list *boxes.List, offset int) {
	dims, rest := r.piece.Dims(), r.start()-offset
	for i := len(dims) - 1; i >= 0; i-- {
		lo := rest / dims[i].Stride
		rest -= lo * dims[i].Stride
		list.Spans = append(list.Spans, boxes.Span{Lo: lo, Hi: lo + dims[i].Extent})
	}
}

// patchLayers returns for each piece the layer of each of its boxes. It leaves out the pieces that meet nothing.
func (e *End) patchLayers() map[*move.Pattern][]int {
	var tree boxes.Tree
	list, layersOf := boxes.List{Axes: len(e.Links[0].Pieces[0].Dims())}, map[*move.Pattern][]int{}
	for block, repeats := range e.byBlock() {
		list.Spans = list.Spans[:0]
		for _, r := range repeats {
			r.appendBox(&list, e.Patches.Offsets[block])
		}
		for i, layer := range tree.Layers(list) {
			r := repeats[i]
			if layersOf[r.piece] == nil {
				layersOf[r.piece] = make([]int, r.piece.Boxes())
			}
			layersOf[r.piece][r.index] = layer
		}
	}
	return layersOf
}

// layerPatches is layer for an end of Patches. The boxes of a piece that are in one layer stay one pattern.
func (m *merge) layerPatches(e *End) {
	layersOf := e.patchLayers()
	for _, p := range e.pieces() {
		if layersOf[p] == nil {
			continue
		}
		m.land(p)
		var slots, items [][]int // by layer
		count := p.Count / p.Boxes()
		for box, layer := range layersOf[p] {
			for len(slots) <= layer {
				slots, items = append(slots, nil), append(items, nil)
			}
			slots[layer] = append(slots[layer], p.Start(box))
			items[layer] = append(items[layer], m.at[p]+box*count)
		}
		for layer := range slots {
			if layer == len(m.layers) {
				m.layers = append(m.layers, nil)
			}
			if slots[layer] != nil {
				landed := move.Repeat([]move.Dim{{Extent: count, Stride: 1}}, items[layer])
				m.layers[layer] = append(m.layers[layer], placing{move.Repeat(p.Dims(), slots[layer]), landed})
			}
		}
	}
}
