package sim

import (
	"encoding/binary"
	"unsafe"

	"github.com/ferrycomm/ferry/internal/gpu/driver"
	"github.com/ferrycomm/ferry/internal/kernels"
)

// arguments are those of a kernel of keys.cu, all 64 bits wide.
type arguments struct {
	*Memory
	blocks int
	params []byte
}

func (a arguments) int(i int) int { return int(binary.NativeEndian.Uint64(a.params[8*i:])) }

// array returns n words at the address in argument i, or nil for a null one.
func (a arguments) array(i, n int) []int {
	if a.int(i) == 0 {
		return nil
	}
	return unsafe.Slice((*int)(unsafe.Pointer(&a.At(uint64(a.int(i)), 8*n)[0])), n)
}

// count returns argument i, a length, which the launch must cover when each block takes a tile.
func (a arguments) count(i, tile int) int {
	if n := a.int(i); a.blocks != tiles(n, tile) {
		a.fail("%d blocks do not fit %d keys", a.blocks, n)
	}
	return a.int(i)
}

const threadEach = kernels.Threads

func tiles(n, tile int) int { return (n + tile - 1) / tile }

func init() {
	for name, twin := range map[string]func(arguments){
		kernels.Widen: widen, kernels.Subtract: subtract, kernels.Survey: survey, kernels.ScanTiles: scanTiles,
		kernels.ScanAdd: scanAdd, kernels.Count: countKeys, kernels.Place: placeKeys, kernels.Bounds: bounds,
		kernels.Iota: progression, kernels.Take: take, kernels.Differ: differ, kernels.Search: search, kernels.Merge: merge,
		kernels.Settle: settle,
	} {
		Register(name, func(m *Memory, g driver.Grid, params []byte) {
			twin(arguments{m, int(g.Blocks[0]), params})
		})
	}
}

func progression(a arguments) {
	out := a.array(0, a.count(1, threadEach))
	for i := range out {
		out[i] = a.int(2) + i*a.int(3)
	}
}

func widen(a arguments) {
	n := a.count(2, threadEach)
	out, in := a.array(0, n), a.At(uint64(a.int(1)), 4*n)
	for i := range out {
		out[i] = int(int32(binary.NativeEndian.Uint32(in[4*i:])))
	}
}

func subtract(a arguments) {
	n := a.count(2, threadEach)
	x, y := a.array(0, n), a.array(1, n)
	for i := range x {
		x[i] -= y[i]
	}
}

func survey(a arguments) {
	n, lo, hi := a.int(3), a.int(4), a.int(5)
	report, mask := a.array(0, 3), a.array(2, n)
	raise := func(word, to int) { report[word] = int(max(uint(report[word]), uint(to))) }
	for i, key := range a.array(1, n) {
		switch {
		case mask != nil && mask[i] < 0:
		case key < lo || key > hi:
			raise(0, n-i)
		default:
			raise(1, hi-key)
			raise(2, key-lo)
		}
	}
}

func scanTiles(a arguments) {
	n := a.count(2, kernels.ScanTile)
	x, totals := a.array(0, n), a.array(1, tiles(n, kernels.ScanTile))
	clear(totals)
	for i, value := range x {
		x[i] = totals[i/kernels.ScanTile]
		totals[i/kernels.ScanTile] += value
	}
}

func scanAdd(a arguments) {
	n := a.count(2, threadEach)
	x, before := a.array(0, n), a.array(1, tiles(n, kernels.ScanTile))
	for i := range x {
		x[i] += before[i/kernels.ScanTile]
	}
}

func bounds(a arguments) {
	n, limit := a.count(3, threadEach), a.int(4)
	groups, keys, order := a.array(0, 4*limit), a.array(1, n), a.array(2, n)
	for i, key := range keys {
		if key < 0 || key >= limit {
			continue
		}
		if i == 0 || keys[i-1] != key {
			groups[4*key], groups[4*key+2] = i, order[i]
		}
		groups[4*key+1], groups[4*key+3] = i+1, order[i]
	}
}
