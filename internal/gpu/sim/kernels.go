package sim

import (
	"encoding/binary"
	"errors"
	"math/bits"
	"sort"
	"sync"
	"unsafe"

	"github.com/ferrycomm/ferry/internal/elem"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu/driver"
	"github.com/ferrycomm/ferry/internal/kernels"
	"github.com/ferrycomm/ferry/op"
)

// Kernel is the Go twin of a CUDA kernel. It does the work of a whole launch.
type Kernel func(m *Memory, grid driver.Grid, params []byte)

var twins sync.Map // name to Kernel

// Register gives the kernels of this name a twin.
func Register(name string, k Kernel) { twins.Store(name, k) }

// launcher returns the step of a launch, and whether that is live.
type launcher func(grid driver.Grid, params []byte) (step, bool)

func (k Kernel) launch(grid driver.Grid, params []byte) (step, bool) {
	return func(m *Memory) bool {
		k(m, grid, params)
		return true
	}, false
}

func twin(name string) (launcher, error) {
	switch name {
	case kernels.Copy, kernels.Combine, kernels.Transpose:
		return Kernel(func(m *Memory, grid driver.Grid, params []byte) { runProgram(m, grid, params, name) }).launch, nil
	case kernels.RoundEntry:
		return launchRound, nil
	case kernels.FoldEntry:
		return launchFold, nil
	}
	if k, ok := twins.Load(name); ok {
		return k.(Kernel).launch, nil
	}
	return nil, fault.New(errors.ErrUnsupported, "the simulated GPU cannot run the kernel %s", name)
}

// runProgram reads the same words as move.cu does. It takes the segments and
// their units backwards, so that nothing can rely on an order within a launch.
func runProgram(m *Memory, grid driver.Grid, params []byte, name string) {
	var p kernels.Program
	if copy(unsafe.Slice((*byte)(unsafe.Pointer(&p)), unsafe.Sizeof(p)), params) != int(unsafe.Sizeof(p)) {
		m.fail("a program of %d bytes", len(params))
	}
	words := func(offset, size int) unsafe.Pointer {
		if p.Table != 0 {
			return unsafe.Pointer(&m.At(p.Table+uint64(offset), size)[0])
		}
		return unsafe.Pointer(&p.Words[offset/8 : (offset+size)/8][0])
	}
	segments := unsafe.Slice((*kernels.Segment)(words(0, int(p.Segments)*int(unsafe.Sizeof(kernels.Segment{})))), p.Segments)
	end := uint64(grid.Blocks[0])
	for i := len(segments) - 1; i >= 0; i-- {
		s := &segments[i]
		copies := s.Op == uint8(op.Replace) && s.Mode <= kernels.Transposed
		if s.EndBlock != end || grid.Threads[0] != kernels.Threads || (name == kernels.Combine) == copies {
			m.fail("segment %d does not fit its launch", i)
		}
		split := int(s.Dst.Inner + s.Dst.Outer)
		var dims []kernels.Dim
		if n := split + int(s.Src.Inner+s.Src.Outer); n > 0 {
			dims = unsafe.Slice((*kernels.Dim)(words(8*int(s.Dims), n*int(unsafe.Sizeof(kernels.Dim{})))), n)
		}
		if name == kernels.Transpose {
			end -= runTiles(m, s, dims[:split], dims[split:])
			continue
		}
		runSegment(m, s, dims[:split], dims[split:])
		end -= (s.Units + kernels.BlockUnits - 1) / kernels.BlockUnits
	}
	if end != 0 {
		m.fail("%d blocks have no segment", end)
	}
}

// runTiles copies a segment of the transposing kernel, and returns the blocks that it takes.
func runTiles(m *Memory, s *kernels.Segment, dstDims, srcDims []kernels.Dim) (blocks uint64) {
	width, units, tile := uint64(s.Width), uint64(1), uint64(s.Width)
	blocks = 1
	for _, d := range dstDims {
		units, tile, blocks = units*d.Extent, tile<<d.Magic, blocks*((d.Extent-1)>>d.Magic+1)
	}
	if len(dstDims) < 3 || tile != kernels.TileBytes || dstDims[1].Magic == 0 || width < 4 ||
		uint64(dstDims[0].Stride) != width || uint64(srcDims[1].Stride) != width {
		m.fail("a box of %v does not fit its tiles", dstDims)
	}
	for number := range units {
		dst, src := s.Dst.Base, s.Src.Base
		for i, d := range dstDims {
			dst, src = dst+number%d.Extent*uint64(d.Stride), src+number%d.Extent*uint64(srcDims[i].Stride)
			number /= d.Extent
		}
		if (dst|src)%width != 0 {
			m.fail("misaligned access of %d bytes at %#x or %#x", width, dst, src)
		}
		copy(m.At(dst, int(width)), m.At(src, int(width)))
	}
	return blocks
}

