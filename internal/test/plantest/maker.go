package plantest

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/test/ranktest"
	"github.com/ferrycomm/ferry/internal/test/testkit"
)

// Maker draws models, and builds this rank's part of each, which is closed when T ends.
type Maker struct {
	Ctx  context.Context
	T    testing.TB
	Comm *comm.Comm
	// Rand gives the same numbers on all ranks.
	Rand    *rand.Rand
	Options []distributor.Option
}

// sizes draws a number of items for each rank; some have none.
func (k Maker) sizes() [][]int {
	shapes := make([][]int, k.Comm.Size())
	for rank := range shapes {
		shapes[rank] = []int{[]int{0, 1, 7, 24, 24, 70}[k.Rand.IntN(6)]}
	}
	return shapes
}

// ranks draws n ranks, or -1, in runs of one length.
func (k Maker) ranks(n int) []int {
	ranks, length, favourite := make([]int, 0, n), []int{1, 1, 2, 4, 30}[k.Rand.IntN(5)], k.Rand.IntN(4*k.Comm.Size())
	for len(ranks) < n {
		rank := k.Rand.IntN(k.Comm.Size()+1) - 1
		if favourite < k.Comm.Size() {
			rank = favourite
		}
		ranks = append(ranks, slices.Repeat([]int{rank}, min(length, n-len(ranks)))...)
	}
	return ranks
}

func (k Maker) sends() (Model, *distributor.Plan) {
	var dest [][]int
	for _, shape := range k.sizes() {
		dest = append(dest, k.ranks(shape[0]))
	}
	me := k.Comm.Rank()
	switch k.Rand.IntN(4) {
	case 0:
		counts := make([]int, k.Comm.Size())
		for rank := range dest {
			dest[rank] = slices.DeleteFunc(slices.Sorted(slices.Values(dest[rank])), func(to int) bool { return to < 0 })
		}
		for _, to := range dest[me] {
			counts[to]++
		}
		return Sent("FromCounts", dest), ranktest.Owned(distributor.FromCounts(k.Ctx, k.Comm, counts, k.Options...))(k.T)
	case 1:
		m, from := Sent("FromSendsAndRecvs", dest), []int(nil)
		for _, e := range m.edges {
			if e.to == me {
				from = append(from, e.from)
			}
		}
		return m, ranktest.Owned(distributor.FromSendsAndRecvs(k.Ctx, k.Comm, dest[me], from, k.Options...))(k.T)
	case 2:
		return Sent("FromSendsView", dest), k.fromSendsView(dest[me])
	}
	return Sent("FromSends", dest), ranktest.Owned(distributor.FromSends(k.Ctx, k.Comm, dest[me], k.Options...))(k.T)
}

// recvs draws a plan that asks for the items of arrays of the given sizes.
func (k Maker) recvs(src [][]int) (Model, *distributor.Plan) {
	m, form, me := Model{Src: src, Dst: k.sizes()}, k.Rand.IntN(4), k.Comm.Rank()
	var owners, slots []int
	missing := k.Rand.IntN(2) == 0
	for to, shape := range m.Dst {
		step, slot, n := k.Rand.IntN(4), 0, 0
		for _, from := range k.ranks(shape[0]) {
			if from < 0 || src[from][0] == 0 {
				from = -1
				if form >= 2 && !missing { // every ID has an owner
					continue
				}
			} else {
				slot += step
				if step == 0 || k.Rand.IntN(20) == 0 {
					slot = k.Rand.IntN(1000)
				}
				slot %= src[from][0]
				m.edges = append(m.edges, edge{from, slot, to, n})
			}
			n++
			if to == me {
				owners, slots = append(owners, from), append(slots, slot)
			}
		}
		shape[0] = n
	}
	switch form {
	case 0:
		m.About = "FromRecvs"
		return m, ranktest.Owned(distributor.FromRecvs(k.Ctx, k.Comm, src[me][0], owners, slots, k.Options...))(k.T)
	case 1:
		m.About = "FromRecvsView"
		return m, k.fromRecvsView(src[me][0], owners, slots)
	}
	// An odd multiplier scatters the IDs over all of int64; 1 leaves them in runs.
	scatter := []int64{1, -0x61c8864680b583eb}[form-2]
	id := func(rank, slot int) int64 { return int64(slot-1000*rank) * scatter }
	var mine, wanted []int64
	for slot := range src[me][0] {
		mine = append(mine, id(me, slot))
	}
	for i := range owners {
		wanted = append(wanted, id(owners[i], slots[i]))
	}
	options := slices.Clone(k.Options)
	if missing {
		options = append(options, distributor.AllowMissing())
	}
	m.About = "FromIDs"
	return m, ranktest.Owned(distributor.FromIDs(k.Ctx, k.Comm, mine, wanted, options...))(k.T)
}

