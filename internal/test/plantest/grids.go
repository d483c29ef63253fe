package plantest

import (
	"fmt"

	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/halo"
	"github.com/ferrycomm/ferry/internal/test/gridtest"
	"github.com/ferrycomm/ferry/internal/test/ranktest"
	"github.com/ferrycomm/ferry/layout"
	"github.com/ferrycomm/ferry/transpose"
)

// Grid draws a transpose or a halo.
func (k Maker) Grid() (Model, *distributor.Plan) {
	shape := gridtest.RandomShape(k.Rand, 1+k.Rand.IntN(3), 60)
	from := gridtest.RandomLayout(k.Rand, shape, k.Comm.Size())
	if k.Rand.IntN(2) == 0 {
		return k.halo(from)
	}
	return k.transpose(gridtest.RandomLayout(k.Rand, shape, k.Comm.Size()), from)
}

// owners returns an edge from the owner of each point, by its number.
func owners(l layout.Layout) map[int]edge {
	all := map[int]edge{}
	for rank := range l.Ranks() {
		slot := 0
		for at := range gridtest.Points(l.Block(rank), l.Order) {
			all[gridtest.Number(at, l.Shape)] = edge{from: rank, srcSlot: slot}
			slot++
		}
	}
	return all
}

func (k Maker) transpose(to, from layout.Layout) (Model, *distributor.Plan) {
	m, owner := Model{About: fmt.Sprintf("the transpose to %v from %v", to, from)}, owners(from)
	for rank := range k.Comm.Size() {
		m.Src, m.Dst = append(m.Src, from.LocalShape(rank)), append(m.Dst, to.LocalShape(rank))
		slot := 0
		for at := range gridtest.Points(to.Block(rank), to.Order) {
			e := owner[gridtest.Number(at, to.Shape)]
			m.edges = append(m.edges, edge{e.from, e.srcSlot, rank, slot})
			slot++
		}
	}
	if k.Rand.IntN(2) == 0 {
		return m, ranktest.Owned(transpose.New(k.Ctx, k.Comm, to, from, k.Options...))(k.T)
	}
	local := func(l layout.Layout) transpose.Local {
		return transpose.Local{Block: l.Block(k.Comm.Rank()), Order: l.Order}
	}
	return m, ranktest.Owned(transpose.FromBlocks(k.Ctx, k.Comm, local(to), local(from), k.Options...))(k.T)
}

func (k Maker) halo(l layout.Layout) (Model, *distributor.Plan) {
	s := gridtest.RandomSpec(k.Rand, len(l.Shape), 60)
	m := Model{About: fmt.Sprintf("the halo %+v of %v", s, l), InPlace: true}
	for rank := range k.Comm.Size() {
		m.Src = append(m.Src, halo.PaddedShape(l, s, rank))
	}
	for _, g := range gridtest.Ghosts(l, s) {
		m.edges = append(m.edges, edge{g.From.Rank, g.From.Slot, g.Rank, g.Slot})
	}
	m.Dst = m.Src
	return m, ranktest.Owned(halo.New(k.Ctx, k.Comm, l, s, k.Options...))(k.T)
}
