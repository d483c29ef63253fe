package move

import "slices"

// Repeat returns the pattern of one box of a 1-D shape's slots, at each of some starts. The box is
// given by its dims, fastest first, and is not empty. Repeat keeps both arguments, and changes starts.
//
// However many and small the boxes are, they are one walk, and so one segment of a launch.
func Repeat(dims []Dim, starts []int) *Pattern {
	p := FromDims(slices.Min(starts), dims)
	p.Count *= len(starts)
	p.Hi += slices.Max(starts) - p.Lo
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
	lo, hi := w.lo, w.hi
	for _, d := range p.dims {
		w.add(d.Extent, d.Stride*step)
	}
	w.Bytes *= p.Boxes()
	w.inner, w.list, w.lo, w.hi = len(w.dims), p.list, lo, hi
	w.widen(p.Lo, p.Hi-1, step)
	w.dims = append(w.dims, Dim{p.Hi, p.scale * step})
}
