package distributor_test

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/ranktest"
	"github.com/ferrycomm/ferry/internal/testkit"
	"github.com/ferrycomm/ferry/op"
)

// model is a whole plan as a list of edges: the serial oracle. All ranks draw the same one.
type model struct {
	about    string
	src, dst [][]int // each rank's shapes
	edges    []edge
}

type edge struct{ from, srcSlot, to, dstSlot int }

func product(shape []int) int {
	n := 1
	for _, extent := range shape {
		n *= extent
	}
	return n
}

func (m model) reverse() model {
	r := model{about: "the reverse of " + m.about, src: m.dst, dst: m.src}
	for _, e := range m.edges {
		r.edges = append(r.edges, edge{e.to, e.dstSlot, e.from, e.srcSlot})
	}
	return r
}

// run returns what a rank's destination becomes.
func run[T any](m model, rank int, dst []T, src [][]T, values int, o op.Op) []T {
	edges := slices.SortedStableFunc(slices.Values(m.edges), func(a, b edge) int {
		return cmp.Or(cmp.Compare(a.from, b.from), cmp.Compare(a.srcSlot, b.srcSlot))
	})
	dst = slices.Clone(dst)
	for _, e := range edges {
		for v := 0; v < values && e.to == rank; v++ {
			slot := &dst[e.dstSlot*values+v]
			*slot = testkit.Combine(o, *slot, src[e.from][e.srcSlot*values+v])
		}
	}
	return dst
}

// maker draws a model, and builds this rank's part of it.
type maker struct {
	ctx  context.Context
	t    testing.TB
	c    *comm.Comm
	r    *rand.Rand
	opts []distributor.Option
}

// sizes draws a number of items for each rank; some have none.
func (k maker) sizes() [][]int {
	shapes := make([][]int, k.c.Size())
	for rank := range shapes {
		shapes[rank] = []int{[]int{0, 1, 7, 24, 24, 70}[k.r.IntN(6)]}
	}
	return shapes
}

// ranks draws n ranks, or -1, in runs of one length.
func (k maker) ranks(n int) []int {
	ranks, length, favourite := make([]int, 0, n), []int{1, 1, 2, 4, 30}[k.r.IntN(5)], k.r.IntN(4*k.c.Size())
	for len(ranks) < n {
		rank := k.r.IntN(k.c.Size()+1) - 1
		if favourite < k.c.Size() {
			rank = favourite
		}
		ranks = append(ranks, slices.Repeat([]int{rank}, min(length, n-len(ranks)))...)
	}
	return ranks
}

// sent returns the model of FromSends.
func sent(about string, dest [][]int) model {
	m := model{about: about, dst: make([][]int, len(dest))}
	for rank := range dest {
		m.src, m.dst[rank] = append(m.src, []int{len(dest[rank])}), []int{0}
	}
	for from := range dest {
		for slot, to := range dest[from] {
			if to >= 0 {
				m.edges = append(m.edges, edge{from, slot, to, m.dst[to][0]})
				m.dst[to][0]++
			}
		}
	}
	return m
}

func (k maker) sends() (model, *distributor.Plan) {
	var dest [][]int
	for _, shape := range k.sizes() {
		dest = append(dest, k.ranks(shape[0]))
	}
	me := k.c.Rank()
	switch k.r.IntN(4) {
	case 0:
		counts := make([]int, k.c.Size())
		for rank := range dest {
			dest[rank] = slices.DeleteFunc(slices.Sorted(slices.Values(dest[rank])), func(to int) bool { return to < 0 })
		}
		for _, to := range dest[me] {
			counts[to]++
		}
		return sent("FromCounts", dest), ranktest.Owned(distributor.FromCounts(k.ctx, k.c, counts, k.opts...))(k.t)
	case 1:
		m, from := sent("FromSendsAndRecvs", dest), []int(nil)
		for _, e := range m.edges {
			if e.to == me {
				from = append(from, e.from)
			}
		}
		return m, ranktest.Owned(distributor.FromSendsAndRecvs(k.ctx, k.c, dest[me], from, k.opts...))(k.t)
	case 2:
		return sent("FromSendsView", dest), k.fromSendsView(dest[me])
	}
	return sent("FromSends", dest), ranktest.Owned(distributor.FromSends(k.ctx, k.c, dest[me], k.opts...))(k.t)
}

