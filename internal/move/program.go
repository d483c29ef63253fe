package move

import (
	"bytes"
	"errors"
	"unsafe"

	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/gpu/driver"
	"github.com/ferrycomm/ferry/internal/kernels"
	"github.com/ferrycomm/ferry/op"
)

const (
	// widest is the widest access of a kernel, in bytes.
	widest = 16
	// copyEngineBytes is the size from which a plain copy across the bus goes to
	// the copy engine, which leaves the multiprocessors to the solver.
	copyEngineBytes = 64 << 10
)

// replaces reports whether the piece is a plain copy of bytes.
func (p piece) replaces() bool { return p.dst.Op == op.Replace && !p.converts() }

func (p piece) suitsCopyEngine() bool {
	return p.bytes >= copyEngineBytes && p.replaces() && p.dst.Contiguous() && p.src.Contiguous() &&
		p.dst.OnDevice() != p.src.OnDevice()
}

func (p piece) copyOn(s *gpu.Stream) error {
	dst, src := p.dst.Base.Add(p.dst.Offset+p.dstPos), p.src.Base.Add(p.src.Offset+p.srcPos)
	return s.Context().Context.Copy(s.Handle(), dst.Dev, src.Dev, p.bytes)
}

// program builds the argument of one launch.
type program struct {
	segments []kernels.Segment
	dims     []kernels.Dim
	whole    []kernels.Segment // is room for sweep
	words    []byte
	argument *kernels.Program

	// A program too long for the argument stays on the device while it is unchanged.
	table    *gpu.Buffer
	uploaded []byte
}

func (g *program) reset() { g.segments, g.dims = g.segments[:0], g.dims[:0] }

func (g *program) release() {
	g.table.Release()
	g.table, g.uploaded = nil, g.uploaded[:0]
}

// alignment returns a number whose lowest set bit is the widest access that the walk allows from pos on.
func (w *Walk) alignment(pos int) int {
	if w.Contiguous() {
		return int(w.Base.Dev) + w.Offset + pos
	}
	bits := (int(w.Base.Dev) + w.Offset) | pos | w.run
	for _, d := range w.dims {
		bits |= d.Stride
	}
	return bits
}

func (g *program) add(p piece, pool *gpu.Pool) error {
	if p.converts() {
		return g.addConverting(p, pool)
	}
	bits := widest | p.dst.alignment(p.dstPos) | p.src.alignment(p.srcPos)
	if tail := p.bytes % (bits & -bits); tail != 0 && p.bytes > copyEngineBytes {
		// An odd end does not narrow the accesses of all that comes before it.
		p.bytes -= tail
		if err := g.add(p, pool); err != nil {
			return err
		}
		p.dstPos, p.srcPos, p.bytes = p.dstPos+p.bytes, p.srcPos+p.bytes, tail
	}
	bits |= p.bytes
	width := bits & -bits
	if !p.replaces() && width < widest {
		width = p.dst.Kind.Size()
	}
	if p.isShare() {
		return g.addSegment(p, kernels.Shared, width, pool)
	}
	return g.addSegment(p, kernels.Plain, width, pool)
}

func (g *program) addSegment(p piece, mode kernels.Mode, width int, pool *gpu.Pool) error {
	s := kernels.Segment{
		Units: uint64(p.bytes / width), Fold: uint64(p.dst.fold / width), Dims: uint32(len(g.dims)),
		Width: uint8(width), Op: uint8(p.dst.Op), Kind: uint8(p.dst.Kind), Mode: mode,
	}
	s.EndBlock = g.blocks() + (s.Units+kernels.BlockUnits-1)/kernels.BlockUnits
	var err error
	s.Dst, err = g.walk(&p.dst.Walk, p.dstPos, width, pool)
	if err != nil {
		return err
	}
	s.Src, err = g.walk(p.src, p.srcPos, width, pool)
	g.segments = append(g.segments, s)
	return err
}

func (g *program) blocks() uint64 { return g.blocksBefore(len(g.segments)) }

func (g *program) blocksBefore(segment int) uint64 {
	if segment == 0 {
		return 0
	}
	return g.segments[segment-1].EndBlock
}

