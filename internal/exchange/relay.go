package exchange

import (
	"context"
	"math"
	"slices"

	"github.com/ferrycomm/ferry/internal/coll"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/keys"
)

// nextStop returns where a flow is after a hop that is not the last.
type nextStop func(f flow, hop int) int

// allToFew aims at sqrt(ranks*receivers) aggregators, which balances the
// messages that an aggregator gathers against those that a receiver gets.
func allToFew(ranks, receivers int) nextStop {
	aggregators := max(1, int(math.Round(math.Sqrt(float64(ranks)*float64(receivers)))))
	run := (ranks + aggregators - 1) / aggregators
	return func(f flow, _ int) int { return f.from / run * run }
}

// nodeAware spreads the work of a node's gateways to the other nodes over its ranks.
func nodeAware(c *group.Comm) nextStop {
	members := map[int][]int{}
	for rank := range c.Size() {
		members[c.Node(rank)] = append(members[c.Node(rank)], rank)
	}
	return func(f flow, hop int) int {
		here, there := c.Node(f.from), c.Node(f.to)
		if here == there {
			return f.to
		}
		if hop == 1 {
			here, there = there, here
		}
		return members[here][there%len(members[here])]
	}
}

// relay sends the description of each flow along its way, so that every rank on it learns its part.
func (m *Method) relay(ctx context.Context, p Plan, hops int, next nextStop) error {
	me := p.Comm.Rank()
	var held []flow
	for _, b := range bundles(p.Src(), me, true) {
		held = append(held, b.flows...)
	}
	for h := range hops {
		var (
			step    hop
			staying []flow
			out     []coll.Message
		)
		stops := make([]int, len(held))
		for i, f := range held {
			stops[i] = f.to
			if h < hops-1 && f.to != me {
				stops[i] = next(f, h)
			}
		}
		for _, g := range keys.Groups(stops) {
			flows := keys.Take(held, g.Positions)
			if g.Key == me {
				staying = flows
				continue
			}
			message := coll.Message{Rank: g.Key}
			for _, f := range flows {
				message.Words = append(message.Words, f.from, f.to, f.count)
			}
			step.sends, out = append(step.sends, bundle{g.Key, flows}), append(out, message)
		}
		in, err := coll.Discover(ctx, p.Comm, out, nil)
		if err != nil {
			return err
		}
		for _, message := range in {
			b := bundle{rank: message.Rank}
			for w := range slices.Chunk(message.Words, 3) {
				b.flows = append(b.flows, flow{w[0], w[1], w[2]})
			}
			step.recvs, staying = append(step.recvs, b), append(staying, b.flows...)
		}
		m.hops, held = append(m.hops, step), staying
	}
	return nil
}
