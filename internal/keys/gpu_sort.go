package keys

import (
	"math/bits"

	"github.com/ferrycomm/ferry/internal/elem"
	"github.com/ferrycomm/ferry/internal/kernels"
)

// Rows is Len keys on the device, each of Words words of 4 or 8 bytes. They are
// compared from the first word, as cmp.Compare does.
type Rows struct {
	Addr       uintptr
	Len, Words int
	Kind       elem.Kind
}

// Rows returns the array as keys.
func (a Array) Rows() Rows { return Rows{a.Addr, a.Len, 1, elem.Int64} }

// NewRows returns n keys like r's, with unspecified contents and room for at least
// room. Arrays of equal room can take each other's place after a Drop.
func (g *GPU) NewRows(r Rows, n, room int) Rows {
	r.Addr, r.Len = g.New(ceil(max(n, room)*r.Words*r.Kind.Size(), 8)).Addr, n
	return r
}

func (g *GPU) newOrder(n, room int) Array { return g.New(max(n, room)).Slice(0, n) }

// Take writes the keys at the given positions to dst.
func (g *GPU) Take(dst uintptr, keys Rows, positions Array) {
	g.launch(kernels.Take, positions.Len, int(dst), int(keys.Addr), positions.arg(), positions.Len, keys.Words, keys.Words, int(keys.Kind))
}

// Search counts, for each sought key, the sorted ones that are less or, if inclusive, at most equal.
func (g *GPU) Search(counts Array, sorted, sought Rows, inclusive bool) {
	flag := 0
	if inclusive {
		flag = 1
	}
	g.launch(kernels.Search, sought.Len,
		counts.arg(), int(sorted.Addr), sorted.Len, int(sought.Addr), sought.Len, sought.Words, int(sought.Kind), flag)
}

// Sort sorts keys stably, and drops them. If track, it also returns the position that
// each sorted key had; that order has no address if none has moved. The new arrays
// have room for at least room keys. It waits for the stream once or twice for each word.
func (g *GPU) Sort(keys Rows, room int, track bool) (sorted Rows, order Array) {
	order.Len = keys.Len
	switch {
	case keys.Len < 2:
		return keys, order
	case keys.Words == 1:
		return g.radix(keys, order, room, track)
	}
	for w := keys.Words - 1; w >= 0; w-- {
		column := g.NewRows(Rows{Words: 1, Kind: keys.Kind}, keys.Len, room)
		g.launch(kernels.Take, keys.Len, int(column.Addr), int(keys.Addr)+w*keys.Kind.Size(), order.arg(), keys.Len, 1, keys.Words, int(keys.Kind))
		column, order = g.radix(column, order, room, true)
		g.Drop(column.Addr)
	}
	sorted = g.NewRows(keys, keys.Len, 0)
	g.Take(sorted.Addr, keys, order)
	g.Drop(keys.Addr)
	return sorted, order
}

// Merge merges sorted runs stably, and drops them. Run r goes from starts[r] up to starts[r+1].
func (g *GPU) Merge(keys Rows, starts []int) Rows {
	keys, _ = g.merge(keys, starts, false)
	return keys
}

// Places is Merge that returns only the place that each key would get. That has no address if there is one run.
func (g *GPU) Places(keys Rows, starts []int) Array {
	_, places := g.merge(keys, starts, true)
	return places
}

func (g *GPU) merge(keys Rows, starts []int, track bool) (Rows, Array) {
	n, runs := keys.Len, len(starts)-1
	order, places, table := Array{}, Array{Len: n}, g.Upload(starts)
	for merged := 1; merged < runs; merged *= 2 {
		var (
			next      Rows
			nextOrder Array
		)
		switch {
		case !track:
			next = g.NewRows(keys, n, 0)
		case 2*merged < runs:
			next, nextOrder = g.NewRows(keys, n, 0), g.New(n)
		default:
			places = g.New(n)
		}
		g.launch(kernels.Merge, n, int(next.Addr), nextOrder.arg(), places.arg(), int(keys.Addr), order.arg(),
			n, keys.Words, int(keys.Kind), table.arg(), runs, merged)
		g.Drop(keys.Addr, order.Addr)
		keys, order = next, nextOrder
	}
	return keys, places
}

// Span is a group of equal keys: positions Begin up to End of an order, whose
// elements ascend from First to Last.
type Span struct{ Begin, End, First, Last int }

// Groups is the function Groups for the keys in [0, limit). It returns all
// positions in order of key, and for the host each key's span of that order.
func (g *GPU) Groups(a Array, limit int) (order Array, spans []Span) {
	keys := Rows{a.Addr, a.Len, 1, elem.Uint64} // so that negative ones count as limit too
	for shift := 0; shift < bits.Len(uint(limit)); shift += kernels.RadixBits {
		sorted, next := g.NewRows(keys, a.Len, 0), g.New(a.Len)
		g.pass(sorted, keys, next.Rows(), order.Rows(), shift, uint64(limit))
		if shift > 0 {
			g.Drop(keys.Addr, order.Addr)
		}
		keys, order = sorted, next
	}
	groups := g.Zero(g.Scratch(4 * limit))
	g.launch(kernels.Bounds, a.Len, groups.arg(), int(keys.Addr), order.arg(), a.Len, limit)
	g.Drop(keys.Addr)
	return order, Fetch[Span](g, groups.Addr, limit)
}
