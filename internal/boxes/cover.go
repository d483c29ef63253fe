package boxes

import (
	"slices"
	"sort"
)

// Cover returns disjoint boxes that hold just the given slots of a row-major shape. The slots ascend.
// Neighbouring rows, planes and so on whose slots are alike share their boxes.
func Cover(slots, shape []int) List {
	return List{len(shape), cover(slots, 0, shape)}
}

// cover is Cover for the part of an array that starts at the slot first.
func cover(slots []int, first int, shape []int) (spans []Span) {
	stride := 1
	for _, extent := range shape[1:] {
		stride *= extent
	}
	var (
		along  Span
		across []Span // the boxes of the other axes, at each point along this one
	)
	flush := func() {
		if len(shape) == 1 && along.Lo < along.Hi {
			spans = append(spans, along)
		}
		for ; len(across) > 0; across = across[len(shape)-1:] {
			spans = append(append(spans, along), across[:len(shape)-1]...)
		}
	}
	for len(slots) > 0 {
		i, n := (slots[0]-first)/stride, 1
		var next []Span
		if len(shape) > 1 {
			n = sort.SearchInts(slots, first+(i+1)*stride)
			next = cover(slots[:n], first+i*stride, shape[1:])
		}
		if i != along.Hi || !slices.Equal(next, across) {
			flush()
			along.Lo, across = i, next
		}
		along.Hi, slots = i+1, slots[n:]
	}
	flush()
	return spans
}

// Disjoint returns boxes with the same points, of which no two meet. None in the list is empty.
func (l List) Disjoint() List {
	var (
		tree  Tree
		found []int
	)
	tree.Build(l)
	apart := List{Axes: l.Axes}
	for i := range l.Len() {
		var earlier []Box
		found = tree.Search(found[:0], l.At(i))
		for _, other := range found {
			if other < i {
				earlier = append(earlier, l.At(other))
			}
		}
		l.At(i).Subtract(earlier, apart.Append)
	}
	return apart
}

// Of returns the box with so many points from a start.
func Of(start, extent []int) Box {
	b := make(Box, len(start))
	for axis := range b {
		b[axis] = Span{start[axis], start[axis] + extent[axis]}
	}
	return b
}

// Points returns the number of points in a box that is not empty.
func (b Box) Points() int {
	n := 1
	for _, s := range b {
		n *= s.Hi - s.Lo
	}
	return n
}
