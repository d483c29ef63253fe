package distributor

import (
	"cmp"
	"context"
	"slices"

	"github.com/ferrycomm/ferry/internal/exchange"
)

// Degrees returns how many edges reach each destination slot, in row-major order. It is
// local. The result is nil if the plan is closed or from [FromShared], or if the host cannot get or hold its lists.
func (p *Plan) Degrees() []int {
	if p.checkEdges() != nil || !p.plan().Graph.Hold() {
		return nil
	}
	defer p.plan().Graph.Release()
	dst := p.plan().Dst()
	degrees, err := exchange.Ints(dst.Items())
	if err != nil {
		return nil
	}
	for i := range dst.Links {
		slots, err := dst.Slots(&dst.Links[i])
		if err != nil {
			return nil
		}
		for _, slot := range slots {
			degrees[slot]++
		}
	}
	return degrees
}

// Edge is an edge that reaches this rank. In a shape of several axes, slots count in row-major order.
type Edge struct {
	// Dst is the destination slot here.
	Dst int
	// Rank has the source item, in its slot Src.
	Rank, Src int
}

// Edges returns the edges that reach this rank, by destination slot and then in the order in
// which they combine. It is collective, because a rank keeps only its own end of each
// edge. Those that leave this rank are the Edges of the plan's Reverse.
func (p *Plan) Edges(ctx context.Context) ([]Edge, error) {
	b, err := p.derive("Edges")
	if err != nil {
		return nil, err
	}
	var edges []edge
	if err := b.runSteps(ctx, func(ctx context.Context) (err error) {
		edges, err = b.arrivalsBySlot(ctx, p.plan())
		return err
	}); err != nil {
		return nil, err
	}
	all := make([]Edge, len(edges))
	for i, e := range edges {
		all[i] = Edge{Dst: e.slot, Rank: e.rank, Src: e.far}
	}
	return all, nil
}

// Spread returns a new plan with p's source shape and options, in which every edge has a
// destination slot of its own. It is collective. Its slots are in the order of [Plan.Edges], so the
// items that would meet in a slot of p lie side by side, and [Plan.Degrees] says how many they are.
// The reverse scatters them back.
func (p *Plan) Spread(ctx context.Context) (*Plan, error) {
	b, err := p.derive("Spread")
	if err != nil {
		return nil, err
	}
	src := p.plan().Src()
	b.Src = &exchange.End{Shape: src.Shape, Unique: src.Unique}
	return b.run(ctx, func(ctx context.Context) error {
		edges, err := b.arrivalsBySlot(ctx, p.plan())
		if err != nil {
			return err
		}
		for i := range edges {
			edges[i].slot = i
		}
		b.Dst = &exchange.End{Shape: []int{len(edges)}, Unique: true}
		return b.connect(ctx, edges)
	})
}

// arrivalsBySlot returns the edges that reach this rank, by slot and then in combining order. It is collective.
func (b builder) arrivalsBySlot(ctx context.Context, p exchange.Plan) ([]edge, error) {
	edges, err := b.affordArrivals(ctx, p)
	slices.SortFunc(edges, func(x, y edge) int {
		return cmp.Or(cmp.Compare(x.slot, y.slot), cmp.Compare(x.rank, y.rank), cmp.Compare(x.far, y.far))
	})
	return edges, err
}