func (k Maker) boxes() (Model, *distributor.Plan) {
	axes, size, m := 1+k.Rand.IntN(3), k.Comm.Size(), Model{About: "FromBoxes"}
	shape := func() []int {
		s := make([]int, axes)
		for axis := range s {
			s[axis] = 2 + k.Rand.IntN(4)
		}
		return s
	}
	for range size {
		m.Src, m.Dst = append(m.Src, shape()), append(m.Dst, shape())
	}
	var mine []distributor.BoxPair
	for pair := range size * size {
		from, to, order := pair/size, pair%size, k.Rand.Perm(axes)
		for range k.Rand.IntN(4) {
			p := distributor.BoxPair{Rank: to, Axes: order, Src: distributor.Box{Start: shape(), Extent: shape()}}
			for axis, theirs := range order {
				extent := min(k.Rand.IntN(20), 1) * (1 + k.Rand.IntN(min(m.Dst[to][axis], m.Src[from][theirs])))
				p.Src.Start[theirs], p.Src.Extent[theirs] = k.Rand.IntN(m.Src[from][theirs]-extent+1), extent
				p.Dst.Start, p.Dst.Extent = append(p.Dst.Start, k.Rand.IntN(m.Dst[to][axis]-extent+1)), append(p.Dst.Extent, extent)
			}
			for i := range Product(p.Dst.Extent) {
				e := edge{from: from, to: to}
				for axis, theirs := range order {
					x := i / Product(p.Dst.Extent[axis+1:]) % p.Dst.Extent[axis]
					e.dstSlot += (p.Dst.Start[axis] + x) * Product(m.Dst[to][axis+1:])
					e.srcSlot += (p.Src.Start[theirs] + x) * Product(m.Src[from][theirs+1:])
				}
				m.edges = append(m.edges, e)
			}
			if from == k.Comm.Rank() {
				mine = append(mine, p)
			}
		}
	}
	return m, ranktest.Owned(distributor.FromBoxes(k.Ctx, k.Comm, m.Dst[k.Comm.Rank()], m.Src[k.Comm.Rank()], mine, k.Options...))(k.T)
}

func (k Maker) expanded(base Model, p *distributor.Plan) (Model, *distributor.Plan) {
	size, me, longest := k.Comm.Size(), k.Comm.Rank(), []int{3, 3, 40}[k.Rand.IntN(3)]
	src, dst := make([][]int, size), make([][]int, size)
	for rank := range size {
		dst[rank] = make([]int, Product(base.Dst[rank]))
		for range Product(base.Src[rank]) {
			src[rank] = append(src[rank], k.Rand.IntN(longest))
		}
	}
	reached := map[[2]int]bool{}
	for _, e := range base.edges {
		if reached[[2]int{e.to, e.dstSlot}] {
			_, _, err := p.Expand(k.Ctx, src[me])
			require.ErrorContains(k.T, err, "two edges reach one slot")
			return base, p
		}
		reached[[2]int{e.to, e.dstSlot}], dst[e.to][e.dstSlot] = true, src[e.from][e.srcSlot]
	}
	sum := func(lengths []int) (n int) {
		for _, length := range lengths {
			n += length
		}
		return n
	}
	m := Model{About: "the expansion of " + base.About}
	for rank := range size {
		m.Src, m.Dst = append(m.Src, []int{sum(src[rank])}), append(m.Dst, []int{sum(dst[rank])})
	}
	for _, e := range base.edges {
		from, to := sum(src[e.from][:e.srcSlot]), sum(dst[e.to][:e.dstSlot])
		for i := range src[e.from][e.srcSlot] {
			m.edges = append(m.edges, edge{e.from, from + i, e.to, to + i})
		}
	}
	switch k.Rand.IntN(4) {
	case 0:
		return m, ranktest.Owned(p.ExpandKnown(k.Ctx, dst[me], src[me]))(k.T)
	case 1:
		return m, expandView[int32](k, p, dst[me], src[me])
	case 2:
		return m, expandView[int64](k, p, dst[me], src[me])
	}
	q, lengths, err := p.Expand(k.Ctx, src[me])
	require.NoError(k.T, err)
	require.Equal(k.T, dst[me], lengths)
	return m, ranktest.Owned(q, err)(k.T)
}

