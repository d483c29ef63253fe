package mem

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"
	"reflect"
	"slices"

	"github.com/ferrycomm/ferry/internal/elem"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
)

// MaxAxes is the most axes that a view can have.
const MaxAxes = 8

// View is an array in a block. No two of its elements share a byte, unless it is Foreign and only read. Only such
// a view, or one from Flip, has steps that are not positive.
type View struct {
	Block  *Block
	Elem   *elem.Type
	Offset int // of the first element, in bytes
	Axes   int
	shape  [MaxAxes]int
	steps  [MaxAxes]int
}

// Typed is the representation of buffers.View.
type Typed[T any] struct {
	_    [0]*T // keeps views of different types from converting
	view View
}

// nothing is the block of the zero view.
var nothing = new(Block)

// Erase forgets T. The zero view becomes an empty host vector.
func Erase[T any](t Typed[T]) View {
	if t.view.Block == nil {
		e := elem.Of[T]()
		return View{Block: nothing, Elem: e, Axes: 1, steps: [MaxAxes]int{e.Size}}
	}
	return t.view
}

// Within is Erase without the copy, for a Typed that the caller may change.
func Within[T any](t *Typed[T]) *View {
	if t.view.Block == nil {
		t.view = Erase(*t)
	}
	return &t.view
}

// As is the inverse of Erase.
func As[T any](v View) Typed[T] { return Typed[T]{view: v} }

// Behind returns the view that a pointer to a Typed, or to a type defined from
// one, points to. For other pointers it returns nil.
func Behind(pointer reflect.Value) *View {
	t := pointer.Type().Elem()
	if t.Kind() != reflect.Struct || t.NumField() != 2 || t.Field(1).Type != reflect.TypeFor[View]() {
		return nil
	}
	return (*View)(pointer.UnsafePointer())
}

// Shaped returns a row-major view that has no block yet, and its size in bytes.
func Shaped(e *elem.Type, shape []int) (View, int, error) {
	if e.Err != nil {
		return View{}, 0, e.Err
	}
	if len(shape) > MaxAxes {
		return View{}, 0, fault.Invalid("the shape has %d axes, but a view has at most %d", len(shape), MaxAxes)
	}
	v := View{Elem: e, Axes: len(shape)}
	copy(v.shape[:], shape)
	step := e.Size
	for axis := v.Axes - 1; axis >= 0; axis-- {
		if shape[axis] < 0 {
			return View{}, 0, fault.Invalid("the shape %v has a negative extent", slices.Clone(shape))
		}
		v.steps[axis] = step
		over, next := bits.Mul64(uint64(step), uint64(max(1, shape[axis])))
		if over != 0 || next > math.MaxInt/2 {
			return View{}, 0, fault.Invalid("the size of the shape %v overflows", slices.Clone(shape))
		}
		step = int(next)
	}
	return v, v.Bytes(), nil
}

// Strided is Shaped with strides, in elements. The size is from the start of the first element to the end of the last.
func Strided(e *elem.Type, shape, strides []int) (View, int, error) {
	v, bytes, err := Shaped(e, shape)
	switch {
	case err != nil:
		return View{}, 0, err
	case len(strides) != len(shape):
		return View{}, 0, fault.Invalid("the shape %v has %d axes, but there are %d strides", shape, len(shape), len(strides))
	case bytes == 0:
		return v, 0, nil
	}
	var axes []int // those that have neighbours, by ascending stride
	for axis, extent := range shape {
		if extent > 1 {
			axes = append(axes, axis)
		}
	}
	slices.SortStableFunc(axes, func(a, b int) int { return cmp.Compare(strides[a], strides[b]) })
	span := 1
	for _, axis := range axes {
		if strides[axis] < span {
			return View{}, 0, fault.Invalid("the strides %v do not fit the shape %v: that of axis %d must be at least %d", strides, shape, axis, span)
		}
		if strides[axis] > (math.MaxInt/2/e.Size-span)/(shape[axis]-1) {
			return View{}, 0, fault.Invalid("the size of the shape %v with the strides %v overflows", shape, strides)
		}
		v.steps[axis] = strides[axis] * e.Size
		span += (shape[axis] - 1) * strides[axis]
	}
	return v, span * e.Size, nil
}

