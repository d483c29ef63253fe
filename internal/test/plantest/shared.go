package plantest

import (
	"slices"

	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/test/ranktest"
	"github.com/ferrycomm/ferry/internal/test/testkit"
	"github.com/ferrycomm/ferry/op"
)

// Shared draws a plan from FromShared.
func (k Maker) Shared() (Model, *distributor.Plan) {
	m := Model{About: "FromShared", ids: k.IDs()}
	for _, ids := range m.ids {
		m.Src = append(m.Src, []int{len(ids)})
	}
	m.Dst = m.Src
	return m, ranktest.Owned(distributor.FromShared(k.Ctx, k.Comm, m.ids[k.Comm.Rank()], k.Options...))(k.T)
}

// AnyPlan is Plan, but now and then draws one from FromShared or patch.Shared, which has no edges.
func (k Maker) AnyPlan() (Model, *distributor.Plan) {
	switch k.Rand.IntN(15) {
	case 0, 1:
		return k.Shared()
	case 2:
		return k.SharedPoints(k.set(nil))
	}
	return k.Plan()
}

// runShared is Run for a model of FromShared.
func runShared[T any](m Model, rank int, dst []T, src [][]T, values int, o op.Op) []T {
	totals := map[int64][]T{}
	for id, owner := range m.owners {
		totals[int64(id)] = slices.Clone(src[owner.rank][owner.slot*values:][:values])
	}
	for from, ids := range m.ids {
		for slot, id := range ids {
			if owner, known := m.owners[int(id)]; known && owner.rank == from && owner.slot == slot {
				continue
			}
			item := src[from][slot*values:][:values]
			if totals[id] == nil {
				totals[id] = slices.Clone(item)
				continue
			}
			for v := 0; v < values && o != op.Replace; v++ {
				totals[id][v] = testkit.Combine(o, totals[id][v], item[v])
			}
		}
	}
	if m.owners == nil {
		dst = src[rank]
	}
	dst = slices.Clone(dst)
	for slot, id := range m.ids[rank] {
		if id >= 0 {
			copy(dst[slot*values:], totals[id])
		}
	}
	return dst
}