// Plan draws a plan from any constructor of packages distributor and patch, and perhaps derives another from it.
func (k Maker) Plan() (m Model, p *distributor.Plan) {
	switch k.Rand.IntN(8) {
	case 0, 1:
		m, p = k.sends()
	case 2, 3:
		m, p = k.recvs(k.sizes())
	case 4:
		m, p = k.edges()
	case 5:
		m, p = k.Keys()
	case 6:
		m, p = k.Patches()
	default:
		m, p = k.boxes()
	}
	if k.Rand.IntN(4) == 0 {
		m, p = m.Reverse(), p.Reverse()
	}
	switch k.Rand.IntN(8) {
	case 0:
		return k.Restricted(m, p)
	case 1:
		return k.Composed(m, p)
	case 2, 3:
		return k.expanded(m, p)
	case 4:
		return k.spread(m, p)
	case 5:
		return k.concatenated(m, p)
	}
	return m, p
}

// indexView returns indices of type I in a space and layout that differ between ranks.
func indexView[I int32 | int64](k Maker, values []int, salt int) buffers.View[I] {
	narrow := make([]I, len(values))
	for i, x := range values {
		narrow[i] = I(x)
	}
	space, salt := device.CUDA, salt+k.Comm.Rank()
	if salt%5 > 2 {
		space = device.Space(salt % 2)
	}
	return testkit.NewArray(k.T, k.Comm.Stream(), space, testkit.Layout(salt)%testkit.Layouts, narrow).View
}

func (k Maker) fromSendsView(dest []int) *distributor.Plan {
	if salt := k.Rand.IntN(100); salt%2 == 0 {
		return ranktest.Owned(distributor.FromSendsView(k.Ctx, k.Comm, indexView[int32](k, dest, salt), k.Options...))(k.T)
	}
	return ranktest.Owned(distributor.FromSendsView(k.Ctx, k.Comm, indexView[int64](k, dest, 0), k.Options...))(k.T)
}

func (k Maker) fromRecvsView(n int, owners, slots []int) *distributor.Plan {
	salt := k.Rand.IntN(100)
	return ranktest.Owned(distributor.FromRecvsView(k.Ctx, k.Comm, n, indexView[int32](k, owners, salt), indexView[int32](k, slots, salt+1), k.Options...))(k.T)
}

func expandView[I int32 | int64](k Maker, p *distributor.Plan, dst, src []int) *distributor.Plan {
	lengths := indexView[I](k, src, k.Rand.IntN(100))
	q, arrived, err := distributor.ExpandView(k.Ctx, p, lengths)
	require.NoError(k.T, err)
	require.Equal(k.T, lengths.Space(), arrived.Space())
	require.Equal(k.T, p.DstShape(), arrived.Shape())
	for i, length := range testkit.Must(buffers.Download(k.Ctx, k.Comm.Stream(), arrived))(k.T) {
		require.EqualValues(k.T, dst[i], length)
	}
	require.NoError(k.T, arrived.Free())
	return ranktest.Owned(q, err)(k.T)
}