// Vector returns a view of a slice that is known to be in the Go heap.
func Vector[T any](s []T) View {
	v := View{Block: &Block{Addr: gpu.AddrOf(s)}, Elem: elem.Of[T](), Axes: 1}
	v.shape[0], v.steps[0] = len(s), v.Elem.Size
	return v
}

// Matrix returns a row-major view of a block that is large enough.
func Matrix(b *Block, e *elem.Type, rows, columns int) View {
	return View{Block: b, Elem: e, Axes: 2, shape: [MaxAxes]int{rows, columns}, steps: [MaxAxes]int{columns * e.Size, e.Size}}
}

// Shape returns the extents, which the caller must not change.
func (v *View) Shape() []int { return v.shape[:v.Axes] }

// Steps returns the strides in bytes, which the caller must not change.
func (v *View) Steps() []int { return v.steps[:v.Axes] }

// Len returns the number of elements.
func (v *View) Len() int { return Product(v.Shape()) }

// Bytes returns the size of the elements, without the gaps between them.
func (v *View) Bytes() int { return v.Len() * v.Elem.Size }

// Product returns the number of points in a shape.
func Product(shape []int) int {
	n := 1
	for _, extent := range shape {
		n *= extent
	}
	return n
}

// Addr returns the address of the first element; that of an empty view is zero.
func (v *View) Addr() gpu.Addr {
	if v.Len() == 0 {
		return gpu.Addr{}
	}
	return v.Block.Addr.Add(v.Offset)
}

// Contiguous reports whether the elements lie in row-major order with no gaps.
func (v *View) Contiguous() bool {
	step := v.Elem.Size
	for axis := v.Axes - 1; axis >= 0; axis-- {
		if v.shape[axis] > 1 && v.steps[axis] != step {
			return v.Len() == 0
		}
		step *= v.shape[axis]
	}
	return true
}

// Identical reports whether both views name the same elements in the same order.
func (v *View) Identical(o *View) bool {
	if v.Addr().Number() != o.Addr().Number() || v.Elem.Size != o.Elem.Size || v.Len() != o.Len() {
		return false
	}
	same := slices.Equal(v.Shape(), o.Shape())
	for axis, extent := range v.Shape() {
		same = same && (extent == 1 || v.steps[axis] == o.steps[axis])
	}
	return same || v.Contiguous() && o.Contiguous()
}

// LaidOutLike reports whether both views have the same element type, shape and strides.
func (v *View) LaidOutLike(o *View) bool {
	return v.Elem == o.Elem && slices.Equal(v.Shape(), o.Shape()) && slices.Equal(v.Steps(), o.Steps())
}

// Apart reports whether the address ranges of two views are disjoint.
func (v *View) Apart(o *View) bool {
	if v.Len() == 0 || o.Len() == 0 {
		return true
	}
	lo, hi := v.reach()
	otherLo, otherHi := o.reach()
	distance := int(o.Addr().Number() - v.Addr().Number())
	return hi <= distance+otherLo || distance+otherHi <= lo
}

// reach returns the range of a view that is not empty, in bytes from its first element.
func (v *View) reach() (lo, hi int) {
	for axis, extent := range v.Shape() {
		last := (extent - 1) * v.steps[axis]
		lo, hi = lo+min(0, last), hi+max(0, last)
	}
	return lo, hi + v.Elem.Size
}

// Hold keeps the view's memory until its block is released, or reports why work
// in ctx cannot use the view. The name, such as "dst", goes into the error.
func (v *View) Hold(ctx *gpu.Context, name string) error {
	err := v.Elem.Err
	switch b := v.Block; {
	case err != nil:
	case b.Space == gpu.OnDevice && ctx == nil:
		err = fault.Invalid("the view is on a GPU, but the stream is on the CPU")
	case b.Space == gpu.OnDevice && !ctx.Same(b.Ctx):
		err = fault.Invalid("the view and the stream are in different CUDA contexts")
	default:
		err = b.Hold()
	}
	return fault.In(name, err)
}

