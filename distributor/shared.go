package distributor

import (
	"cmp"
	"context"
	"slices"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/internal/exchange"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/pack"
)

// FromShared returns the plan that sets each item to the combination of all items with its ID, on
// any ranks, as in the sum over the elements that share a node of a mesh. It is collective.
//
// Source and destination have a slot for each of ids, and are usually one view. The
// destination's old value takes no part. Items combine in the order of the ranks' items joined in
// rank order, and every copy gets the same bits. The first is the ID's owner, as in [Number],
// and op.Replace gives all copies its value. An item with a negative ID, or the only one
// with its ID, gets its own source value. All ranks pass the same op.
//
// Copies travel to their owner and the result travels back, so an ID with k copies costs k.
// A round starts once both its sides are posted, and either wait is for all of it. The send
// types [Alltoall] and [Neighbor] go as [Isend] does. The plan is its own reverse. It has no
// edges to list or to derive a plan from: those calls are errors, and Degrees is nil.
func FromShared(ctx context.Context, c *comm.Comm, ids []int64, opts ...Option) (*Plan, error) {
	b, err := begin("FromShared", c, opts)
	if err != nil {
		return nil, err
	}
	b.Src.Shape = []int{len(ids)}
	return b.run(ctx, func(ctx context.Context) error {
		o, err := b.findOwners(ctx, ids)
		if err != nil {
			return err
		}
		me, owners, slots := b.Comm.Rank(), make([]int, len(ids)), make([]int, len(ids))
		var ownersHere, copiesHere []int
		for item, d := range o.distinct {
			owners[item] = -1
			switch {
			case d < 0 || o.owns(me, item):
			case o.alone[d]:
				ownersHere, copiesHere = append(ownersHere, o.slots[d]), append(copiesHere, item)
			default:
				owners[item], slots[item] = o.ranks[d], o.slots[d]
			}
		}
		err = b.Serve(ctx, b.Request(owners, slots))
		b.Shared = &exchange.Graph{Src: b.Src, Dst: b.Dst, Within: move.NewShare(ownersHere, copiesHere)}
		b.Src, b.Dst = exchange.Identity(me, len(ids)), exchange.Identity(me, len(ids))
		return err
	})
}

func (p *Plan) isShared() bool { return !p.isNil() && p.plan().Graph.Shared != nil }

// checkEdges reports a plan that is nil, or that is not a set of edges.
func (p *Plan) checkEdges() error {
	if p.isShared() {
		return fault.Invalid("a plan from FromShared has no edges to work on")
	}
	return p.check()
}

// sharedPeers describes what a plan from FromShared sends, which is also what it receives:
// an item for each copy here of another rank's owner, and for each copy there of an owner here.
func (p *Plan) sharedPeers() (all []Peer) {
	edges := p.plan().Travelled()
	both := slices.Concat(peers(edges.Src()), peers(edges.Dst()))
	if n := edges.Graph.Within.Count(); n > 0 {
		both = append(both, Peer{edges.Comm.Rank(), 2 * n, pack.General})
	}
	slices.SortFunc(both, func(a, b Peer) int { return cmp.Compare(a.Rank, b.Rank) })
	for _, peer := range both {
		if last := len(all) - 1; last >= 0 && all[last].Rank == peer.Rank {
			all[last].Count += peer.Count
			all[last].Pattern = max(all[last].Pattern, peer.Pattern)
		} else {
			all = append(all, peer)
		}
	}
	return all
}
