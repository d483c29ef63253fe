package distributor

import (
	"context"
	"slices"

	"github.com/ferrycomm/ferry/internal/boxes"
	"github.com/ferrycomm/ferry/internal/coll"
	"github.com/ferrycomm/ferry/internal/exchange"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/plan"
)

// boxEdges joins each point of a box here with a point of a rank's array. It is to a box what an edge is to a slot.
type boxEdges struct {
	here boxes.Box
	*farEnd
}

// farEnd is an array of a rank, whose coordinate i is the coordinate axes[i] here, plus shift[i].
type farEnd struct {
	rank                 int
	strides, axes, shift []int
}

func (x boxEdges) far() boxes.Box {
	far := make(boxes.Box, len(x.axes))
	for i, axis := range x.axes {
		far[i] = boxes.Span{Lo: x.here[axis].Lo + x.shift[i], Hi: x.here[axis].Hi + x.shift[i]}
	}
	return far
}

// boxArrivals is arrivals for a plan of boxes or patches.
func (b builder) boxArrivals(ctx context.Context, p exchange.Plan) (all []boxEdges, err error) {
	if dst := p.Dst(); dst.Patches != nil {
		return b.patchArrivalsIn(ctx, p, dst.CoverRegion(boxes.List{Axes: 1, Spans: []boxes.Span{{Hi: dst.Items()}}}))
	}
	var shapes []coll.Message
	for _, rank := range p.Src().Ranks() {
		shapes = append(shapes, coll.Message{Rank: rank, Words: slices.Clone(p.Src().Shape)})
	}
	shapes, err = coll.Swap(ctx, b.Comm, shapes, p.Dst().Ranks())
	if err != nil {
		return nil, err
	}
	for i, l := range p.Dst().Links {
		strides := exchange.RowMajor(shapes[i].Words)
		for j, piece := range l.Pieces {
			all = append(all, boxEdges{boxes.Of(piece.Box().Start, piece.Box().Extent), &farEnd{l.Rank, strides, l.Axes, l.Precedence[j]}})
		}
	}
	return all, nil
}

// within visits the edges that reach each box of a region.
func within(all []boxEdges, region boxes.List, visit func(box int, x boxEdges)) {
	var (
		tree  boxes.Tree
		found []int
	)
	tree.Build(boxesOf(all, region.Axes))
	for i := range region.Len() {
		found = tree.Search(found[:0], region.At(i))
		for _, j := range found {
			common := make(boxes.Box, region.Axes)
			common.Intersect(region.At(i), all[j].here)
			visit(i, boxEdges{common, all[j].farEnd})
		}
	}
}

func boxesOf(all []boxEdges, axes int) boxes.List {
	list := boxes.List{Axes: axes}
	for _, x := range all {
		list.Append(x.here)
	}
	return list
}

// boxArrivalsIn is boxArrivals for the edges that reach a region of disjoint boxes.
func (b builder) boxArrivalsIn(ctx context.Context, p exchange.Plan, region boxes.List) (kept []boxEdges, err error) {
	if p.Dst().Patches != nil {
		return b.patchArrivalsIn(ctx, p, region)
	}
	all, err := b.boxArrivals(ctx, p)
	within(all, region, func(_ int, x boxEdges) { kept = append(kept, x) })
	return kept, err
}

func countEdges(all []boxEdges) (n int) {
	for _, x := range all {
		n = min(n+x.here.Points(), move.MaxSlot)
	}
	return n
}

// list returns the edges one by one, for an end here. It is collective.
func (b builder) list(ctx context.Context, all []boxEdges, end *exchange.End) ([]edge, error) {
	if err := b.afford(ctx, countEdges(all)); err != nil {
		return nil, err
	}
	edges, farStrides := make([]edge, 0, countEdges(all)), make([]int, end.BoxAxes())
	for _, x := range all {
		origin, strides := edge{rank: x.rank}, end.Strides(x.here)
		for i, axis := range x.axes {
			farStrides[axis] = x.strides[i]
			origin.far += x.shift[i] * farStrides[axis]
		}
		var visit func(axis int, e edge)
		visit = func(axis int, e edge) {
			if axis == len(strides) {
				edges = append(edges, e)
				return
			}
			for i := x.here[axis].Lo; i < x.here[axis].Hi; i++ {
				visit(axis+1, edge{e.slot + i*strides[axis], e.rank, e.far + i*farStrides[axis]})
			}
		}
		visit(0, origin)
	}
	return edges, nil
}

// Boxes run slower than lists if they are many, and on average small.
const manyBoxes, smallBox = 256, 64

// needLists reports whether lists would run faster, or the boxes of one rank are turned in several ways, as those of a link cannot be.
func needLists(all []boxEdges) bool {
	axes := map[int][]int{}
	for _, x := range all {
		if others, seen := axes[x.rank]; seen && !slices.Equal(others, x.axes) {
			return true
		}
		axes[x.rank] = x.axes
	}
	return len(all) > manyBoxes && countEdges(all) < smallBox*len(all)
}

// connectBoxes is connect for boxes. The plan keeps them, unless some rank needs lists.
func (b builder) connectBoxes(ctx context.Context, all []boxEdges) error {
	lists := needLists(all)
	if err := plan.Tally(ctx, b.Builder, &lists, func(x, y bool) bool { return x || y }); err != nil {
		return err
	}
	if lists {
		edges, err := b.list(ctx, all, b.Dst)
		if err != nil {
			return err
		}
		b.Src.Patches, b.Dst.Patches = nil, nil
		return b.connect(ctx, edges)
	}
	if b.Dst.Patches != nil {
		return b.linkPatches(ctx, all)
	}
	pairs := make([]BoxPair, len(all))
	for i, x := range all {
		pairs[i] = BoxPair{Rank: x.rank, Dst: boxOf(x.far()), Src: boxOf(x.here), Axes: x.axes}
	}
	b.turn()
	defer b.turn()
	return b.linkBoxes(ctx, pairs)
}

func boxOf(spans boxes.Box) (b Box) {
	for _, s := range spans {
		b.Start, b.Extent = append(b.Start, s.Lo), append(b.Extent, s.Hi-s.Lo)
	}
	return b
}
