package distributor

import (
	"cmp"
	"context"
	"slices"

	"github.com/ferrycomm/ferry/internal/coll"
	"github.com/ferrycomm/ferry/internal/exchange"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/plan"
)

// edge joins a slot here with a slot of a rank.
type edge struct{ slot, rank, far int }

// edgeBytes is the most memory that an edge takes while it is listed, sorted and sent.
const edgeBytes = 128

// afford fails on all ranks unless each can list so many edges, and none has failed.
// A plan of a few words can have more edges than any memory holds.
func (b builder) afford(ctx context.Context, edges int) error {
	b.Fail(gpu.CheckHostMemory(min(edges, move.MaxSlot/edgeBytes) * edgeBytes))
	return coll.Barrier(ctx, b.Comm, b.Failure)
}

// edgeCount returns the number of this rank's edges in plans, or more than can be listed.
func edgeCount(plans ...exchange.Plan) (n int) {
	for _, p := range plans {
		for _, l := range slices.Concat(p.Src().Links, p.Dst().Links) {
			n = min(n+l.Count(), move.MaxSlot)
		}
	}
	return n
}

// arrivals returns the edges that reach this rank. It is collective, and no rank has failed.
func (b builder) arrivals(ctx context.Context, p exchange.Plan) ([]edge, error) {
	return b.arrivalsFrom(ctx, p, 0)
}

// arrivalsFrom is arrivals with this rank's source slots counted from first.
func (b builder) arrivalsFrom(ctx context.Context, p exchange.Plan, first int) ([]edge, error) {
	src, dst := p.Src(), p.Dst()
	out := make([]coll.Message, len(src.Links))
	for i := range out {
		slots, err := src.Slots(&src.Links[i])
		b.Fail(err)
		for j := range slots {
			slots[j] += first
		}
		out[i] = coll.Message{Rank: src.Links[i].Rank, Words: slots}
	}
	in, err := coll.Swap(ctx, b.Comm, out, dst.Ranks())
	if err != nil {
		return nil, err
	}
	var edges []edge
	for i, message := range in {
		slots, err := dst.Slots(&dst.Links[i])
		if b.Fail(err) || len(slots) != len(message.Words) { // then the next step fails everywhere
			return nil, nil
		}
		for j, slot := range slots {
			edges = append(edges, edge{slot, message.Rank, message.Words[j]})
		}
	}
	return edges, nil
}

// connect makes both ends from the edges that reach each rank. Sorting them by
// both slots puts them in combining order for either direction.
func (b builder) connect(ctx context.Context, edges []edge) error {
	slices.SortFunc(edges, func(x, y edge) int {
		return cmp.Or(cmp.Compare(x.rank, y.rank), cmp.Compare(x.far, y.far), cmp.Compare(x.slot, y.slot))
	})
	var requests []coll.Message
	for len(edges) > 0 {
		rank := edges[0].rank
		var slots, far []int
		for ; len(edges) > 0 && edges[0].rank == rank; edges = edges[1:] {
			slots, far = append(slots, edges[0].slot), append(far, edges[0].far)
		}
		plan.Link(b.Dst, rank, b.Dst.PatternOf(slots))
		requests = append(requests, coll.Message{Rank: rank, Words: far})
	}
	return b.Serve(ctx, requests)
}

// affordArrivals is arrivals, if all ranks can afford them.
func (b builder) affordArrivals(ctx context.Context, p exchange.Plan) ([]edge, error) {
	if err := b.afford(ctx, edgeCount(p)); err != nil {
		return nil, err
	}
	return b.arrivals(ctx, p)
}

// relist makes both ends as lists of a plan's edges.
func (b builder) relist(ctx context.Context, p exchange.Plan) error {
	b.endsLike(p)
	edges, err := b.affordArrivals(ctx, p)
	if err != nil {
		return err
	}
	return b.connect(ctx, edges)
}
