// Package move copies and combines data between views: by copy and loops on the
// host, and by one kernel launch on the GPU.
//
// A Pattern says which items of a view take part. Laid over a view it gives a
// Walk, which maps the bytes of a message to addresses. A Path is a whole
// message, and a Batch moves any range of it between two Paths.
package move

import (
	"iter"
	"slices"

	"github.com/ferrycomm/ferry/internal/mem"
)

// Kind is the class of a pattern, from the cheapest to the dearest.
type Kind uint8

// The kinds. Package pack has the same numbers.
const (
	Contiguous Kind = iota
	Strided
	Runs
	General
)

// Dim is one digit of a mixed-radix number, and how far one step of it moves.
type Dim struct{ Extent, Stride int }

// Box is a block of an N-dimensional array.
type Box struct {
	Start, Extent []int
	// Order lists the axes from the slowest to the fastest in the sequence of the items.
	Order []int
}

// Meets reports whether two boxes that are not empty share an item.
func (b *Box) Meets(o *Box) bool {
	for axis, start := range b.Start {
		if start >= o.Start[axis]+o.Extent[axis] || o.Start[axis] >= start+b.Extent[axis] {
			return false
		}
	}
	return true
}

// Pattern is a sequence of slots, which are the row-major numbers of a shape's items.
type Pattern struct {
	Kind  Kind
	Count int
	// Lo and Hi bound the slots, Hi exclusively.
	Lo, Hi int

	// One of these describes the slots, except that in a pattern from Repeat the dims start at each number of a list.
	dims []Dim // from Lo, fastest first
	box  *Box
	list *List // each of its numbers, times scale, starts a run of block slots

	block, scale int
	repeats      bool // the list repeats slots, one after the other
}

const (
	// maxStridedDims is enough for a face of a 3-D grid with several values at each point.
	maxStridedDims = 4
	// longRun is the mean length from which searching the runs beats listing the slots.
	longRun = 16
)

// MaxSlot is far above the slots of any view, and far below overflow.
const MaxSlot = 1 << 60

// Range returns the pattern of count slots from start.
func Range(start, count int) *Pattern {
	return &Pattern{Count: count, Lo: start, Hi: start + count, dims: []Dim{{count, 1}}}
}

// FromDims returns the pattern of nested ascending progressions, fastest first. It keeps dims.
// The kind is Strided, even if they are one run.
func FromDims(first int, dims []Dim) *Pattern {
	p := &Pattern{Kind: Strided, Count: 1, Lo: first, Hi: first + 1, dims: dims}
	for _, d := range dims {
		p.Count, p.Hi = p.Count*d.Extent, p.Hi+(d.Extent-1)*d.Stride
	}
	return p
}

// Listed returns the pattern of slots, which it keeps, without looking for
// structure. Unlike the result of Classify, it fits shapes of any number of axes.
func Listed(slots []int) *Pattern {
	if len(slots) == 0 {
		return Range(0, 0)
	}
	return &Pattern{
		Kind: General, Count: len(slots), Lo: slices.Min(slots), Hi: slices.Max(slots) + 1,
		list: &List{values: slots}, block: 1, scale: 1,
	}
}

// strided returns the slots as nested ascending progressions, or nil.
func strided(slots []int) *Pattern {
	dims := make([]Dim, 0, maxStridedDims)
	for every := 1; every < len(slots); {
		d := Dim{2, slots[every] - slots[0]}
		for d.Extent*every < len(slots) && slots[d.Extent*every] == slots[0]+d.Extent*d.Stride {
			d.Extent++
		}
		span := every * d.Extent
		if d.Stride <= 0 || len(slots)%span != 0 || len(dims) == maxStridedDims {
			return nil
		}
		for first := span; first < len(slots); first += span {
			for i := first + every; i < first+span; i += every {
				if slots[i] != slots[i-every]+d.Stride {
					return nil
				}
			}
		}
		dims, every = append(dims, d), span
	}
	if len(dims) == 0 || len(dims) == 1 && dims[0].Stride == 1 {
		return Range(slots[0], len(slots))
	}
	return FromDims(slots[0], append([]Dim(nil), dims...))
}

// FromRuns returns the pattern of runs of a 1-D shape's slots. Its size follows
// the number of runs, not their lengths.
func FromRuns(starts, lengths []int) *Pattern {
	var s, l []int
	for i, length := range lengths {
		if last := len(s) - 1; last >= 0 && s[last]+l[last] == starts[i] {
			l[last] += length
		} else if length > 0 {
			s, l = append(s, starts[i]), append(l, length)
		}
	}
	switch len(s) {
	case 0:
		return Range(0, 0)
	case 1:
		return Range(s[0], l[0])
	}
	return fromRuns(s, l)
}

