package move

import "slices"

// lattice is the bytes of a walk that has no list, in no particular order.
type lattice struct {
	start, run int
	dims       []Dim // by ascending stride
	span       int   // from the start to the end of the last run
}

// regularRuns returns the number of runs in the walks, or zero if any has a list.
func regularRuns(walks []Walk) (runs int) {
	for i := range walks {
		if w := &walks[i]; w.list != nil {
			return 0
		} else if w.Bytes > 0 {
			runs += w.Bytes / w.run
		}
	}
	return runs
}

func lattices(walks []Walk) (all []lattice) {
	for i := range walks {
		if w := &walks[i]; w.Bytes > 0 {
			all = append(all, lattice{int(w.Base.Number()) + w.lo, w.run, ascending(w.dims), w.hi - w.lo})
		}
	}
	return all
}

// ascending returns dims that reach the same bytes from the lowest on, in order of their positive strides.
func ascending(given []Dim) (dims []Dim) {
	for _, d := range given {
		if d.Stride != 0 {
			dims = append(dims, Dim{d.Extent, max(d.Stride, -d.Stride)})
		}
	}
	slices.SortFunc(dims, func(a, b Dim) int { return a.Stride - b.Stride })
	return dims
}

// latticesMeet is Overlap for walks without lists. It takes no memory for their
// runs, and for slices of one array, such as two columns, next to no time.
func latticesMeet(a, b []Walk) bool {
	theirs := lattices(b)
	return slices.ContainsFunc(lattices(a), func(l lattice) bool { return slices.ContainsFunc(theirs, l.meets) })
}

// peel returns the first of the lattices that the longest stride repeats, and that dim.
func (l lattice) peel() (lattice, Dim) {
	if len(l.dims) == 0 {
		return l, Dim{Extent: 1}
	}
	d := l.dims[len(l.dims)-1]
	return lattice{l.start, l.run, l.dims[:len(l.dims)-1], l.span - (d.Extent-1)*d.Stride}, d
}

func (l lattice) meets(o lattice) bool {
	if l.start >= o.start+o.span || o.start >= l.start+l.span {
		return false
	}
	inner, d := l.peel()
	otherInner, e := o.peel()
	first := 0
	switch {
	case d.Stride < e.Stride:
		return o.meets(l)
	case d.Stride == 0: // both are single runs
		return true
	case d.Stride == e.Stride: // only the difference of the two digits counts
		o, first = otherInner, 1-e.Extent
	}
	// Before this digit the repeat ends short of o.
	first = max(first, (o.start-inner.start-inner.span)/d.Stride-1)
	for digit, start := first, inner.start; digit < d.Extent && start+digit*d.Stride < o.start+o.span; digit++ {
		inner.start = start + digit*d.Stride
		if inner.meets(o) {
			return true
		}
	}
	return false
}