// walk encodes w from pos on, in units of width bytes, and appends its dims.
func (g *program) walk(w *Walk, pos, width int, pool *gpu.Pool) (k kernels.Walk, err error) {
	base := uint64(w.Base.Dev) + uint64(w.Offset)
	if w.narrow {
		pos, width = pos/2, width/2
	}
	if w.Contiguous() {
		return kernels.Walk{Base: base + uint64(pos), Stride: int64(width)}, nil
	}
	if w.list != nil {
		k, err = w.list.on(pool)
	}
	last := len(w.dims) - 1
	k.Base, k.First, k.Stride = base, uint64(pos/width), int64(w.dims[last].Stride)
	k.Inner, k.Outer = uint8(w.inner), uint8(last-w.inner)
	if w.run > width {
		g.dims = append(g.dims, kernels.NewDim(w.run/width, width))
		k.Inner++
	}
	for _, d := range w.dims[:last] {
		g.dims = append(g.dims, kernels.NewDim(d.Extent, d.Stride))
	}
	return k, err
}

// launch runs the segments in one launch or, if so long a program has no memory or would be captured, one by one.
func (g *program) launch(s *gpu.Stream, kernel uintptr, pool *gpu.Pool) error {
	if len(g.segments) == 0 {
		return nil
	}
	err := g.launchSome(s, kernel, pool, 0, len(g.segments))
	if !errors.Is(err, fault.ErrNoMemory) && !errors.Is(err, fault.ErrInvalid) {
		return err
	}
	for i := range g.segments {
		if err := g.launchSome(s, kernel, pool, i, i+1); err != nil {
			return err
		}
	}
	return nil
}

// launchSome launches the segments from lo up to hi.
func (g *program) launchSome(s *gpu.Stream, kernel uintptr, pool *gpu.Pool, lo, hi int) error {
	g.words = g.encode(g.words[:0], lo, hi)
	if g.argument == nil {
		g.argument = new(kernels.Program)
	}
	g.argument.Table, g.argument.Segments = 0, uint64(hi-lo)
	if copy(Bytes(g.argument.Words[:]), g.words) < len(g.words) {
		if err := g.upload(s, pool); err != nil {
			return err
		}
		g.argument.Table = uint64(g.table.Dev)
	}
	blocks := uint32(g.blocksBefore(hi) - g.blocksBefore(lo))
	grid := driver.Grid{Blocks: [3]uint32{blocks, 1, 1}, Threads: [3]uint32{kernels.Threads, 1, 1}}
	return s.Context().Launch(s.Handle(), kernel, grid, Bytes(unsafe.Slice(g.argument, 1)))
}

// upload puts the words into a table on the device, in the order of s.
func (g *program) upload(s *gpu.Stream, pool *gpu.Pool) error {
	if bytes.Equal(g.words, g.uploaded) {
		return nil
	}
	if err := s.Uncaptured(); err != nil {
		return err
	}
	ctx := s.Context()
	pinned, err := pool.Get(gpu.Pinned, len(g.words))
	if err != nil {
		return err
	}
	table, err := pool.Get(gpu.OnDevice, len(g.words))
	if err != nil {
		pinned.Release()
		return err
	}
	copy(pinned.Bytes(len(g.words)), g.words)
	var copied *gpu.Fence
	err = ctx.Context.Copy(s.Handle(), table.Dev, pinned.Dev, len(g.words))
	if err == nil {
		copied, err = s.Record()
	}
	ctx.Defer(copied, pinned)
	ctx.Defer(copied, g.table)
	copied.Release()
	g.table, g.uploaded = table, append(g.uploaded[:0], g.words...)
	if err != nil {
		g.uploaded = g.uploaded[:0]
	}
	return err
}

// encode appends the segments from lo up to hi, and their dims.
func (g *program) encode(words []byte, lo, hi int) []byte {
	const segmentWords, dimWords = uint32(unsafe.Sizeof(kernels.Segment{}) / 8), uint32(unsafe.Sizeof(kernels.Dim{}) / 8)
	if lo == hi {
		return words
	}
	firstBlock, firstDim, endDim := g.blocksBefore(lo), g.segments[lo].Dims, uint32(0)
	for i := lo; i < hi; i++ {
		s := &g.segments[i]
		firstDim, endDim = min(firstDim, s.Dims), max(endDim, s.Dims+uint32(s.Dst.Inner+s.Dst.Outer+s.Src.Inner+s.Src.Outer))
	}
	for _, segment := range g.segments[lo:hi] {
		segment.Dims = uint32(hi-lo)*segmentWords + (segment.Dims-firstDim)*dimWords
		segment.EndBlock -= firstBlock
		words = append(words, Bytes(unsafe.Slice(&segment, 1))...)
	}
	return append(words, Bytes(g.dims[firstDim:endDim])...)
}
