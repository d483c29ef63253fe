package keys

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/ferrycomm/ferry/internal/elem"
	"github.com/ferrycomm/ferry/internal/kernels"
)

// Some 30 high bits tell a hundred million scattered keys apart, all but a few. So a sort makes passes over the high digits
// only, and then settles the ties in one step. A sample says how many digits that takes. If it has missed a
// dense cluster, the ties are too long to settle, and the sort goes through all the digits after all.

const (
	sampleBits = 10 // of the number of keys in the sample
	spareBits  = 4  // for keys that are denser in places than the sample shows
)

// pass sorts keys of one word by the digit of their ordinals at shift, of which none is above limit.
// An order with no address stands for the keys' own positions.
func (g *GPU) pass(dst, keys, dstOrder, order Rows, shift int, limit uint64) {
	tiles, buckets := ceil(keys.Len, kernels.RadixTile), int(min(1<<kernels.RadixBits-1, limit>>shift))+1
	table := g.Scratch(buckets * tiles)
	args := []int{table.arg(), int(keys.Addr), keys.Len, int(keys.Kind), int(limit), shift, buckets}
	g.launch(kernels.Count, tiles*kernels.Threads, args...)
	g.Scan(table)
	args = append(args, int(dst.Addr), int(dstOrder.Addr), int(dstOrder.Kind), int(order.Addr), int(order.Kind))
	g.launch(kernels.Place, tiles*kernels.Threads, args...)
	g.Drop(table.Addr)
}

// probe returns the bits in which ordinals differ, and how many low bits need no passes. It waits for the stream.
func (g *GPU) probe(keys Rows) (differing uint64, low int) {
	positions := []int{0}
	if keys.Len > kernels.RadixTile {
		r := rand.New(rand.NewPCG(0, 0))
		for range 1 << sampleBits {
			positions = append(positions, r.IntN(keys.Len))
		}
	}
	report := g.Upload(positions)
	g.launch(kernels.Differ, min(keys.Len, surveyThreads), report.arg(), int(keys.Addr), keys.Len, int(keys.Kind), report.Len-1)
	found := Fetch[uint64](g, report.Addr, report.Len)
	if !g.Sync() {
		return 0, 0
	}
	sample := found[1:]
	slices.Sort(sample)
	sample = slices.Compact(sample)
	if len(sample) < 2 {
		return found[0], 0
	}
	closest := 64
	for i, ordinal := range sample[1:] {
		closest = min(closest, bits.Len64(ordinal^sample[i]))
	}
	// One of the sample's pairs ties above closest. Each further bit halves the ties that a key has among all the others.
	return found[0], max(0, closest-max(1, bits.Len(uint(keys.Len))-2*sampleBits+spareBits))
}

// digits returns the shifts, ascending, of the fewest digits that cover the differing bits from low upwards.
func digits(differing uint64, low int) (shifts []int) {
	for differing>>low != 0 {
		shift := max(0, bits.Len64(differing)-kernels.RadixBits)
		shifts, differing = append(shifts, shift), differing&(1<<shift-1)
	}
	slices.Reverse(shifts)
	return shifts
}

// sorting is keys of one word, with their order if that is tracked.
type sorting struct {
	keys, order Rows
	room        int
	track       bool
}

// next returns the arrays that a step writes.
func (g *GPU) next(s sorting) sorting {
	s.keys, s.order.Kind = g.NewRows(s.keys, s.keys.Len, s.room), elem.Int64
	if s.track {
		s.order = g.newOrder(s.keys.Len, s.room).Rows()
	}
	return s
}

func (g *GPU) drop(s sorting) { g.Drop(s.keys.Addr, s.order.Addr) }

// passes sorts by some digits, and drops what it replaces. Until the last step, an order
// fills only half of its array if it can, which spares a quarter of the traffic.
func (g *GPU) passes(s sorting, shifts []int, last bool) sorting {
	for i, shift := range shifts {
		to := g.next(s)
		if (!last || i < len(shifts)-1) && s.keys.Len <= math.MaxInt32 {
			to.order.Kind = elem.Uint32
		}
		g.pass(to.keys, s.keys, to.order, s.order, shift, math.MaxUint64)
		g.drop(s)
		s = to
	}
	return s
}

// settle sorts by the bits below shift, unless the ties above it are too long. It waits for the stream.
func (g *GPU) settle(s sorting, shift int) (_ sorting, settled bool) {
	to, report := g.next(s), g.Zero(g.Scratch(1))
	g.launch(kernels.Settle, s.keys.Len, report.arg(), int(s.keys.Addr), s.keys.Len, int(s.keys.Kind), shift,
		int(to.keys.Addr), int(to.order.Addr), int(s.order.Addr), int(s.order.Kind))
	if failed := g.Fetch(report); g.Sync() && failed[0] != 0 {
		g.drop(to)
		return s, false
	}
	g.drop(s)
	return to, true
}

// radix sorts keys of one word, and if track their order with them. It drops what it replaces.
func (g *GPU) radix(keys Rows, order Array, room int, track bool) (Rows, Array) {
	differing, low := g.probe(keys)
	s, settled := sorting{keys, order.Rows(), room, track}, false
	all, high := digits(differing, 0), digits(differing, low)
	if len(high) > 0 && len(high)+1 < len(all) {
		s, settled = g.settle(g.passes(s, high, false), high[0])
	}
	if !settled {
		s = g.passes(s, all, true)
	}
	return s.keys, Array{s.order.Addr, keys.Len}
}
