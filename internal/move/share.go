package move

import (
	"math"

	"github.com/ferrycomm/ferry/internal/elem"
	"github.com/ferrycomm/ferry/internal/keys"
	"github.com/ferrycomm/ferry/internal/mem"
	"github.com/ferrycomm/ferry/op"
)

// Share combines copies into their owners within one vector, and gives each copy the result, in one pass over the memory.
type Share struct {
	owners, copies *Pattern // those of one owner are side by side
}

// NewShare returns the share in which the slot copies[i] combines into owners[i], in that order, or nil if there are none.
func NewShare(owners, copies []int) *Share {
	if len(owners) == 0 {
		return nil
	}
	owners, order := keys.Sorted(owners, true)
	copies = keys.Take(copies, order)
	var starts, places []int
	for first, end := 0, 0; first < len(owners); first = end {
		for end < len(owners) && owners[end] == owners[first] {
			end++
		}
		starts, places = append(starts, first), append(places, place(copies[end-1], end-first))
	}
	starts = append(starts, len(owners))
	to, from, groups := make([]int, 0, len(owners)), make([]int, 0, len(owners)), new(elem.Groups)
	for _, g := range keys.Order(places) {
		first, end := starts[g], starts[g+1]
		to, from = append(to, owners[first:end]...), append(from, copies[first:end]...)
		groups.Append(owners[first], copies[first:end])
	}
	s := &Share{Listed(to), Listed(from)}
	s.owners.repeats, s.owners.list.groups = true, groups
	return s
}

// place orders an owner by its last copy, so that a pass reads ahead in order and finds the earlier
// copies in a cache. Within a stretch of the vector, owners with equally many copies go together.
func place(last, copies int) int {
	const stretchBits, sizeBits = 12, 6
	return (last>>stretchBits<<sizeBits|min(copies, 1<<sizeBits-1))<<stretchBits | last&(1<<stretchBits-1)
}

// Count returns the number of copies.
func (s *Share) Count() int {
	if s == nil {
		return 0
	}
	return s.copies.Count
}

// Paths returns what to move, as one whole range, to share the items of v with o. Replace keeps the owner's.
func (s *Share) Paths(v *mem.View, o op.Op) (dst, src Path) {
	to, from := s.owners, s.copies
	if o == op.Replace {
		to, from = from, to
	}
	return dst.Append(to.Over(v, 1), o, v.Elem.Kind), src.Append(from.Over(v, 1), op.Replace, v.Elem.Kind)
}

// Free releases the lists on GPUs, which no queued work may still use.
func (s *Share) Free() {
	if s != nil {
		s.owners.Free()
		s.copies.Free()
	}
}

func (p *piece) isShare() bool { return p.dst.list != nil && p.dst.list.groups != nil }

// shareItems is how many copies combine before they are replaced, while they are in the first-level cache.
const shareItems = 128

// share moves the piece of a Share.
func (h *hostScratch) share(p piece) {
	w := &p.dst.Walk
	if p.dst.Op == op.Sum && len(w.dims) == 1 && w.dims[0].Extent <= math.MaxUint32 &&
		w.list.groups.Sum(p.dst.Kind, elem.Cursor{At: w.Addr().Host, Step: w.dims[0].Stride}, w.run) {
		return
	}
	owners, item := p.dst.list.values, p.dst.fold
	h.copies = Part{Walk: *p.src}
	for first, end := 0, 0; first < len(owners); first = end {
		end = min(first+shareItems, len(owners))
		for end < len(owners) && owners[end] == owners[end-1] {
			end++
		}
		at, bytes := first*item, (end-first)*item
		h.moveInOrder(piece{dst: p.dst, src: p.src, dstPos: at, srcPos: at, bytes: bytes})
		h.moveInOrder(piece{dst: &h.copies, src: &p.dst.Walk, dstPos: at, srcPos: at, bytes: bytes})
	}
	h.copies = Part{}
}
