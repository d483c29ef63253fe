package keys

import (
	"encoding/binary"
	"slices"
	"unsafe"

	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/gpu/driver"
	"github.com/ferrycomm/ferry/internal/kernels"
)

// GPU queues work on keys in device memory. After an error it does nothing more,
// and Err keeps the first. What it fetches for the host is valid from when the
// stream has run until Release.
type GPU struct {
	Stream *gpu.Stream
	// Pool may hand out device memory that the stream still uses.
	Pool *gpu.Pool
	// Wait waits for the work queued on the stream.
	Wait func() error
	Err  error

	arrays []allocation
	// Short arrays are cut from chunks, of which the last in each space has free left.
	chunks []*gpu.Buffer
	free   [gpu.OnDevice + 1]struct {
		gpu.Addr
		bytes int
	}
}

type allocation struct {
	*gpu.Buffer
	words   int
	dropped bool
}

// Array is int64s on the device.
type Array struct {
	Addr uintptr
	Len  int
}

// Slice returns the elements from lo up to hi.
func (a Array) Slice(lo, hi int) Array { return Array{a.Addr + 8*uintptr(lo), hi - lo} }

func (a Array) arg() int { return int(a.Addr) }

func (g *GPU) allocate(space gpu.Space, words int) gpu.Addr {
	var b *gpu.Buffer
	if g.Err == nil {
		b, g.Err = g.Pool.Get(space, 8*words)
	}
	if g.Err != nil {
		return gpu.Addr{}
	}
	g.arrays = append(g.arrays, allocation{Buffer: b, words: words})
	return b.Addr
}

// New returns an array with unspecified contents, which lives until Drop or Release.
func (g *GPU) New(n int) Array {
	for i := range g.arrays {
		if a := &g.arrays[i]; a.dropped && n <= a.words && a.words <= 2*n {
			a.dropped = false
			return Array{a.Dev, n}
		}
	}
	return Array{g.allocate(gpu.OnDevice, n).Dev, n}
}

func (g *GPU) find(addr uintptr) int {
	return slices.IndexFunc(g.arrays, func(a allocation) bool { return a.Dev == addr })
}

// Drop lets work that is queued from now on reuse the arrays at these addresses. It ignores any that New did not return.
func (g *GPU) Drop(addrs ...uintptr) {
	for _, addr := range addrs {
		if i := g.find(addr); i >= 0 {
			g.arrays[i].dropped = g.arrays[i].Host == nil
		}
	}
}

// Keep hands over the buffer of an array that New returned.
func (g *GPU) Keep(a Array) (kept *gpu.Buffer) {
	if i := g.find(a.Addr); i >= 0 {
		kept = g.arrays[i].Buffer
		g.arrays = slices.Delete(g.arrays, i, i+1)
	}
	return kept
}

const chunkBytes = 256 << 10

// short returns memory for counts and the like, which cannot be kept. The chunks come
// from the context's pool, which unlike a rank's is not emptied after a large sort.
func (g *GPU) short(space gpu.Space, words int) gpu.Addr {
	bytes, free := (8*words+15)&^15, &g.free[space]
	if bytes > chunkBytes/4 {
		return g.allocate(space, words)
	}
	if g.Err == nil && bytes >= free.bytes {
		var chunk *gpu.Buffer
		chunk, g.Err = g.Stream.Context().Pool.Get(space, chunkBytes)
		if g.Err == nil {
			g.chunks, free.Addr, free.bytes = append(g.chunks, chunk), chunk.Addr, chunkBytes
		}
	}
	if g.Err != nil {
		return gpu.Addr{}
	}
	addr := free.Addr
	free.Addr, free.bytes = addr.Add(bytes), free.bytes-bytes
	return addr
}

// Scratch is New for an array that will not be kept.
func (g *GPU) Scratch(n int) Array {
	if 8*n > chunkBytes/4 {
		return g.New(n)
	}
	return Array{g.short(gpu.OnDevice, n).Dev, n}
}

// Release gives back the memory that was not kept, which no queued work may still use.
func (g *GPU) Release() {
	for _, a := range g.arrays {
		a.Release()
	}
	for _, chunk := range g.chunks {
		chunk.Release()
	}
	g.arrays, g.chunks = nil, nil
	clear(g.free[:])
}

// Sync waits for the queued work, and reports whether all is well.
func (g *GPU) Sync() bool {
	if err := g.Wait(); g.Err == nil {
		g.Err = err
	}
	return g.Err == nil
}

// Zero zeroes an array and returns it.
func (g *GPU) Zero(a Array) Array {
	if g.Err == nil && a.Len > 0 {
		g.Err = g.Stream.Context().Zero(g.Stream.Handle(), a.Addr, 8*a.Len)
	}
	return a
}

func (g *GPU) copy(dst, src uintptr, bytes int) {
	if g.Err == nil && bytes > 0 {
		g.Err = g.Stream.Context().Context.Copy(g.Stream.Handle(), dst, src, bytes)
	}
}

// Fetch returns a copy for the host of n elements on the device.
func Fetch[T any](g *GPU, addr uintptr, n int) []T {
	bytes := n * int(unsafe.Sizeof(*new(T)))
	pinned := g.short(gpu.Pinned, ceil(bytes, 8))
	g.copy(pinned.Dev, addr, bytes)
	if g.Err != nil {
		return make([]T, n)
	}
	return unsafe.Slice((*T)(pinned.Host), n)
}

// Fetch returns a copy for the host.
func (g *GPU) Fetch(a Array) []int { return Fetch[int](g, a.Addr, a.Len) }

// Upload returns the address of a copy on the device, which cannot be kept.
func Upload[T any](g *GPU, data []T) uintptr {
	bytes := len(data) * int(unsafe.Sizeof(*new(T)))
	pinned, a := g.short(gpu.Pinned, ceil(bytes, 8)), g.Scratch(ceil(bytes, 8))
	if g.Err == nil {
		copy(unsafe.Slice((*T)(pinned.Host), len(data)), data)
	}
	g.copy(a.Addr, pinned.Dev, bytes)
	return a.Addr
}

// Upload returns a copy on the device, which cannot be kept.
func (g *GPU) Upload(data []int) Array { return Array{Upload(g, data), len(data)} }

func ceil(n, d int) int { return (n + d - 1) / d }

func (g *GPU) launch(kernel string, threads int, args ...int) {
	if g.Err != nil || threads == 0 {
		return
	}
	params := make([]byte, 0, 8*len(args))
	for _, arg := range args {
		params = binary.NativeEndian.AppendUint64(params, uint64(arg))
	}
	ctx := g.Stream.Context()
	grid := driver.Grid{Blocks: [3]uint32{uint32(ceil(threads, kernels.Threads)), 1, 1}, Threads: [3]uint32{kernels.Threads, 1, 1}}
	g.Err = ctx.Launch(g.Stream.Handle(), ctx.Keys[kernel], grid, params)
}