// fromRuns takes over several runs, none empty. Dividing out what their starts
// and lengths have in common lets the kernels use wider accesses.
func fromRuns(starts, lengths []int) *Pattern {
	p := &Pattern{Kind: Runs, Lo: starts[0]}
	for i, start := range starts {
		p.Count += lengths[i]
		p.Lo, p.Hi = min(p.Lo, start), max(p.Hi, start+lengths[i])
		p.block, p.scale = gcd(p.block, lengths[i]), gcd(p.scale, start)
	}
	p.scale = gcd(p.scale, p.block)
	if p.Count/p.block >= longRun*len(starts) {
		p.block = p.scale
		end := 0
		for i := range starts {
			starts[i] = starts[i]/p.block - end
			end += lengths[i] / p.block
			lengths[i] = end
		}
		p.list = &List{values: starts, ends: lengths}
		return p
	}
	if p.block == 1 {
		p.Kind = General
	}
	p.list = &List{values: make([]int, 0, p.Count/p.block)}
	for i, start := range starts {
		for slot := start; slot < start+lengths[i]; slot += p.block {
			p.list.values = append(p.list.values, slot/p.scale)
		}
	}
	return p
}

// FromBox returns the pattern of a box within shape.
func FromBox(shape []int, b Box) *Pattern {
	count := mem.Product(b.Extent)
	if count == 0 {
		return Range(0, 0)
	}
	p := &Pattern{Kind: Strided, Count: count, box: &b}
	for axis, extent := range shape {
		p.Lo = p.Lo*extent + b.Start[axis]
		p.Hi = p.Hi*extent + b.Start[axis] + b.Extent[axis] - 1
	}
	p.Hi++
	if p.Hi-p.Lo == count && slices.IsSorted(b.Order) {
		p.Kind = Contiguous
	}
	return p
}

// Box returns the box that the pattern was made from, or nil.
func (p *Pattern) Box() *Box { return p.box }

// listsRuns reports whether a list alone describes the slots.
func (p *Pattern) listsRuns() bool { return p.list != nil && p.dims == nil }

// Entries returns how many runs Runs yields at most. It reads no list.
func (p *Pattern) Entries() int {
	switch {
	case p.Kind == Contiguous:
		return 1
	case !p.listsRuns():
		return p.Count
	case p.list.resident.Ctx != nil:
		return p.list.resident.Len
	}
	return len(p.list.values)
}

// Runs yields the start and length of runs of a 1-D shape's slots, which together
// are the pattern. None is empty, but one may continue the one before.
func (p *Pattern) Runs() iter.Seq2[int, int] {
	return func(yield func(start, length int) bool) {
		if !p.listsRuns() && p.Kind != Contiguous {
			for _, slot := range p.AppendSlots(nil, []int{p.Hi}) {
				if !yield(slot, 1) {
					return
				}
			}
			return
		}
		for done, hint := 0, 0; done < p.Count; {
			start, length := p.Lo, p.Count
			if p.list != nil {
				number, consecutive := p.list.at(done/p.block, &hint)
				start, length = number*p.scale, consecutive*p.block
			}
			done += length
			if !yield(start, length) {
				return
			}
		}
	}
}

// AppendSlots appends the pattern's slots in an array of the given shape.
func (p *Pattern) AppendSlots(slots, shape []int) []int {
	slots = slices.Grow(slots, p.Count)
	if p.listsRuns() {
		hint := 0
		for i := range p.Count / p.block {
			first, _ := p.list.at(i, &hint)
			for slot := first * p.scale; slot < first*p.scale+p.block; slot++ {
				slots = append(slots, slot)
			}
		}
		return slots
	}
	dims := p.dims
	if p.box != nil {
		dims = nil
		for _, axis := range slices.Backward(p.box.Order) {
			dims = append(dims, Dim{p.box.Extent[axis], mem.Product(shape[axis+1:])})
		}
	}
	if p.Count == 0 {
		return slots
	}
	for box := range p.Boxes() {
		first := len(slots)
		slots = append(slots, p.Start(box))
		for _, d := range dims {
			for i, n := first, (len(slots)-first)*(d.Extent-1); i < first+n; i++ {
				slots = append(slots, slots[i]+d.Stride)
			}
		}
	}
	return slots
}

// Free releases the pattern's copies on GPUs, which no queued work may still use.
func (p *Pattern) Free() {
	if p != nil && p.list != nil {
		p.list.Free()
	}
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return max(a, -a)
}
