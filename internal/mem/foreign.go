package mem

import (
	"cmp"
	"math"
	"slices"
	"unsafe"

	"github.com/ferrycomm/ferry/internal/elem"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/gpu/driver"
)

// firstPage is never mapped, and Go stops a process that keeps an address there in a pointer.
const firstPage = 4096

// Foreign returns a view of another language's array, in whichever space that is, for work on a device. The address is that
// of the first element. The steps are in bytes and of either sign; nil means row-major. Unless the view is to be
// written, its elements may share memory.
func Foreign(d *gpu.Device, addr uintptr, e *elem.Type, shape, steps []int, written bool) (View, error) {
	v, bytes, err := Shaped(e, shape)
	switch {
	case err != nil:
		return View{}, err
	case bytes == 0:
		v.Block = &Block{Ctx: d.Context()}
		if d.Context() != nil { // which is where a task needs it
			v.Block.Space = gpu.OnDevice
		}
		return v, nil
	case addr%uintptr(e.Align) != 0:
		return View{}, fault.Invalid("the data at %#x is not aligned to the %d bytes that %s needs", addr, e.Align, e.Name)
	}
	if err := v.setSteps(steps); err != nil {
		return View{}, err
	}
	if written && !v.nested() {
		return View{}, fault.Invalid("with the shape %v and the strides %v in bytes, elements overlap or axes interleave, "+
			"so the array can only be read", slices.Clone(shape), slices.Clone(steps))
	}
	lo, hi := v.reach()
	if addr < firstPage+uintptr(-lo) {
		return View{}, fault.Invalid("the data is at %#x, where no array of %d elements can be", addr, v.Len())
	}
	v.Offset = -lo
	v.Block, err = foreignBlock(d, addr-uintptr(-lo), hi-lo, e.Align)
	return v, err
}

func (v *View) setSteps(steps []int) error {
	for axis, step := range steps {
		if v.shape[axis] == 1 {
			continue
		}
		if most := math.MaxInt / (4 * MaxAxes) / v.shape[axis]; step > most || step < -most {
			return fault.Invalid("the stride %d of axis %d overflows", step, axis)
		}
		if step%v.Elem.Align != 0 {
			return fault.Invalid("the stride of axis %d is %d bytes, but %s needs a multiple of %d", axis, step, v.Elem.Name, v.Elem.Align)
		}
		v.steps[axis] = step
	}
	return nil
}

// nested reports whether each stride passes all the elements of the axes with shorter ones, so that no two share a byte.
func (v *View) nested() bool {
	var room [MaxAxes][2]int
	axes := room[:0]
	for axis, extent := range v.Shape() {
		if extent > 1 {
			axes = append(axes, [2]int{max(v.steps[axis], -v.steps[axis]), extent})
		}
	}
	slices.SortFunc(axes, func(a, b [2]int) int { return cmp.Compare(a[0], b[0]) })
	span := v.Elem.Size
	for _, a := range axes {
		step, extent := a[0], a[1]
		if step < span {
			return false
		}
		span += (extent - 1) * step
	}
	return true
}

func foreignBlock(d *gpu.Device, addr uintptr, bytes, align int) (*Block, error) {
	classify := gpu.Classify
	if d.Context() != nil {
		classify = d.Context().Driver.Classify
	}
	a, err := classify(addr)
	switch {
	case err != nil:
		return nil, err
	case a.Memory != driver.Device:
		return ofHost(gpu.Addr{Host: *(*unsafe.Pointer)(unsafe.Pointer(&addr))}, bytes, a)
	case d.Context() == nil:
		return nil, fault.Invalid("the array is on a GPU, but the Comm is on the CPU")
	}
	return OfDevice(d, addr, bytes, align)
}

// Refused returns a view that every call refuses with an error.
func Refused(err error) View {
	e := *elem.Of[byte]()
	e.Err = err
	return View{Block: nothing, Elem: &e, Axes: 1, steps: [MaxAxes]int{e.Size}}
}
