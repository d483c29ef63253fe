package plantest

import (
	"math/rand/v2"
	"slices"

	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/test/testkit"
)

// canFetch reports whether the model has edges, of which no two leave one item.
func (m Model) canFetch() bool {
	left := map[[2]int]bool{}
	for _, e := range m.edges {
		left[[2]int{e.from, e.srcSlot}] = true
	}
	return m.ids == nil && len(left) == len(m.edges)
}

// drawFetching is draw for a field that fetches, on some ranks into its source. Every rank follows the arrays of all.
func drawFetching[T any](k Maker, local *rand.Rand, m Model, about string, spaces []device.Space, item []int) trial {
	size, me, values, ops := k.Comm.Size(), k.Comm.Rank(), Product(item), testkit.Ops[T]()
	fetched, dst, src := make([][]T, size), make([][]T, size), make([][]T, size)
	opOf, inPlace := make([]int, size), make([]bool, size)
	for rank := range size {
		dst[rank], src[rank] = testkit.Random[T](k.Rand, Product(m.Dst[rank])*values), testkit.Random[T](k.Rand, Product(m.Src[rank])*values)
		opOf[rank], inPlace[rank], fetched[rank] = k.Rand.IntN(len(ops)), k.Rand.IntN(3) == 0, src[rank]
		if !inPlace[rank] {
			fetched[rank] = testkit.Random[T](k.Rand, len(src[rank]))
		}
	}
	array := func(data []T, shape []int) *testkit.Array[T] {
		layout := testkit.Layout(local.IntN(int(testkit.Layouts)))
		return testkit.NewArray(k.T, k.Comm.Stream(), spaces[local.IntN(len(spaces))], layout, data, slices.Concat(shape, item)...)
	}
	to, from := array(dst[me], m.Dst[me]), array(src[me], m.Src[me])
	back := from
	if !inPlace[me] {
		back = array(fetched[me], m.Src[me])
	}
	return trial{distributor.FetchPair(back.View, to.View, from.View, ops[opOf[me]]), func(rounds int) {
		for i := range rounds * size {
			rank := i % size
			for _, e := range m.Edges(rank) {
				for v := range values {
					slot, at := &dst[rank][e.Dst*values+v], e.Src*values+v
					*slot, fetched[e.Rank][at] = testkit.Combine(ops[opOf[rank]], *slot, arriving(m, src[e.Rank][at])), arriving(m, *slot)
				}
			}
		}
		testkit.RequireSameBits(k.T, dst[me], to.Values(), "%s: fetch and %v of %v into %v", about, ops[opOf[me]], from, to)
		testkit.RequireSameBits(k.T, fetched[me], back.Values(), "%s: fetched into %v", about, back)
		testkit.RequireSameBits(k.T, src[me], from.Values(), about)
	}}
}
