package distributor

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"

	"github.com/ferrycomm/ferry/internal/boxes"
	"github.com/ferrycomm/ferry/internal/coll"
	"github.com/ferrycomm/ferry/internal/exchange"
	"github.com/ferrycomm/ferry/internal/keys"
	"github.com/ferrycomm/ferry/internal/move"
)

// Between ends of Patches, boxEdges have placed boxes: their first axis names a block. No axes are turned.

// patchArrivalsIn is boxArrivalsIn for a plan of patches. Each end knows only its own boxes,
// so the destination asks for the other end of each by its piece and its place there.
func (b builder) patchArrivalsIn(ctx context.Context, p exchange.Plan, region boxes.List) ([]boxEdges, error) {
	var (
		tree      boxes.Tree
		found     []int
		edges     []boxEdges
		questions []coll.Message
	)
	tree.Build(region)
	n, axes := region.Axes, identity(region.Axes)
	whole, ends := boxes.List{Axes: n}, []*farEnd(nil)
	for _, l := range p.Dst().Links {
		var words []int
		for i, piece := range l.Pieces {
			for index := range piece.Boxes() {
				whole.Spans = whole.Spans[:0]
				p.Dst().Patches.AppendPlaced(&whole, piece, index)
				found = tree.Search(found[:0], whole.At(0))
				if len(found) == 0 {
					continue
				}
				far := &farEnd{rank: l.Rank, axes: axes, shift: make([]int, n)}
				for axis, s := range whole.Spans {
					far.shift[axis] = -s.Lo
				}
				words, ends = append(words, i, index), append(ends, far)
				for _, j := range found {
					common := make(boxes.Box, n)
					common.Intersect(whole.At(0), region.At(j))
					edges = append(edges, boxEdges{common, far})
				}
			}
		}
		if words != nil {
			questions = append(questions, coll.Message{Rank: l.Rank, Words: words})
		}
	}
	answers, err := b.ask(ctx, questions, func(in []coll.Message) {
		for i, m := range in {
			in[i].Words = describeBoxes(p.Src(), m)
		}
	})
	if err != nil {
		return nil, err
	}
	for _, m := range answers {
		for w := range slices.Chunk(m.Words, 2*n) {
			for axis, start := range w[:n] {
				ends[0].shift[axis] += start
			}
			ends[0].strides, ends = w[n:], ends[1:]
		}
	}
	return edges, nil
}

// describeBoxes returns the start and the strides of each box that a rank asks about.
func describeBoxes(src *exchange.End, question coll.Message) []int {
	pieces, box := src.Links[src.Find(question.Rank)].Pieces, boxes.List{Axes: src.BoxAxes()}
	words := make([]int, 0, len(question.Words)*box.Axes)
	for w := range slices.Chunk(question.Words, 2) {
		box.Spans = box.Spans[:0]
		src.Patches.AppendPlaced(&box, pieces[w[0]], w[1])
		for _, s := range box.Spans {
			words = append(words, s.Lo)
		}
		words = append(words, src.Strides(box.At(0))...)
	}
	return words
}

// patchPiece is boxes of one rank that are alike at both ends, by the slots at which they start.
type patchPiece struct {
	extent, strides, farStrides []int // without the first axis
	starts, farStarts           []int
}

func repeated(extent, strides, starts []int) *move.Pattern {
	var dims []move.Dim
	for axis, n := range slices.Backward(extent) {
		dims = append(dims, move.Dim{Extent: n, Stride: strides[axis]})
	}
	return move.Repeat(dims, starts)
}

func firstSlot(b boxes.Box, strides []int) (slot int) {
	for axis, s := range b {
		slot += s.Lo * strides[axis]
	}
	return slot
}

// compareBlocks orders edges by their block at the far end, and then by that here.
func compareBlocks(x, y boxEdges) int {
	return cmp.Or(cmp.Compare(x.here[0].Lo+x.shift[0], y.here[0].Lo+y.shift[0]), cmp.Compare(x.here[0].Lo, y.here[0].Lo))
}

// piecesOf returns the pieces of one rank's edges, and their Sequence here and there.
//
// Between two blocks, edges combine here by ascending shift, and there by descending. So such edges
// share a piece only if they have one shift, which leaves each piece in order for both ends.
func piecesOf(dst *exchange.End, edges []boxEdges) (pieces []patchPiece, sequence, farSequence []int) {
	slices.SortFunc(edges, func(x, y boxEdges) int { return cmp.Or(compareBlocks(x, y), slices.Compare(x.shift, y.shift)) })
	var (
		kinds         = map[string]int{}
		kind          []byte
		strides       []int
		first, shifts int // of the current two blocks
	)
	for i, x := range edges {
		if i == 0 || compareBlocks(edges[i-1], x) != 0 {
			slices.Reverse(farSequence[first:])
			first, shifts, strides = i, 0, dst.Strides(x.here)
		} else if !slices.Equal(edges[i-1].shift, x.shift) {
			shifts++
		}
		kind = binary.AppendVarint(kind[:0], int64(shifts))
		for axis, s := range x.here {
			for _, n := range [...]int{s.Hi - s.Lo, strides[axis], x.strides[axis]} {
				kind = binary.AppendVarint(kind, int64(n))
			}
		}
		index, known := kinds[string(kind)]
		if !known {
			index = len(pieces)
			kinds[string(kind)] = index
			pieces = append(pieces, patchPiece{extent: boxOf(x.here).Extent[1:], strides: strides[1:], farStrides: x.strides[1:]})
		}
		p := &pieces[index]
		p.starts, p.farStarts = append(p.starts, firstSlot(x.here, strides)), append(p.farStarts, firstSlot(x.far(), x.strides))
		sequence, farSequence = append(sequence, index), append(farSequence, index)
	}
	slices.Reverse(farSequence[first:])
	return pieces, sequence, farSequence
}

// linkPatches links both ends, which have their Patches already, from the edges that reach each rank. It is collective.
// A request has the number of pieces; for each its number of boxes, its extents, its strides and its starts; and then the sequence.
func (b builder) linkPatches(ctx context.Context, all []boxEdges) error {
	var requests []coll.Message
	ranks := make([]int, len(all))
	for i, x := range all {
		ranks[i] = x.rank
	}
	for _, g := range keys.Groups(ranks) {
		pieces, sequence, farSequence := piecesOf(b.Dst, keys.Take(all, g.Positions))
		l, words := exchange.Link{Rank: g.Key, Sequence: sequence}, []int{len(pieces)}
		for _, p := range pieces {
			l.Pieces = append(l.Pieces, repeated(p.extent, p.strides, p.starts))
			words = append(append(words, len(p.farStarts)), slices.Concat(p.extent, p.farStrides, p.farStarts)...)
		}
		b.Dst.Links = append(b.Dst.Links, l)
		requests = append(requests, coll.Message{Rank: g.Key, Words: append(words, farSequence...)})
	}
	in, err := b.Discover(ctx, requests)
	n := b.Src.Patches.Axes
	for _, m := range in {
		l, words := exchange.Link{Rank: m.Rank}, m.Words[1:]
		for range m.Words[0] {
			count, extent, strides, starts := words[0], words[1:][:n], words[1+n:][:n], words[1+2*n:]
			l.Pieces, words = append(l.Pieces, repeated(extent, strides, starts[:count])), starts[count:]
		}
		l.Sequence = words
		b.Src.Links = append(b.Src.Links, l)
	}
	return err
}
