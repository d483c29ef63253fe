package boxes

import (
	"iter"
	"math/bits"
	"slices"
)

// leafBoxes is the most boxes in a leaf.
const leafBoxes = 4

// Tree finds the boxes of a list that meet another. It is a bounding volume hierarchy: each node
// halves its boxes by the face whose position varies most, so its depth follows their number, whatever their sizes.
type Tree struct {
	// Steps counts the nodes that searches have visited.
	Steps int

	list List
	// entries has the boxes of each node side by side. Node 1 has them all, and node i has its halves in 2i and 2i+1.
	entries []entry
	bounds  List // by node
}

// entry is a box's number in the list, and the key by which it was last split.
type entry struct{ box, key int }

// Build has the tree index a list, of which no box is empty. The list must not change while the tree is used.
func (t *Tree) Build(l List) {
	t.list, t.entries = l, slices.Grow(t.entries[:0], l.Len())
	for box := range l.Len() {
		t.entries = append(t.entries, entry{box: box})
	}
	if len(t.entries) == 0 {
		return
	}
	spans := l.Axes * 2 << bits.Len(uint(len(t.entries)-1)/leafBoxes)
	t.bounds = List{l.Axes, slices.Grow(t.bounds.Spans[:0], spans)[:spans]}
	t.build(1, t.entries)
}

func (t *Tree) build(node int, entries []entry) {
	bounds, widest, spread, byHi := t.bounds.At(node), 0, 0, false
	for axis := range bounds {
		outer := t.list.At(entries[0].box)[axis]
		inner := outer // the highest Lo and the lowest Hi
		for _, e := range entries {
			s := t.list.Spans[e.box*len(bounds)+axis]
			outer = Span{min(outer.Lo, s.Lo), max(outer.Hi, s.Hi)}
			inner = Span{max(inner.Lo, s.Lo), min(inner.Hi, s.Hi)}
		}
		bounds[axis] = outer
		if los, his := inner.Lo-outer.Lo, outer.Hi-inner.Hi; max(los, his) > spread {
			widest, spread, byHi = axis, max(los, his), his > los
		}
	}
	if len(entries) <= leafBoxes {
		return
	}
	for i, e := range entries {
		s := t.list.At(e.box)[widest]
		entries[i].key = s.Lo
		if byHi {
			entries[i].key = s.Hi
		}
	}
	half := len(entries) / 2
	splitAt(entries, half)
	t.build(2*node, entries[:half])
	t.build(2*node+1, entries[half:])
}

// splitAt puts the n entries with the lowest keys first. It is Hoare's selection, with pivots that no order of the keys defeats.
func splitAt(entries []entry, n int) {
	lo, hi, random := 0, len(entries)-1, uint64(len(entries))
	for lo < hi {
		random = random*6364136223846793005 + 1442695040888963407
		offset, _ := bits.Mul64(random, uint64(hi-lo+1))
		pivot, i, j := entries[lo+int(offset)].key, lo, hi
		for i <= j {
			for entries[i].key < pivot {
				i++
			}
			for entries[j].key > pivot {
				j--
			}
			if i <= j {
				entries[i], entries[j] = entries[j], entries[i]
				i, j = i+1, j-1
			}
		}
		if j < n {
			lo = i
		}
		if n < i {
			hi = j
		}
	}
}

// Search appends the numbers of the boxes that meet b, which is not empty.
func (t *Tree) Search(found []int, b Box) []int {
	if len(t.entries) == 0 {
		return found
	}
	return t.search(found, b, 1, t.entries)
}

func (t *Tree) search(found []int, b Box, node int, entries []entry) []int {
	t.Steps++
	if !b.Meets(t.bounds.At(node)) {
		return found
	}
	if half := len(entries) / 2; len(entries) > leafBoxes {
		found = t.search(found, b, 2*node, entries[:half])
		return t.search(found, b, 2*node+1, entries[half:])
	}
	for _, e := range entries {
		if b.Meets(t.list.At(e.box)) {
			found = append(found, e.box)
		}
	}
	return found
}

// Layers builds the tree, and yields each box that meets another with its layer: the one after those of all earlier boxes that it meets.
func (t *Tree) Layers(l List) iter.Seq2[int, int] {
	return func(yield func(box, layer int) bool) {
		t.Build(l)
		var found []int
		layers := make([]int, l.Len())
		for i := range layers {
			found = t.Search(found[:0], l.At(i))
			for _, other := range found {
				if other < i {
					layers[i] = max(layers[i], layers[other]+1)
				}
			}
			if len(found) > 1 && !yield(i, layers[i]) {
				return
			}
		}
	}
}
