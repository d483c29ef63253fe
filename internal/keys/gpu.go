package keys

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"unsafe"

	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/gpu/driver"
	"github.com/ferrycomm/ferry/kernels"
)

// GPU queues work on arrays of int64 keys in device memory. After an error it
// does nothing more, and Err keeps the first. What it fetches for the host is
// valid from when the stream has run until Release.
type GPU struct {
	Stream *gpu.Stream
	Pool   *gpu.Pool
	Err    error

	buffers []*gpu.Buffer
}

// Array is keys on the device.
type Array struct {
	Addr uintptr
	Len  int
}

// Slice returns the keys from lo up to hi.
func (a Array) Slice(lo, hi int) Array { return Array{a.Addr + 8*uintptr(lo), hi - lo} }

func (g *GPU) get(space gpu.Space, words int) gpu.Addr {
	var b *gpu.Buffer
	if g.Err == nil {
		b, g.Err = g.Pool.Get(space, 8*words)
	}
	if g.Err != nil {
		return gpu.Addr{}
	}
	g.buffers = append(g.buffers, b)
	return b.Addr
}

// New returns an array with unspecified contents, which lives until Release.
func (g *GPU) New(n int) Array { return Array{g.get(gpu.OnDevice, n).Dev, n} }

// Zero zeroes an array and returns it.
func (g *GPU) Zero(a Array) Array {
	if g.Err == nil && a.Len > 0 {
		g.Err = g.Stream.Context().Zero(g.Stream.Handle(), a.Addr, 8*a.Len)
	}
	return a
}

// Keep hands over the buffer of an array that New returned.
func (g *GPU) Keep(a Array) (kept *gpu.Buffer) {
	if i := slices.IndexFunc(g.buffers, func(b *gpu.Buffer) bool { return b.Dev == a.Addr }); i >= 0 {
		kept = g.buffers[i]
		g.buffers = slices.Delete(g.buffers, i, i+1)
	}
	return kept
}

// Release gives back the other buffers, which no queued work may still use.
func (g *GPU) Release() {
	for _, b := range g.buffers {
		b.Release()
	}
	g.buffers = nil
}

// Fetch returns a copy for the host.
func (g *GPU) Fetch(a Array) []int {
	pinned := g.get(gpu.Pinned, a.Len)
	if g.Err == nil {
		g.Err = g.Stream.Context().Context.Copy(g.Stream.Handle(), pinned.Dev, a.Addr, 8*a.Len)
	}
	if g.Err != nil {
		return make([]int, a.Len)
	}
	return unsafe.Slice((*int)(pinned.Host), a.Len)
}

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

func (a Array) arg() int { return int(a.Addr) }

// Widen returns the keys of n int32s.
func (g *GPU) Widen(addr uintptr, n int) Array {
	out := g.New(n)
	g.launch(kernels.Widen, n, out.arg(), int(addr), n)
	return out
}

// Subtract subtracts each key of b from that of a.
func (g *GPU) Subtract(a, b Array) { g.launch(kernels.Subtract, a.Len, a.arg(), b.arg(), a.Len) }

// Scan replaces each key by the sum of those before it.
func (g *GPU) Scan(a Array) {
	totals := g.New(ceil(a.Len, kernels.KeysTile))
	g.launch(kernels.ScanTiles, totals.Len*kernels.Threads, a.arg(), totals.arg(), a.Len)
	if totals.Len > 1 {
		g.Scan(totals)
		g.launch(kernels.ScanAdd, a.Len, a.arg(), totals.arg(), a.Len)
	}
}

// Survey is what is known of an array's range, once the stream has run.
type Survey struct {
	keys   Array
	lo, hi int
	report []int
}

// surveyThreads fills any GPU, and keeps the atomic operations few.
const surveyThreads = 1 << 18

// Survey looks for keys outside [lo, hi), except where mask, unless it is the zero Array, is negative.
func (g *GPU) Survey(keys, mask Array, lo, hi int) Survey {
	report := g.Zero(g.New(3))
	g.launch(kernels.Survey, min(keys.Len, surveyThreads), report.arg(), keys.arg(), mask.arg(), keys.Len, lo, hi)
	return Survey{keys, lo, hi, g.Fetch(report)}
}

// Outlier returns the position and value of the first key outside the range, or -1.
func (g *GPU) Outlier(s Survey) (position, key int) {
	if g.Err != nil || s.report[0] == 0 {
		return -1, 0
	}
	position = s.keys.Len - s.report[0]
	g.Err = g.Stream.Context().Read(gpu.AddrTo(&key).Bytes(8), s.keys.Slice(position, position+1).Addr)
	return position, key
}

// Bounds returns the least and the greatest of the keys within the range.
func (s Survey) Bounds() (least, greatest int) { return s.hi - s.report[1], s.lo + s.report[2] }

// Span is a group of equal keys: positions Begin up to End of an order, whose
// elements ascend from First to Last.
type Span struct{ Begin, End, First, Last int }

// Groups is the function Groups for the keys in [0, limit). It returns all
// positions in order of key, and for the host each key's span of that order.
func (g *GPU) Groups(keys Array, limit int) (order Array, spans []Span) {
	n := keys.Len
	tiles := ceil(n, kernels.KeysTile)
	const warp = 32
	for shift := 0; shift < bits.Len(uint(limit)); shift += kernels.RadixBits {
		buckets := min(1<<kernels.RadixBits, limit>>shift+1)
		table, sorted, next := g.New(buckets*tiles), g.New(n), g.New(n)
		g.launch(kernels.Count, tiles*warp, table.arg(), keys.arg(), n, limit, shift, buckets)
		g.Scan(table)
		g.launch(kernels.Place, tiles*warp, table.arg(), keys.arg(), n, limit, shift, buckets, sorted.arg(), next.arg(), order.arg())
		keys, order = sorted, next
	}
	groups := g.Zero(g.New(4 * limit))
	g.launch(kernels.Bounds, n, groups.arg(), keys.arg(), order.arg(), n, limit)
	return order, unsafe.Slice((*Span)(unsafe.Pointer(&g.Fetch(groups)[0])), limit)
}