// HoldPair keeps a stream, and two views that work on it can use, until release is called. A graph
// that the stream is being captured into keeps the views for longer.
func HoldPair(s *gpu.Stream, dst, src *View) (release func(), err error) {
	if err := s.Hold(); err != nil {
		return nil, err
	}
	if err := dst.Hold(s.Context(), "dst"); err != nil {
		s.Release()
		return nil, err
	}
	if err := src.Hold(s.Context(), "src"); err != nil {
		dst.Block.Release()
		s.Release()
		return nil, err
	}
	return func() {
		s.ReleaseAfterCapture(src.Block)
		s.ReleaseAfterCapture(dst.Block)
		s.Release()
	}, nil
}

func (v *View) checkAxis(axis int) {
	if axis < 0 || axis >= v.Axes {
		panic(fmt.Sprintf("buffers: axis %d out of range for a view of %d axes", axis, v.Axes))
	}
}

// Slice keeps the indices from lo up to hi of an axis.
func (v View) Slice(axis, lo, hi int) View {
	v.checkAxis(axis)
	if lo < 0 || lo > hi || hi > v.shape[axis] {
		panic(fmt.Sprintf("buffers: slice bounds [%d:%d] out of range for axis %d of extent %d", lo, hi, axis, v.shape[axis]))
	}
	v.Offset += lo * v.steps[axis]
	v.shape[axis] = hi - lo
	return v
}

// Index keeps one index of an axis, and drops the axis.
func (v View) Index(axis, i int) View {
	v.checkAxis(axis)
	if i < 0 || i >= v.shape[axis] {
		panic(fmt.Sprintf("buffers: index %d out of range for axis %d of extent %d", i, axis, v.shape[axis]))
	}
	v.Offset += i * v.steps[axis]
	copy(v.shape[axis:], v.shape[axis+1:])
	copy(v.steps[axis:], v.steps[axis+1:])
	v.Axes--
	v.shape[v.Axes], v.steps[v.Axes] = 0, 0
	return v
}

// Flip reverses the order of an axis.
func (v View) Flip(axis int) View {
	v.Offset += max(0, v.shape[axis]-1) * v.steps[axis]
	v.steps[axis] = -v.steps[axis]
	return v
}

// Unflatten takes items of the first axis from lo on, and gives them a row-major shape of their own.
// The view must have so many items, and room for the axes.
func (v View) Unflatten(lo int, shape []int) View {
	u, step := v.Slice(0, lo, lo+Product(shape)), v.steps[0]
	u.Axes += len(shape) - 1
	copy(u.shape[len(shape):], v.Shape()[1:])
	copy(u.steps[len(shape):], v.Steps()[1:])
	for axis, extent := range slices.Backward(shape) {
		u.shape[axis], u.steps[axis] = extent, step
		step *= max(1, extent)
	}
	return u
}

// Permute makes axis axes[i] of v the axis i of the result.
func (v View) Permute(axes []int) View {
	p, seen := v, 0
	for i, axis := range axes[:min(len(axes), v.Axes)] {
		v.checkAxis(axis)
		seen |= 1 << axis
		p.shape[i], p.steps[i] = v.shape[axis], v.steps[axis]
	}
	if len(axes) != v.Axes || seen != 1<<v.Axes-1 {
		panic(fmt.Sprintf("buffers: %v is not a permutation of %d axes", slices.Clone(axes), v.Axes))
	}
	return p
}

// Recast gives the bytes of a contiguous view another element type and shape.
func (v View) Recast(e *elem.Type, shape []int) (View, error) {
	r, bytes, err := Shaped(e, shape)
	switch {
	case err != nil:
		return View{}, err
	case !v.Contiguous():
		return View{}, fault.Invalid("the view is not contiguous")
	case bytes != v.Bytes():
		return View{}, fault.Invalid("the shape %v of %s has %d bytes, but the view has %d", slices.Clone(shape), e.Name, bytes, v.Bytes())
	case v.Addr().Number()%uintptr(e.Align) != 0:
		return View{}, fault.Invalid("the view is not aligned to the %d bytes that %s needs", e.Align, e.Name)
	}
	r.Block, r.Offset = v.Block, v.Offset
	return r, nil
}
