package patch

import (
	"maps"
	"slices"

	"github.com/ferrycomm/ferry/internal/boxes"
	"github.com/ferrycomm/ferry/internal/coll"
	"github.com/ferrycomm/ferry/internal/exchange"
	"github.com/ferrycomm/ferry/internal/move"
)

// edges gathers the boxes that reach a rank's blocks of one array from those of another.
//
// They are added block by block, and within a block in row-major order of its periodic parts.
// So boxes that leave one cell come by ascending slot here, which is the order in which the reverse combines them.
type edges struct {
	to, from *array
	rank     int
	sources  map[int]*source // by rank
	pieces   map[kind]*piece
}

// source is the boxes that come from one rank.
type source struct {
	pieces []*piece
	// sequence has the piece of each box.
	sequence []int
}

// kind is what the boxes of a piece have in common.
type kind struct {
	rank, dstStrides, srcStrides int
	extent                       vector
}

// piece is the boxes of one kind, by the slots at which they start.
type piece struct {
	kind
	source   *source
	index    int // among the source's
	dst, src []int
}

func newEdges(to, from *array, rank int) *edges {
	return &edges{to: to, from: from, rank: rank, sources: map[int]*source{}, pieces: map[kind]*piece{}}
}

// add adds the edges for the points of a box.
func (e *edges) add(b boxes.Box, dst place, src holder) {
	k := kind{rank: src.rank, dstStrides: dst.strides, srcStrides: src.strides}
	for axis, s := range b {
		k.extent[axis] = s.Hi - s.Lo
	}
	p := e.pieces[k]
	if p == nil {
		if e.sources[k.rank] == nil {
			e.sources[k.rank] = new(source)
		}
		s := e.sources[k.rank]
		p = &piece{kind: k, source: s, index: len(s.pieces)}
		e.pieces[k], s.pieces = p, append(s.pieces, p)
	}
	p.dst = push(p.dst, e.to.slot(dst, b))
	p.src = push(p.src, e.from.slot(src.place, b))
	p.source.sequence = push(p.source.sequence, p.index)
}

// push is append, but doubles even a long list, and so copies it far less often.
func push(list []int, x int) []int {
	if len(list) == cap(list) {
		list = slices.Grow(list, len(list))
	}
	return append(list, x)
}

// addFromOwners has the rank's ghosts, or else its cells, take their points from the first cells that hold them.
// Within one array, no cell takes its point from itself.
func (e *edges) addFromOwners(ghosts bool) {
	var (
		found []int
		dst   place
		src   holder
	)
	o, w, axes := newOwners(e.from), e.to.newWrapper(), len(e.to.Shape)
	whole, cells, common := make(boxes.Box, axes), make(boxes.Box, axes), make(boxes.Box, axes)
	add := func(b boxes.Box) { e.add(b, dst, src) }
	for block, rank := range e.to.Ranks {
		if rank != e.rank {
			continue
		}
		e.to.box(whole, block, ghosts)
		w.each(whole, func() {
			dst = e.to.shifted(block, &w.shift)
			e.to.box(cells, block, false)
			for axis, s := range cells {
				cells[axis] = boxes.Span{Lo: s.Lo - w.shift[axis], Hi: s.Hi - w.shift[axis]}
			}
			found = o.tree.Search(found[:0], w.part)
			for _, region := range found {
				src = o.holders[region]
				common.Intersect(w.part, o.regions.At(region))
				switch {
				case e.to == e.from && src.rank == rank && e.from.slot(src.place, common) == e.to.slot(dst, common): // the cells themselves
				case ghosts && common.Meets(cells) && !cells.Empty():
					common.Subtract([]boxes.Box{cells}, add)
				default:
					add(common)
				}
			}
		})
	}
}

// addIdentity has each of the rank's cells take its own value.
func (e *edges) addIdentity() {
	cells := make(boxes.Box, len(e.to.Shape))
	for block, rank := range e.to.Ranks {
		e.to.box(cells, block, false)
		if rank == e.rank && !cells.Empty() {
			e.add(cells, e.to.places[block], holder{rank, e.to.places[block]})
		}
	}
}

// newEnd returns a rank's end of a plan on an array, with no links yet.
func newEnd(a *array, rank int) *exchange.End {
	offsets, length := a.offsets(rank)
	extents := make([]int, 0, len(offsets)*len(a.Shape))
	for i, b := range a.Blocks {
		for axis := 0; a.Ranks[i] == rank && axis < len(a.Shape); axis++ {
			extents = append(extents, a.padded(b, axis))
		}
	}
	return &exchange.End{Shape: []int{length}, Patches: &exchange.Patches{Axes: len(a.Shape), Offsets: offsets, Extents: extents}}
}

// repeat returns the pattern of a box at some starts, in blocks with the given strides.
func repeat(extent []int, strides *vector, starts []int) *move.Pattern {
	dims := make([]move.Dim, 0, len(extent))
	for axis, n := range slices.Backward(extent) {
		dims = append(dims, move.Dim{Extent: n, Stride: strides[axis]})
	}
	return move.Repeat(dims, starts)
}

// dstEnd returns the rank's destination end, and what it asks of each source. A request has the number
// of pieces; for each its strides, its number of boxes, its extents and its starts; and then the sequence.
func (e *edges) dstEnd() (*exchange.End, []coll.Message) {
	var requests []coll.Message
	end, axes := newEnd(e.to, e.rank), len(e.to.Shape)
	end.Unique = true
	for _, rank := range slices.Sorted(maps.Keys(e.sources)) {
		s, link := e.sources[rank], exchange.Link{Rank: rank}
		words := append(make([]int, 0, 1+len(s.pieces)*(2+axes)+2*len(s.sequence)), len(s.pieces))
		for _, p := range s.pieces {
			link.Pieces = append(link.Pieces, repeat(p.extent[:axes], &e.to.strides[p.dstStrides], p.dst))
			words = append(words, p.srcStrides, len(p.src))
			words = append(words, p.extent[:axes]...)
			words = append(words, p.src...)
		}
		end.Links = append(end.Links, link)
		requests = append(requests, coll.Message{Rank: rank, Words: append(words, s.sequence...)})
	}
	return end, requests
}

// srcEnd returns the source end that serves the requests of all ranks, and keeps their words.
func (e *edges) srcEnd(requests []coll.Message) *exchange.End {
	end, axes := newEnd(e.from, e.rank), len(e.from.Shape)
	for _, r := range requests {
		link, words := exchange.Link{Rank: r.Rank}, r.Words[1:]
		for range r.Words[0] {
			strides, count, extent, starts := words[0], words[1], words[2:][:axes], words[2+axes:]
			link.Pieces = append(link.Pieces, repeat(extent, &e.from.strides[strides], starts[:count]))
			words = starts[count:]
		}
		link.Sequence = words
		end.Links = append(end.Links, link)
	}
	return end
}
