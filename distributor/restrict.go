package distributor

import (
	"context"
	"slices"

	"github.com/ferrycomm/ferry/internal/boxes"
	"github.com/ferrycomm/ferry/internal/exchange"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/plan"
)

// RestrictDst returns a new plan with p's shapes and options, but only the edges
// that reach the given destination slots. It is collective. In a shape of several
// axes, slots count in row-major order.
//
// If p is made of boxes, as halos and transposes are, the cost follows their number and that
// of the slots. So is the result, unless the slots are too scattered for that to pay.
func (p *Plan) RestrictDst(ctx context.Context, slots []int) (*Plan, error) {
	return p.restrict(ctx, "RestrictDst", false, bySlots(slots))
}

// RestrictSrc is [Plan.RestrictDst] for the edges that leave the given source slots. It is collective.
func (p *Plan) RestrictSrc(ctx context.Context, slots []int) (*Plan, error) {
	return p.restrict(ctx, "RestrictSrc", true, bySlots(slots))
}

// RestrictDstBoxes is [Plan.RestrictDst] for the slots in some boxes of the destination, such as
// one face of a halo. It is collective. The boxes may be empty and may overlap.
func (p *Plan) RestrictDstBoxes(ctx context.Context, kept ...Box) (*Plan, error) {
	return p.restrict(ctx, "RestrictDstBoxes", false, byBoxes(kept))
}

// RestrictSrcBoxes is [Plan.RestrictDstBoxes] for boxes of the source. It is collective.
func (p *Plan) RestrictSrcBoxes(ctx context.Context, kept ...Box) (*Plan, error) {
	return p.restrict(ctx, "RestrictSrcBoxes", true, byBoxes(kept))
}

// selection is some slots of an end, in the form for each kind of plan.
type selection struct {
	has    func(slot int) bool
	region func() boxes.List // of disjoint boxes
}

// selector checks a caller's argument against an end.
type selector func(*exchange.End) (selection, error)

func bySlots(slots []int) selector {
	return func(e *exchange.End) (selection, error) {
		n := e.Items()
		if i := slices.IndexFunc(slots, func(slot int) bool { return slot < 0 || slot >= n }); i >= 0 {
			return selection{}, plan.NoSuchSlot(i, slots[i], n)
		}
		kept := distinct(slots)
		has := func(slot int) bool {
			_, found := slices.BinarySearch(kept, slot)
			return found
		}
		return selection{has, func() boxes.List { return boxes.Cover(kept, e.Shape) }}, nil
	}
}

func distinct(slots []int) []int { return slices.Compact(slices.Sorted(slices.Values(slots))) }

func byBoxes(kept []Box) selector {
	return func(e *exchange.End) (selection, error) {
		region := boxes.List{Axes: len(e.Shape)}
		for i, b := range kept {
			if !b.within(e.Shape) {
				return selection{}, fault.Invalid("box %d is %+v, which is not within the shape %v", i, b, e.Shape)
			}
			if box := boxes.Of(b.Start, b.Extent); !box.Empty() {
				region.Append(box)
			}
		}
		var (
			tree  boxes.Tree
			found []int
		)
		tree.Build(region)
		point := make(boxes.Box, len(e.Shape))
		has := func(slot int) bool {
			for axis, extent := range slices.Backward(e.Shape) {
				point[axis] = boxes.Span{Lo: slot % extent, Hi: slot%extent + 1}
				slot /= extent
			}
			found = tree.Search(found[:0], point)
			return len(found) > 0
		}
		return selection{has, region.Disjoint}, nil
	}
}

func (p *Plan) restrict(ctx context.Context, name string, atSource bool, choose selector) (*Plan, error) {
	b, err := p.derive(name)
	if err != nil {
		return nil, err
	}
	whole := p.plan()
	if atSource {
		whole = whole.Reverse()
	}
	kept, err := choose(whole.Dst())
	b.Fail(err)
	return b.run(ctx, func(ctx context.Context) error {
		if atSource {
			defer b.turn()
		}
		ofBoxes, err := b.ofBoxes(ctx, whole)
		if err != nil {
			return err
		}
		if !ofBoxes {
			return b.relist(ctx, whole, func(e edge) bool { return kept.has(e.slot) })
		}
		b.endsLike(whole)
		arrivals, err := b.boxArrivalsIn(ctx, whole, kept.region())
		if err != nil {
			return err
		}
		return b.connectBoxes(ctx, arrivals)
	})
}

// endsLike starts the ends of a plan that has some of p's edges.
func (b builder) endsLike(p exchange.Plan) {
	b.Src = &exchange.End{Shape: p.Src().Shape, Unique: p.Src().Unique}
	b.Dst = &exchange.End{Shape: p.Dst().Shape, Unique: p.Dst().Unique}
}

// relist makes both ends as lists of those of a plan's edges that keep accepts.
func (b builder) relist(ctx context.Context, p exchange.Plan, keep func(edge) bool) error {
	b.endsLike(p)
	edges, err := b.affordArrivals(ctx, p)
	if err != nil {
		return err
	}
	return b.connect(ctx, slices.DeleteFunc(edges, func(e edge) bool { return !keep(e) }))
}
