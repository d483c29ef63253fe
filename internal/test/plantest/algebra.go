package plantest

import (
	"slices"

	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/test/gridtest"
	"github.com/ferrycomm/ferry/internal/test/ranktest"
	"github.com/ferrycomm/ferry/layout"
)

// Restricted draws a part of a plan, which each rank gives by slots or by boxes.
func (k Maker) Restricted(m Model, p *distributor.Plan) (Model, *distributor.Plan) {
	bySlots, byBoxes, atSource := p.RestrictDst, p.RestrictDstBoxes, k.Rand.IntN(2) == 0
	if atSource {
		m, bySlots, byBoxes = m.Reverse(), p.RestrictSrc, p.RestrictSrcBoxes
	}
	kept, boxes := make([][]int, len(m.Dst)), make([][]distributor.Box, len(m.Dst))
	for rank, shape := range m.Dst {
		if k.Rand.IntN(3) == 0 {
			kept[rank] = k.Rand.Perm(Product(shape))[:Product(shape)*2/3]
			continue
		}
		for range k.Rand.IntN(4) {
			box := k.box(shape)
			for at := range gridtest.Points(layout.Block(box), nil) {
				kept[rank] = append(kept[rank], gridtest.Number(at, shape)-1)
			}
			boxes[rank] = append(boxes[rank], box)
		}
		if k.Rand.IntN(3) == 0 {
			boxes[rank] = nil
		}
	}
	m.edges = slices.DeleteFunc(slices.Clone(m.edges), func(e edge) bool { return !slices.Contains(kept[e.to], e.dstSlot) })
	if atSource {
		m = m.Reverse()
	}
	m.About = "a restriction of " + m.About
	if mine := boxes[k.Comm.Rank()]; mine != nil {
		return m, ranktest.Owned(byBoxes(k.Ctx, mine...))(k.T)
	}
	return m, ranktest.Owned(bySlots(k.Ctx, kept[k.Comm.Rank()]))(k.T)
}

// box draws one within a shape, and more often a large one.
func (k Maker) box(shape []int) (b distributor.Box) {
	for _, n := range shape {
		extent := max(k.Rand.IntN(n+1), k.Rand.IntN(n+1))
		b.Start, b.Extent = append(b.Start, k.Rand.IntN(n-extent+1)), append(b.Extent, extent)
	}
	return b
}

// Composed draws a plan that goes on from another.
func (k Maker) Composed(first Model, p *distributor.Plan) (Model, *distributor.Plan) {
	second, q := first.Reverse(), p.Reverse()
	if len(first.Dst[0]) == 1 && k.Rand.IntN(2) == 0 {
		second, q = k.recvs(first.Dst)
	} else if k.Rand.IntN(2) == 0 {
		second, q = k.Restricted(second, q)
	}
	return first.Then(second), ranktest.Owned(p.Then(k.Ctx, q))(k.T)
}

// Then returns the model with an edge for every path through both.
func (m Model) Then(next Model) Model {
	both := Model{About: m.About + " then " + next.About, Src: m.Src, Dst: next.Dst}
	for _, a := range m.edges {
		for _, b := range next.edges {
			if a.to == b.from && a.dstSlot == b.srcSlot {
				both.edges = append(both.edges, edge{a.from, a.srcSlot, b.to, b.dstSlot})
			}
		}
	}
	return both
}
