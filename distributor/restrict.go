package distributor

import (
	"context"
	"slices"

	"github.com/ferrycomm/ferry/internal/boxes"
	"github.com/ferrycomm/ferry/internal/exchange"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/keys"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/plan"
)

// RestrictDst returns a new plan with p's shapes and options, but only the edges
// that reach the given destination slots. It is collective. In a shape of several
// axes, slots count in row-major order.
//
// If p is made of boxes, as halos, transposes and patches are, the cost follows their number and that
// of the slots. The result is of boxes too, unless they would be many and small.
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

// selection is some slots of an end, as a caller has named them: either listed and ascending, or in disjoint boxes.
type selection struct {
	slots  []int
	region *boxes.List
}

// selector checks a caller's argument against an end.
type selector func(*exchange.End) (selection, error)

func bySlots(slots []int) selector {
	return func(e *exchange.End) (selection, error) {
		n := e.Items()
		if i := slices.IndexFunc(slots, func(slot int) bool { return slot < 0 || slot >= n }); i >= 0 {
			return selection{}, plan.NoSuchSlot(i, slots[i], n)
		}
		return selection{slots: distinct(slots)}, nil
	}
}

func distinct(slots []int) []int {
	sorted, _ := keys.Sorted(slots, false)
	return slices.Compact(sorted)
}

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
		region = region.Disjoint()
		return selection{region: &region}, nil
	}
}

func (s selection) asBoxes(e *exchange.End) boxes.List {
	if s.region != nil {
		return e.CoverRegion(*s.region)
	}
	return e.Cover(s.slots)
}

// asSlots is collective, as a box may have more than a rank can list.
func (b builder) asSlots(ctx context.Context, s selection, shape []int) ([]int, error) {
	var (
		patterns []*move.Pattern
		count    int
	)
	for i := 0; s.region != nil && i < s.region.Len(); i++ {
		box := boxOf(s.region.At(i))
		patterns = append(patterns, move.FromBox(shape, move.Box{Start: box.Start, Extent: box.Extent, Order: identity(len(shape))}))
		count += patterns[i].Count
	}
	if err := b.afford(ctx, count); err != nil || s.region == nil {
		return s.slots, err
	}
	var slots []int
	for _, p := range patterns {
		slots = p.AppendSlots(slots, shape)
	}
	return distinct(slots), nil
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
		return b.keep(ctx, whole, kept)
	})
}

// keep makes both ends from those of a plan's edges that reach some slots.
func (b builder) keep(ctx context.Context, p exchange.Plan, kept selection) error {
	b.endsLike(p)
	f, err := b.formOf(ctx, p)
	if err != nil {
		return err
	}
	if f == ofPatches {
		b.Src.Patches, b.Dst.Patches = p.Src().Patches.Blocks(), p.Dst().Patches.Blocks()
		if p.Dst().Patches.Apart == p.Src() {
			b.Src.Patches.Apart, b.Dst.Patches.Apart = b.Dst, b.Src
		}
	}
	if f != ofLists {
		arrivals, err := b.boxArrivalsIn(ctx, p, kept.asBoxes(p.Dst()))
		if err != nil {
			return err
		}
		return b.connectBoxes(ctx, arrivals)
	}
	slots, err := b.asSlots(ctx, kept, b.Dst.Shape)
	if err != nil {
		return err
	}
	arrivals, err := b.arrivalsAt(ctx, p, f, slots)
	if err != nil {
		return err
	}
	return b.connect(ctx, arrivals)
}

// endsLike starts the ends of a plan that has some of p's edges.
func (b builder) endsLike(p exchange.Plan) {
	b.Src = &exchange.End{Shape: p.Src().Shape, Unique: p.Src().Unique}
	b.Dst = &exchange.End{Shape: p.Dst().Shape, Unique: p.Dst().Unique}
}
