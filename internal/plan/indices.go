package plan

import (
	"cmp"
	"context"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/internal/elem"
	"github.com/ferrycomm/ferry/internal/exchange"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/keys"
	"github.com/ferrycomm/ferry/internal/mem"
	"github.com/ferrycomm/ferry/internal/move"
)

// Indices is a builder's own vector of ints, on the host or on the device.
type Indices struct {
	OnDevice bool
	Host     []int
	Array    keys.Array
}

// Read copies a view's elements in the order of the stream. After a failure the result is empty.
func Read[I ~int | ~int32 | ~int64](b *Builder, name string, view buffers.View[I], stay bool) Indices {
	v := mem.Erase(mem.Typed[I](view))
	if b.Keep(name, &v) {
		return Indices{}
	}
	n := v.Len()
	if stay {
		a := b.GPU().New((v.Bytes() + 7) / 8)
		b.Copy(a.Addr, move.Whole(&v))
		if v.Elem.Size == 4 {
			defer b.gpu.Drop(a.Addr)
			a = b.gpu.Widen(a.Addr, n)
		}
		return Indices{OnDevice: true, Array: a}
	}
	narrow, wide := Download[I](b, &v), make([]int, n)
	for i, x := range narrow {
		wide[i] = int(x)
	}
	return Indices{Host: wide}
}

// Keep holds an argument and the stream until the steps have ended. It reports whether this rank has failed.
func (b *Builder) Keep(name string, v *mem.View) bool {
	return b.Failure != nil || b.Fail(b.Holds.Stream(b.Comm.Stream())) || b.Fail(b.Holds.View(b.Comm.Router().Ctx, v, name))
}

// Download returns a copy of a kept view's elements, taken in the order of the stream.
func Download[T any](b *Builder, v *mem.View) []T {
	data := make([]T, v.Len())
	b.Fail(move.Local(context.Background(), b.Comm.Stream(), move.Part{Walk: move.Flat(gpu.AddrOf(data), 0, v.Bytes())}, move.Whole(v)))
	return data
}

// Len returns the length of the vector.
func (x Indices) Len() int { return len(x.Host) + x.Array.Len }

// GPU returns the builder's work on the GPU, which needs its stream held.
func (b *Builder) GPU() *keys.GPU {
	if b.gpu == nil {
		b.gpu = &keys.GPU{Stream: b.Comm.Stream(), Pool: cmp.Or(b.pool, b.Comm.Router().Pool), Wait: b.wait}
		b.Holds.Add(b.gpu)
	}
	return b.gpu
}

// NewIndices returns n zeros.
func (b *Builder) NewIndices(n int, onDevice bool) Indices {
	if onDevice {
		return Indices{OnDevice: true, Array: b.GPU().Zero(b.GPU().New(n))}
	}
	return Indices{Host: make([]int, n)}
}

// ViewOf returns the vector as a view.
func (b *Builder) ViewOf(x Indices) mem.View {
	if !x.OnDevice {
		return mem.Vector(x.Host)
	}
	return b.Matrix(x.Array.Rows(), elem.Of[int]()).Index(1, 0)
}

// Matrix returns keys on the device as a view.
func (b *Builder) Matrix(r keys.Rows, e *elem.Type) mem.View {
	b.Fail(b.gpu.Err)
	return mem.Matrix(&mem.Block{Addr: gpu.Addr{Dev: r.Addr}, Space: gpu.OnDevice, Ctx: b.Comm.Router().Ctx}, e, r.Len, r.Words)
}

// Copy queues a copy of a walk on the device to contiguous memory there.
func (b *Builder) Copy(dst uintptr, src move.Walk) {
	if g := b.GPU(); g.Err == nil {
		var batch move.Batch
		batch.Add(move.FlatPath(gpu.Addr{Dev: dst}, 0, src.Bytes), move.Path{{Walk: src}}, 0, src.Bytes)
		g.Err = batch.Launch(g.Stream, b.Comm.Router().Pool)
	}
}

// Gather queues a copy of the elements of src, taken as an array of the given shape, that patterns name.
func (b *Builder) Gather(dst, src keys.Array, shape []int, patterns ...*move.Pattern) {
	v, err := b.ViewOf(Indices{OnDevice: true, Array: src}).Recast(elem.Of[int](), shape)
	for _, p := range patterns {
		if !b.Fail(err) {
			b.Copy(dst.Addr, p.Over(&v, len(shape)))
			dst = dst.Slice(p.Count, dst.Len)
		}
	}
}

// wait waits for the stream, serving the rank's requests meanwhile.
func (b *Builder) wait() error {
	fence, err := b.Comm.Stream().Mark()
	if err != nil {
		return err
	}
	defer fence.Release()
	return gpu.Poll(context.Background(), func() (bool, error) {
		if _, err := b.Comm.Engine().Test(func() bool { return false }); err != nil {
			return false, err
		}
		return fence.Done()
	})
}

// Sync waits for the builder's work on the GPU, and reports whether this rank has failed.
func (b *Builder) Sync() bool {
	b.gpu.Sync()
	return b.Fail(b.gpu.Err)
}

// Resident returns the pattern of a list on the device, whose slots go from least to greatest.
func (b *Builder) Resident(list keys.Array, least, greatest int) *move.Pattern {
	return move.Resident{Ctx: b.Comm.Router().Ctx, Values: list.Addr, Len: list.Len}.Pattern(list.Len, least, greatest+1)
}

// MoveIndices runs a plan on two contiguous vectors. An error is this rank's failure.
func (b *Builder) MoveIndices(ctx context.Context, p exchange.Plan, dst, src mem.View) {
	dst, err := dst.Recast(dst.Elem, p.Dst().Shape)
	b.Fail(err)
	src, err = src.Recast(src.Elem, p.Src().Shape)
	b.Fail(err)
	b.Fail(exchange.DoInternal(ctx, p, []exchange.Field{{Dst: dst, Src: src}}, b.Failure))
}