// recvs draws a plan that asks for the items of arrays of the given sizes.
func (k maker) recvs(src [][]int) (model, *distributor.Plan) {
	m, form, me := model{src: src, dst: k.sizes()}, k.r.IntN(4), k.c.Rank()
	var owners, slots []int
	for to, shape := range m.dst {
		step, slot, n := k.r.IntN(4), 0, 0
		for _, from := range k.ranks(shape[0]) {
			if from < 0 || src[from][0] == 0 {
				if from = -1; form >= 2 { // every ID has an owner
					continue
				}
			} else {
				if slot += step; step == 0 || k.r.IntN(20) == 0 {
					slot = k.r.IntN(1000)
				}
				slot %= src[from][0]
				m.edges = append(m.edges, edge{from, slot, to, n})
			}
			if n++; to == me {
				owners, slots = append(owners, from), append(slots, slot)
			}
		}
		shape[0] = n
	}
	switch form {
	case 0:
		m.about = "FromRecvs"
		return m, ranktest.Owned(distributor.FromRecvs(k.ctx, k.c, src[me][0], owners, slots, k.opts...))(k.t)
	case 1:
		m.about = "FromRecvsView"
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
	m.about = "FromIDs"
	return m, ranktest.Owned(distributor.FromIDs(k.ctx, k.c, mine, wanted, k.opts...))(k.t)
}

func (k maker) boxes() (model, *distributor.Plan) {
	axes, size, m := 1+k.r.IntN(3), k.c.Size(), model{about: "FromBoxes"}
	shape := func() []int {
		s := make([]int, axes)
		for axis := range s {
			s[axis] = 2 + k.r.IntN(4)
		}
		return s
	}
	for range size {
		m.src, m.dst = append(m.src, shape()), append(m.dst, shape())
	}
	var mine []distributor.BoxPair
	for pair := range size * size {
		from, to, order := pair/size, pair%size, k.r.Perm(axes)
		for range k.r.IntN(4) {
			p := distributor.BoxPair{Rank: to, Axes: order, Src: distributor.Box{Start: shape(), Extent: shape()}}
			for axis, theirs := range order {
				extent := min(k.r.IntN(20), 1) * (1 + k.r.IntN(min(m.dst[to][axis], m.src[from][theirs])))
				p.Src.Start[theirs], p.Src.Extent[theirs] = k.r.IntN(m.src[from][theirs]-extent+1), extent
				p.Dst.Start, p.Dst.Extent = append(p.Dst.Start, k.r.IntN(m.dst[to][axis]-extent+1)), append(p.Dst.Extent, extent)
			}
			for i := range product(p.Dst.Extent) {
				e := edge{from: from, to: to}
				for axis, theirs := range order {
					x := i / product(p.Dst.Extent[axis+1:]) % p.Dst.Extent[axis]
					e.dstSlot += (p.Dst.Start[axis] + x) * product(m.dst[to][axis+1:])
					e.srcSlot += (p.Src.Start[theirs] + x) * product(m.src[from][theirs+1:])
				}
				m.edges = append(m.edges, e)
			}
			if from == k.c.Rank() {
				mine = append(mine, p)
			}
		}
	}
	return m, ranktest.Owned(distributor.FromBoxes(k.ctx, k.c, m.dst[k.c.Rank()], m.src[k.c.Rank()], mine, k.opts...))(k.t)
}

func (k maker) restricted(m model, p *distributor.Plan) (model, *distributor.Plan) {
	restrict, atSource := p.RestrictDst, k.r.IntN(2) == 0
	if atSource {
		m, restrict = m.reverse(), p.RestrictSrc
	}
	kept := make([][]int, len(m.dst))
	for rank, shape := range m.dst {
		kept[rank] = k.r.Perm(product(shape))[:product(shape)*2/3]
	}
	m.edges = slices.DeleteFunc(slices.Clone(m.edges), func(e edge) bool { return !slices.Contains(kept[e.to], e.dstSlot) })
	if atSource {
		m = m.reverse()
	}
	m.about = "a restriction of " + m.about
	return m, ranktest.Owned(restrict(k.ctx, kept[k.c.Rank()]))(k.t)
}

func (k maker) composed(first model, p *distributor.Plan) (model, *distributor.Plan) {
	second, q := first.reverse(), p.Reverse()
	if len(first.dst[0]) == 1 && k.r.IntN(2) == 0 {
		second, q = k.recvs(first.dst)
	}
	m := model{about: first.about + " then " + second.about, src: first.src, dst: second.dst}
	for _, a := range first.edges {
		for _, b := range second.edges {
			if a.to == b.from && a.dstSlot == b.srcSlot {
				m.edges = append(m.edges, edge{a.from, a.srcSlot, b.to, b.dstSlot})
			}
		}
	}
	return m, ranktest.Owned(p.Then(k.ctx, q))(k.t)
}

func (k maker) expanded(base model, p *distributor.Plan) (model, *distributor.Plan) {
	size, me, longest := k.c.Size(), k.c.Rank(), []int{3, 3, 40}[k.r.IntN(3)]
	src, dst := make([][]int, size), make([][]int, size)
	for rank := range size {
		dst[rank] = make([]int, product(base.dst[rank]))
		for range product(base.src[rank]) {
			src[rank] = append(src[rank], k.r.IntN(longest))
		}
	}
	reached := map[[2]int]bool{}
	for _, e := range base.edges {
		if reached[[2]int{e.to, e.dstSlot}] {
			_, _, err := p.Expand(k.ctx, src[me])
			require.ErrorContains(k.t, err, "two edges reach one slot")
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
	m := model{about: "the expansion of " + base.about}
	for rank := range size {
		m.src, m.dst = append(m.src, []int{sum(src[rank])}), append(m.dst, []int{sum(dst[rank])})
	}
	for _, e := range base.edges {
		from, to := sum(src[e.from][:e.srcSlot]), sum(dst[e.to][:e.dstSlot])
		for i := range src[e.from][e.srcSlot] {
			m.edges = append(m.edges, edge{e.from, from + i, e.to, to + i})
		}
	}
	switch k.r.IntN(4) {
	case 0:
		return m, ranktest.Owned(p.ExpandKnown(k.ctx, dst[me], src[me]))(k.t)
	case 1:
		return m, expandView[int32](k, p, dst[me], src[me])
	case 2:
		return m, expandView[int64](k, p, dst[me], src[me])
	}
	q, lengths, err := p.Expand(k.ctx, src[me])
	require.NoError(k.t, err)
	require.Equal(k.t, dst[me], lengths)
	return m, ranktest.Owned(q, err)(k.t)
}

// plan draws a plan from any constructor, and perhaps derives another from it.
func (k maker) plan() (m model, p *distributor.Plan) {
	switch k.r.IntN(5) {
	case 0, 1:
		m, p = k.sends()
	case 2, 3:
		m, p = k.recvs(k.sizes())
	default:
		m, p = k.boxes()
	}
	if k.r.IntN(4) == 0 {
		m, p = m.reverse(), p.Reverse()
	}
	switch k.r.IntN(6) {
	case 0:
		return k.restricted(m, p)
	case 1:
		return k.composed(m, p)
	case 2, 3:
		return k.expanded(m, p)
	}
	return m, p
}

// indexView returns indices of type I in a space and layout that differ between ranks.
func indexView[I int32 | int64](k maker, values []int, salt int) buffers.View[I] {
	narrow := make([]I, len(values))
	for i, x := range values {
		narrow[i] = I(x)
	}
	space, salt := device.CUDA, salt+k.c.Rank()
	if salt%5 > 2 {
		space = device.Space(salt % 2)
	}
	return testkit.NewArray(k.t, k.c.Stream(), space, testkit.Layout(salt)%testkit.Layouts, narrow).View
}

func (k maker) fromSendsView(dest []int) *distributor.Plan {
	if salt := k.r.IntN(100); salt%2 == 0 {
		return ranktest.Owned(distributor.FromSendsView(k.ctx, k.c, indexView[int32](k, dest, salt), k.opts...))(k.t)
	}
	return ranktest.Owned(distributor.FromSendsView(k.ctx, k.c, indexView[int64](k, dest, 0), k.opts...))(k.t)
}

func (k maker) fromRecvsView(n int, owners, slots []int) *distributor.Plan {
	salt := k.r.IntN(100)
	return ranktest.Owned(distributor.FromRecvsView(k.ctx, k.c, n, indexView[int32](k, owners, salt), indexView[int32](k, slots, salt+1), k.opts...))(k.t)
}

func expandView[I int32 | int64](k maker, p *distributor.Plan, dst, src []int) *distributor.Plan {
	lengths := indexView[I](k, src, k.r.IntN(100))
	q, arrived, err := distributor.ExpandView(k.ctx, p, lengths)
	require.NoError(k.t, err)
	require.Equal(k.t, lengths.Space(), arrived.Space())
	require.Equal(k.t, p.DstShape(), arrived.Shape())
	for i, length := range testkit.Must(buffers.Download(k.ctx, k.c.Stream(), arrived))(k.t) {
		require.EqualValues(k.t, dst[i], length)
	}
	require.NoError(k.t, arrived.Free())
	return ranktest.Owned(q, err)(k.t)
}
