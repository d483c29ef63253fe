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

// CoverRun is Cover for a run of slots that is not empty. It gives fewer than two boxes an axis.
func CoverRun(run Span, shape []int) List {
	all, box := List{Axes: len(shape)}, make(Box, len(shape))
	for run.Lo < run.Hi {
		// The next box is whole along the axes after the slowest on which it can take a step.
		axis, stride := len(shape)-1, 1
		for axis > 0 && run.Lo%(stride*shape[axis]) == 0 && run.Lo+stride*shape[axis] <= run.Hi {
			box[axis] = Span{0, shape[axis]}
			stride *= shape[axis]
			axis--
		}
		for i, rest := axis, run.Lo/stride; i >= 0; i, rest = i-1, rest/shape[i] {
			box[i] = Span{rest % shape[i], rest%shape[i] + 1}
		}
		steps := min(shape[axis]-box[axis].Lo, (run.Hi-run.Lo)/stride)
		box[axis].Hi = box[axis].Lo + steps
		all.Append(box)
		run.Lo += steps * stride
	}
	return all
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
