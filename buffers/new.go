package buffers

import (
	"slices"

	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/internal/elem"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/mem"
)

// build returns a row-major view of the block that get supplies for its size.
func build[T any](call string, shape []int, get func(bytes int) (*mem.Block, error)) (View[T], error) {
	v, bytes, err := mem.Shaped(elem.Of[T](), shape)
	if err == nil {
		v.Block, err = get(bytes)
	}
	return result[T](call, v, err)
}

// result returns what a constructor has made, or its error.
func result[T any](call string, v mem.View, err error) (View[T], error) {
	if err != nil {
		return View[T]{}, fault.In(call, err)
	}
	return typed[T](v), nil
}

func allocate[T any](call string, s *device.Stream, space gpu.Space, shape []int) (View[T], error) {
	return build[T](call, shape, func(bytes int) (*mem.Block, error) { return mem.Allocate((*gpu.Stream)(s), space, bytes) })
}

// New allocates a row-major view on s's device, zeroed in the order of s. No
// shape gives a scalar. Release it with Free.
func New[T any](s *device.Stream, shape ...int) (View[T], error) {
	return allocate[T]("buffers: New", s, gpu.OnDevice, shape)
}

// NewPinned is New for pinned host memory. If s is on the CPU, the view is an
// ordinary host view.
func NewPinned[T any](s *device.Stream, shape ...int) (View[T], error) {
	return allocate[T]("buffers: NewPinned", s, gpu.Pinned, shape)
}

// Mirror allocates a zeroed, row-major view of v's shape that the host can
// read, for [Copy] to fill or to read. It is pinned if s is on a GPU.
func Mirror[T any](s *device.Stream, v View[T]) (View[T], error) {
	return allocate[T]("buffers: Mirror", s, gpu.Pinned, v.Shape())
}

// Of returns a row-major view of the slice itself. No shape means 1-D; a shape
// must have exactly len(data) elements. A slice over pinned memory gives a
// pinned view, and one over managed memory gives [ErrManaged].
func Of[T any](data []T, shape ...int) (View[T], error) { return of("buffers: Of", data, shape) }

func of[T any](call string, data []T, shape []int) (View[T], error) {
	if len(shape) == 0 {
		shape = []int{len(data)}
	}
	return build[T](call, shape, func(bytes int) (*mem.Block, error) {
		if n := mem.Product(shape); n != len(data) {
			return nil, fault.Invalid("the shape %v has %d elements, but the slice has %d", slices.Clone(shape), n, len(data))
		}
		return mem.OfHost(gpu.AddrOf(data), bytes)
	})
}

// OfStrided is [Of] with the strides of [WrapStrided]. The view starts at data[0], and must end within the slice.
func OfStrided[T any](data []T, shape, strides []int) (View[T], error) {
	e := elem.Of[T]()
	v, bytes, err := mem.Strided(e, shape, strides)
	if err == nil && bytes > len(data)*e.Size {
		err = fault.Invalid("the shape %v with the strides %v spans %d elements, but the slice has %d", shape, strides, bytes/e.Size, len(data))
	}
	if err == nil {
		v.Block, err = mem.OfHost(gpu.AddrOf(data), bytes)
	}
	return result[T]("buffers: OfStrided", v, err)
}

// Scalar returns a view of *x itself, with no axes.
func Scalar[T any](x *T) (View[T], error) {
	return build[T]("buffers: Scalar", nil, func(bytes int) (*mem.Block, error) {
		if x == nil {
			return nil, fault.Invalid("the pointer is nil")
		}
		return mem.OfHost(gpu.AddrTo(x), bytes)
	})
}

// Wrap returns a row-major view of CUDA memory on d that others own. No shape
// gives a scalar. A range that runs past its allocation or belongs to another
// context is an error, and managed memory gives [ErrManaged]. The owner may free
// the memory once every rank has closed its exchanges on it and passed a Barrier.
func Wrap[T any](d *device.Device, addr uintptr, shape ...int) (View[T], error) {
	return build[T]("buffers: Wrap", shape, func(bytes int) (*mem.Block, error) {
		return mem.OfDevice((*gpu.Device)(d), addr, bytes, elem.Of[T]().Align)
	})
}

// WrapStrided is [Wrap] for an array that is padded or not row-major. Strides gives for each axis the
// distance in elements between neighbours. Taken in ascending order, each must pass all the elements
// of the axes before it, so none is zero or negative. That of an axis with one element is ignored.
func WrapStrided[T any](d *device.Device, addr uintptr, shape, strides []int) (View[T], error) {
	e := elem.Of[T]()
	v, bytes, err := mem.Strided(e, shape, strides)
	if err == nil {
		v.Block, err = mem.OfDevice((*gpu.Device)(d), addr, bytes, e.Align)
	}
	return result[T]("buffers: WrapStrided", v, err)
}