func runSegment(m *Memory, s *kernels.Segment, dstDims, srcDims []kernels.Dim) {
	if s.Mode == kernels.Narrowing || s.Mode == kernels.Widening {
		runConversion(m, s, dstDims, srcDims)
		return
	}
	kind, o, align := elem.Kind(s.Kind), op.Op(s.Op), uint64(s.Width)
	if o != op.Replace && kind >= elem.Complex64 && int(s.Width) == kind.Size() {
		align /= 2
	}
	dstOf := func(unit uint64) uint64 { return locate(m, &s.Dst, dstDims, unit) }
	runs := elem.Runs{DstAt: []int{0}, SrcAt: []int{0}, Bytes: int(s.Width)}
	for first := s.Units - 1; first < s.Units; first-- {
		dst := dstOf(first)
		if s.Fold > 0 && first >= s.Fold && dstOf(first-s.Fold) == dst {
			continue
		}
		var sources []uint64
		for unit := first; unit == first || unit < s.Units && dstOf(unit) == dst; unit += s.Fold {
			src := locate(m, &s.Src, srcDims, unit)
			if (dst|src)%align != 0 {
				m.fail("misaligned access of %d bytes at %#x or %#x", s.Width, dst, src)
			}
			runs.Dst, runs.Src = unsafe.Pointer(&m.At(dst, runs.Bytes)[0]), unsafe.Pointer(&m.At(src, runs.Bytes)[0])
			runs.Combine(kind, o)
			if s.Mode == kernels.Shared {
				sources = append(sources, src)
			}
			if s.Fold == 0 {
				break
			}
		}
		for _, src := range sources {
			copy(m.At(src, runs.Bytes), m.At(dst, runs.Bytes))
		}
	}
}

func runConversion(m *Memory, s *kernels.Segment, dstDims, srcDims []kernels.Dim) {
	values := int(s.Width) / 8
	for unit := range s.Units {
		narrow, wide := locate(m, &s.Src, srcDims, unit), locate(m, &s.Dst, dstDims, unit)
		if s.Mode == kernels.Narrowing {
			narrow, wide = wide, narrow
		}
		if narrow%4 != 0 || wide%8 != 0 || s.Fold != 0 || s.Mode == kernels.Narrowing && values != 1 {
			m.fail("cannot convert %d bytes between %#x and %#x", s.Width, narrow, wide)
		}
		floats, doubles := unsafe.Slice((*float32)(unsafe.Pointer(&m.At(narrow, 4*values)[0])), values), unsafe.Pointer(&m.At(wide, 8*values)[0])
		if s.Mode == kernels.Narrowing {
			floats[0] = float32(*(*float64)(doubles))
			continue
		}
		widened := [2]float64{float64(floats[0]), float64(floats[values-1])}
		runs := elem.Runs{Dst: doubles, Src: unsafe.Pointer(&widened), DstAt: []int{0}, SrcAt: []int{0}, Bytes: int(s.Width)}
		runs.Combine(elem.Kind(s.Kind), op.Op(s.Op))
	}
}

func locate(m *Memory, w *kernels.Walk, dims []kernels.Dim, unit uint64) uint64 {
	number, address := w.First+unit, w.Base
	peel := func(dims []kernels.Dim) {
		for _, d := range dims {
			rest, _ := bits.Mul64(number, d.Magic)
			rest >>= bits.Len64(d.Extent-1) - 1
			address += (number - rest*d.Extent) * uint64(d.Stride)
			number = rest
		}
	}
	word := func(base, i uint64) uint64 { return binary.NativeEndian.Uint64(m.At(base+8*i, 8)) }
	peel(dims[:w.Inner])
	switch w.Lookup {
	case kernels.List32:
		number = uint64(binary.NativeEndian.Uint32(m.At(w.List+4*number, 4)))
	case kernels.List64:
		number = word(w.List, number)
	case kernels.Runs:
		run := sort.Search(int(w.Runs), func(i int) bool { return word(w.Ends, uint64(i)) > number })
		number += word(w.List, uint64(run))
	case kernels.Affine:
	}
	peel(dims[w.Inner:])
	return address + number*uint64(w.Stride)
}
