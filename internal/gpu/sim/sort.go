package sim

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"sort"

	"github.com/ferrycomm/ferry/internal/elem"
	"github.com/ferrycomm/ferry/internal/kernels"
)

// rows are keys of one or more words.
type rows struct {
	data  []byte
	words int
	kind  elem.Kind
}

// rows returns n keys at the address in argument i, which have no data if that is null.
func (a arguments) rows(i, n, words, kind int) rows {
	r := rows{words: words, kind: elem.Kind(kind)}
	if a.int(i) != 0 && n > 0 {
		r.data = a.At(uint64(a.int(i)), n*words*r.kind.Size())
	}
	return r
}

func (r rows) row(i int) []byte { return r.data[i*r.words*r.kind.Size():][:r.words*r.kind.Size()] }

// ordinal returns that of word w of key i, as keys.cuh defines it.
func (r rows) ordinal(i, w int) uint64 {
	word := r.row(i)[w*r.kind.Size():]
	bits, sign := uint64(binary.NativeEndian.Uint32(word)), uint64(1)<<(8*r.kind.Size()-1)
	value := float64(math.Float32frombits(uint32(bits)))
	if r.kind.Size() == 8 {
		bits = binary.NativeEndian.Uint64(word)
		value = math.Float64frombits(bits)
	}
	switch {
	case r.kind == elem.Uint32 || r.kind == elem.Uint64:
		return bits
	case r.kind == elem.Int32 || r.kind == elem.Int64:
		return bits ^ sign
	case math.IsNaN(value):
		return 0
	case value < 0:
		return sign - bits&^sign
	}
	return sign + bits&^sign
}

// bound returns where, from lo up to hi, the keys stop being less than key i of sought or, if inclusive, at most that.
func (r rows) bound(lo, hi int, sought rows, i int, inclusive bool) int {
	return lo + sort.Search(hi-lo, func(at int) bool {
		for w := range r.words {
			if theirs, mine := r.ordinal(lo+at, w), sought.ordinal(i, w); theirs != mine {
				return theirs > mine
			}
		}
		return !inclusive
	})
}

// origin returns element i of an order, of which nil is the identity.
func origin(order []int, i int) int {
	if order == nil {
		return i
	}
	return order[i]
}

// position is origin for an order of either width.
func (r rows) position(i int) uint64 {
	switch {
	case r.data == nil:
		return uint64(i)
	case r.kind.Size() == 4:
		return uint64(binary.NativeEndian.Uint32(r.row(i)))
	}
	return binary.NativeEndian.Uint64(r.row(i))
}

func (r rows) setPosition(i int, position uint64) {
	if r.kind.Size() == 4 {
		binary.NativeEndian.PutUint32(r.row(i), uint32(position))
	} else {
		binary.NativeEndian.PutUint64(r.row(i), position)
	}
}

func take(a arguments) {
	n, stride := a.count(3, threadEach), a.int(5)
	out, order := a.rows(0, n, a.int(4), a.int(6)), a.array(2, n)
	for i := range n {
		copy(out.row(i), a.At(uint64(a.int(1)+origin(order, i)*stride*out.kind.Size()), len(out.row(i))))
	}
}

func differ(a arguments) {
	report, keys := a.array(0, 1+a.int(4)), a.rows(1, a.int(2), 1, a.int(3))
	for i, position := range report[1:] {
		report[1+i] = int(keys.ordinal(position, 0))
	}
	for i := range a.int(2) {
		report[0] |= int(keys.ordinal(i, 0) ^ keys.ordinal(0, 0))
	}
}

// radixPass calls f with each key's position, its bytes and its cell of the table.
func radixPass(a arguments, prepare func([]int) []int, f func(i int, key []byte, cell *int)) {
	n, limit, shift := a.count(2, kernels.RadixTile), uint64(a.int(4)), a.int(5)
	table, keys := prepare(a.array(0, a.int(6)*a.blocks)), a.rows(1, n, 1, a.int(3))
	for i := range n {
		bucket := int(min(keys.ordinal(i, 0), limit) >> shift % (1 << kernels.RadixBits))
		f(i, keys.row(i), &table[bucket*a.blocks+i/kernels.RadixTile])
	}
}

func countKeys(a arguments) {
	radixPass(a, func(table []int) []int { clear(table); return table }, func(_ int, _ []byte, cell *int) { *cell++ })
}

func placeKeys(a arguments) {
	n := a.int(2)
	out, orderOut, order := a.rows(7, n, 1, a.int(3)), a.rows(8, n, 1, a.int(9)), a.rows(10, n, 1, a.int(11))
	radixPass(a, slices.Clone, func(i int, key []byte, cell *int) {
		copy(out.row(*cell), key)
		if orderOut.data != nil {
			orderOut.setPosition(*cell, order.position(i))
		}
		*cell++
	})
}

func settle(a arguments) {
	n, shift := a.count(2, threadEach), a.int(4)
	keys, out, orderOut, order := a.rows(1, n, 1, a.int(3)), a.rows(5, n, 1, a.int(3)), a.array(6, n), a.rows(7, n, 1, a.int(8))
	for i := range n {
		mine, place, passes, far := keys.ordinal(i, 0), i, false, false
		for _, side := range []int{-1, 1} {
			for j := i + side; 0 <= j && j < n && (keys.ordinal(j, 0)^mine)>>shift == 0; j += side {
				if (j-i)*side > kernels.SettleReach {
					far = true
					break
				}
				if cmp.Compare(mine, keys.ordinal(j, 0)) == side {
					place, passes = place+side, true
				}
			}
		}
		if passes && far {
			a.array(0, 1)[0] = 1
		}
		copy(out.row(place), keys.row(i))
		if orderOut != nil {
			orderOut[place] = int(order.position(i))
		}
	}
}

func search(a arguments) {
	m, n, words, kind := a.int(2), a.count(4, threadEach), a.int(5), a.int(6)
	counts, sorted, sought := a.array(0, n), a.rows(1, m, words, kind), a.rows(3, n, words, kind)
	for i := range counts {
		counts[i] = sorted.bound(0, m, sought, i, a.int(7) != 0)
	}
}

func merge(a arguments) {
	n, words, kind, runs, merged := a.count(5, threadEach), a.int(6), a.int(7), a.int(9), a.int(10)
	out, orderOut, places := a.rows(0, n, words, kind), a.array(1, n), a.array(2, n)
	keys, order, starts := a.rows(3, n, words, kind), a.array(4, n), a.array(8, runs+1)
	for first := 0; first < runs; first += 2 * merged {
		lo, mid, hi := starts[first], starts[min(first+merged, runs)], starts[min(first+2*merged, runs)]
		for i := lo; i < hi; i++ {
			place := i - mid
			if i < mid {
				place += keys.bound(mid, hi, keys, i, false)
			} else {
				place += keys.bound(lo, mid, keys, i, true)
			}
			if out.data != nil {
				copy(out.row(place), keys.row(i))
			}
			if orderOut != nil {
				orderOut[place] = origin(order, i)
			}
			if places != nil {
				places[origin(order, i)] = place
			}
		}
	}
}
