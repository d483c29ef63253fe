package distributor

import (
	"context"

	"github.com/ferrycomm/ferry/internal/coll"
	"github.com/ferrycomm/ferry/internal/exchange"
)

// patchArrivalsAt is arrivals for the edges of a plan from package patch that reach some ascending slots. Each end knows
// only its own slots, so the destination asks for the other end of each edge by its position in their link.
func (b builder) patchArrivalsAt(ctx context.Context, p exchange.Plan, slots []int) ([]edge, error) {
	var (
		edges     []edge
		questions []coll.Message
	)
	for _, l := range p.Dst().Links {
		var positions []int
		first := 0
		for _, piece := range l.Pieces {
			for slot, position := range piece.Find(slots) {
				edges, positions = append(edges, edge{slot: slot, rank: l.Rank}), append(positions, first+position)
			}
			first += piece.Count
		}
		if positions != nil {
			questions = append(questions, coll.Message{Rank: l.Rank, Words: positions})
		}
	}
	answers, err := b.ask(ctx, questions, func(in []coll.Message) {
		for _, m := range in {
			pieces, first := p.Src().Links[p.Src().Find(m.Rank)].Pieces, 0
			for i, position := range m.Words { // which go piece by piece
				for position >= first+pieces[0].Count {
					first, pieces = first+pieces[0].Count, pieces[1:]
				}
				m.Words[i] = pieces[0].SlotAt(position - first)
			}
		}
	})
	rest := edges
	for _, m := range answers {
		for i, far := range m.Words {
			rest[i].far = far
		}
		rest = rest[len(m.Words):]
	}
	return edges, err
}
