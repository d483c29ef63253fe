package move

import (
	"slices"

	"github.com/ferrycomm/ferry/internal/elem"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/mem"
	"github.com/ferrycomm/ferry/op"
)

// Walk maps the positions of Bytes bytes to addresses.
//
// The bytes come in contiguous runs. The inner dims peel digits off a run's
// number, the list (if any) maps what is left, and the other dims peel digits
// off that. Each digit moves the address by its stride.
type Walk struct {
	Base   gpu.Addr
	Offset int // of position 0, or of the list's number 0
	Bytes  int

	run    int
	dims   []Dim // fastest first
	inner  int
	list   *List
	fold   int  // the bytes in an item, if the list repeats slots
	narrow bool // see Narrowed
	lo, hi int  // bound the offsets from Base
}

// Flat returns the walk of contiguous memory.
func Flat(base gpu.Addr, offset, bytes int) Walk {
	return Walk{Base: base, Offset: offset, Bytes: bytes, run: bytes, lo: offset, hi: offset + bytes}
}

// Whole returns the walk of a view's elements in row-major order.
func Whole(v *mem.View) Walk {
	if v.Len() == 0 {
		return Walk{}
	}
	w := Flat(v.Block.Addr, v.Offset, v.Elem.Size)
	w.addAxes(v.Shape(), v.Steps())
	return w
}

// Over returns the walk of the pattern's items in v. The first lead axes of v
// number the items, and the others hold the values of one.
func (p *Pattern) Over(v *mem.View, lead int) Walk {
	if p.Count == 0 || v.Len() == 0 {
		return Walk{}
	}
	shape, steps := v.Shape(), v.Steps()
	w := Flat(v.Block.Addr, v.Offset, v.Elem.Size)
	w.addAxes(shape[lead:], steps[lead:])
	switch {
	case p.box != nil:
		for axis, start := range p.box.Start {
			w.shift(start * steps[axis])
		}
		for _, axis := range slices.Backward(p.box.Order) {
			w.add(p.box.Extent[axis], steps[axis])
		}
	case p.list == nil:
		w.shift(p.Lo * steps[0])
		for _, d := range p.dims {
			w.add(d.Extent, d.Stride*steps[0])
		}
	case p.dims != nil:
		w.addRepeats(p, steps[0])
	default:
		w.addList(p, shape[:lead], steps[:lead])
	}
	return w
}

func (w *Walk) shift(bytes int) {
	w.Offset, w.lo, w.hi = w.Offset+bytes, w.lo+bytes, w.hi+bytes
}

// widen has the bounds allow for a move by any number of strides from first to last.
func (w *Walk) widen(first, last, stride int) {
	w.lo += min(first*stride, last*stride)
	w.hi += max(first*stride, last*stride)
}

func (w *Walk) addAxes(shape, steps []int) {
	for axis := len(shape) - 1; axis >= 0; axis-- {
		w.add(shape[axis], steps[axis])
	}
}

// add repeats the walk so far, merging the new dim into the last where it continues that.
func (w *Walk) add(extent, stride int) {
	w.Bytes *= extent
	w.widen(0, extent-1, stride)
	switch last := len(w.dims) - 1; {
	case extent == 1:
	case last < 0 && stride == w.run:
		w.run *= extent
	case last >= 0 && stride == w.dims[last].Extent*w.dims[last].Stride:
		w.dims[last].Extent *= extent
	default:
		w.dims = append(w.dims, Dim{extent, stride})
	}
}

func (w *Walk) addList(p *Pattern, shape, steps []int) {
	if p.repeats {
		w.fold = w.Bytes
	}
	w.add(p.block, steps[0])
	w.Bytes *= p.Count / p.block
	w.inner, w.list = len(w.dims), p.list
	if len(shape) == 1 {
		w.dims = append(w.dims, Dim{shape[0], p.scale * steps[0]})
		w.widen(p.Lo, p.Hi-p.block, steps[0])
		return
	}
	for axis := len(shape) - 1; axis >= 0; axis-- {
		if shape[axis] > 1 || axis == 0 {
			w.dims = append(w.dims, Dim{shape[axis], steps[axis]})
			w.widen(0, shape[axis]-1, steps[axis])
		}
	}
}

// Addr returns the address of position 0, or of the list's number 0.
func (w *Walk) Addr() gpu.Addr { return w.Base.Add(w.Offset) }

// Contiguous reports whether the walk is one run.
func (w *Walk) Contiguous() bool { return len(w.dims) == 0 }

// OnDevice reports whether only kernels can reach the memory.
func (w *Walk) OnDevice() bool { return w.Base.Host == nil }

// ragged reports whether consecutive numbers of a list of runs are contiguous memory.
func (w *Walk) ragged() bool {
	return w.list != nil && w.list.ends != nil && len(w.dims) == 1 && w.dims[0].Stride == w.run
}

// locate returns the offset from Base of a position, and how many bytes from there are contiguous.
func (w *Walk) locate(pos int, hint *int) (offset, contiguous int) {
	if w.Contiguous() {
		return w.Offset + pos, w.run - pos
	}
	number, within := pos/w.run, pos%w.run
	offset, contiguous = w.Offset+within, w.run-within
	for i, d := range w.dims {
		if i == w.inner && w.list != nil {
			var consecutive int
			number, consecutive = w.list.at(number, hint)
			if consecutive > 1 && w.ragged() {
				contiguous += (consecutive - 1) * w.run
			}
		}
		if i == len(w.dims)-1 {
			offset += number * d.Stride
		} else {
			offset += number % d.Extent * d.Stride
			number /= d.Extent
		}
	}
	return offset, contiguous
}

// Part is the stretch of a message from the byte At on. Op and Kind say how
// arriving values combine; they mean nothing in a source.
type Part struct {
	Walk
	At   int
	Op   op.Op
	Kind elem.Kind
}

// End returns the byte of the message at which the part ends.
func (p *Part) End() int { return p.At + p.Bytes }

// Path says where each byte of a message lives. Its parts ascend, none is empty,
// and the bytes between them are padding.
type Path []Part

// Bytes returns the length of the message.
func (p Path) Bytes() int {
	if len(p) == 0 {
		return 0
	}
	return p[len(p)-1].End()
}

// Append adds a walk at the end of the message.
func (p Path) Append(w Walk, o op.Op, kind elem.Kind) Path {
	return p.AppendAt(p.Bytes(), w, o, kind)
}

// AppendAt adds a walk at a byte that is not before the end of the message.
func (p Path) AppendAt(at int, w Walk, o op.Op, kind elem.Kind) Path {
	if w.Bytes == 0 {
		return p
	}
	return append(p, Part{w, at, o, kind})
}

// PathOf returns the message that is a whole view, to be read or replaced.
func PathOf(v *mem.View) Path { return Path(nil).Append(Whole(v), op.Replace, elem.Opaque) }

// FlatPath returns the message that is contiguous memory, to be read or replaced.
func FlatPath(base gpu.Addr, offset, bytes int) Path {
	return Path(nil).Append(Flat(base, offset, bytes), op.Replace, elem.Opaque)
}

// InPlace reports whether the message's memory is a plain buffer, needing no packing or combining.
func (p Path) InPlace() bool {
	return len(p) == 1 && p[0].At == 0 && p[0].Contiguous() && p[0].Op == op.Replace
}

// Walks returns the walks of the parts.
func (p Path) Walks() []Walk {
	walks := make([]Walk, len(p))
	for i := range p {
		walks[i] = p[i].Walk
	}
	return walks
}
