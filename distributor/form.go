package distributor

import (
	"context"
	"slices"

	"github.com/ferrycomm/ferry/internal/exchange"
	"github.com/ferrycomm/ferry/internal/plan"
)

// form is how a plan keeps its edges, which decides how to derive another from it.
type form uint8

const (
	ofLists form = iota
	ofPatches
	ofBoxes
)

// formOf is collective, as a rank with no edges cannot tell.
func (b builder) formOf(ctx context.Context, p exchange.Plan) (form, error) {
	f := ofBoxes
	if p.Dst().Patches != nil {
		f = ofPatches
	} else if slices.ContainsFunc(p.Dst().Links, func(l exchange.Link) bool { return l.Axes == nil }) {
		f = ofLists
	}
	err := plan.Tally(ctx, b.Builder, &f, func(x, y form) form { return min(x, y) })
	return f, err
}

// arrivalsAt is arrivals for the edges that reach some ascending slots, by ascending rank. Unless the plan is of lists, it lists no others.
func (b builder) arrivalsAt(ctx context.Context, p exchange.Plan, f form, slots []int) (edges []edge, err error) {
	if f == ofLists {
		edges, err = b.affordArrivals(ctx, p)
		return slices.DeleteFunc(edges, func(e edge) bool {
			_, found := slices.BinarySearch(slots, e.slot)
			return !found
		}), err
	}
	met, err := b.boxArrivalsIn(ctx, p, p.Dst().Cover(slots))
	if err == nil {
		edges, err = b.list(ctx, met, p.Dst())
	}
	slices.SortStableFunc(edges, func(x, y edge) int { return x.rank - y.rank })
	return edges, err
}
