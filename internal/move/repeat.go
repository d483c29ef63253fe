package move

import (
	"iter"
	"slices"
	"sort"
)

// Repeat returns the pattern of one box of a 1-D shape's slots, at each of some starts. The box is
// given by its dims, fastest first, and is not empty. Repeat keeps both arguments, and changes starts.
//
// However many and small the boxes are, they are one walk, and so one segment of a launch.
func Repeat(dims []Dim, starts []int) *Pattern {
	p := &Pattern{Kind: Strided, Count: len(starts), Lo: slices.Min(starts), Hi: slices.Max(starts) + 1, dims: dims}
	for _, d := range dims {
		p.Count *= d.Extent
		p.Hi += (d.Extent - 1) * d.Stride
	}
	if len(starts) == 1 {
		if p.Hi-p.Lo == p.Count {
			p.Kind = Contiguous
		}
		return p
	}
	for _, start := range starts {
		p.scale = common(p.scale, start)
	}
	p.scale = max(p.scale, 1)
	for i := range starts {
		starts[i] /= p.scale
	}
	p.list = &List{values: starts}
	return p
}

// Dims returns those of a pattern from Repeat, which the caller must not change.
func (p *Pattern) Dims() []Dim { return p.dims }

// Start returns where a box of a pattern from Repeat starts.
func (p *Pattern) Start(box int) int {
	if p.list == nil {
		return p.Lo
	}
	return p.list.values[box] * p.scale
}

// Boxes returns the number of boxes in a pattern from Repeat.
func (p *Pattern) Boxes() int {
	if p.list == nil {
		return 1
	}
	return len(p.list.values)
}

// addRepeats repeats the walk of an item over the slots of a pattern from Repeat.
func (w *Walk) addRepeats(p *Pattern, step int) {
	lo, hi := w.lo+p.Lo*step, w.hi+(p.Hi-1)*step
	for _, d := range p.dims {
		w.add(d.Extent, d.Stride*step)
	}
	w.Bytes *= p.Boxes()
	w.inner, w.list, w.lo, w.hi = len(w.dims), p.list, lo, hi
	w.dims = append(w.dims, Dim{p.Hi, p.scale * step})
}

// SlotAt returns the slot at a position of a pattern from Repeat.
func (p *Pattern) SlotAt(position int) int {
	offset := 0
	for _, d := range p.dims {
		offset += position % d.Extent * d.Stride
		position /= d.Extent
	}
	return p.Start(position) + offset
}

// Find yields those of some ascending slots that a pattern from Repeat has, each with its position, as often as it
// has them. The strides of its dims ascend, as those of a row-major block do.
func (p *Pattern) Find(slots []int) iter.Seq2[int, int] {
	return func(yield func(slot, position int) bool) {
		span := p.SlotAt(p.Count/p.Boxes()-1) - p.Start(0) + 1
		for box := range p.Boxes() {
			start := p.Start(box)
			for i := sort.SearchInts(slots, start); i < len(slots) && slots[i] < start+span; i++ {
				if position, has := p.within(box, slots[i]-start); has && !yield(slots[i], position) {
					return
				}
			}
		}
	}
}

// within returns the position of the slot at an offset from the start of a box, if that has one there.
func (p *Pattern) within(box, offset int) (position int, has bool) {
	position = box
	for _, d := range slices.Backward(p.dims) {
		digit := min(offset/d.Stride, d.Extent-1)
		position, offset = position*d.Extent+digit, offset-digit*d.Stride
	}
	return position, offset == 0
}
