package distributor

import (
	"context"
	"slices"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/internal/exchange"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/keys"
	"github.com/ferrycomm/ferry/internal/move"
)

// FromRecvs returns the plan whose destination item i is source item slots[i] of
// rank owners[i]; this rank has numSrc source items. It is collective. An item may
// be asked for many times, and a negative owner leaves that slot alone.
func FromRecvs(ctx context.Context, c *comm.Comm, numSrc int, owners, slots []int, opts ...Option) (*Plan, error) {
	b, err := begin("FromRecvs", c, opts)
	if err != nil {
		return nil, err
	}
	b.checkRecvs(numSrc, len(owners), len(slots))
	requests := b.request(owners, slots)
	return b.run(ctx, func(ctx context.Context) error { return b.serve(ctx, requests) })
}

func (b *builder) checkRecvs(numSrc, owners, slots int) {
	if numSrc < 0 || numSrc > move.MaxSlot {
		b.fail(fault.Invalid("numSrc is %d", numSrc))
	}
	if owners != slots {
		b.fail(fault.Invalid("there are %d owners, but %d slots", owners, slots))
	}
	b.src.Shape = []int{numSrc}
}

// request makes the destination end, and returns what to ask of each owner.
func (b *builder) request(owners, slots []int) (requests []group.Letter) {
	if b.fail(b.checkRanks("owners", owners)) {
		return nil
	}
	for i, owner := range owners {
		if owner >= 0 && slots[i] < 0 {
			b.fail(fault.Invalid("slots[%d] is %d", i, slots[i]))
			return nil
		}
	}
	b.dst = &exchange.End{Shape: []int{len(owners)}, Unique: true}
	for _, g := range keys.Groups(owners) {
		link(b.dst, g.Key, move.Classify(g.Positions))
		requests = append(requests, group.Letter{Rank: g.Key, Words: keys.Take(slots, g.Positions)})
	}
	return requests
}

// serve makes the source end of the slots that ranks ask for.
func (b *builder) serve(ctx context.Context, requests []group.Letter) error {
	in, err := b.discover(ctx, requests)
	b.take(in)
	return err
}

func (b *builder) take(requests []group.Letter) {
	for _, letter := range requests {
		if highest := slices.Max(letter.Words); highest >= b.src.Items() {
			b.fail(b.slotTooHigh(letter.Rank, highest))
			break
		}
		link(b.src, letter.Rank, patternOf(b.src, letter.Words))
	}
}

func (b *builder) slotTooHigh(asker, slot int) error {
	return fault.At(asker, fault.Invalid("asks for slot %d of rank %d, which has only %d items", slot, b.comm.Rank(), b.src.Items()))
}

// patternOf returns the pattern of slots at an end, and may keep them.
func patternOf(e *exchange.End, slots []int) *move.Pattern {
	if len(e.Shape) > 1 {
		return move.Listed(slots)
	}
	return move.Classify(slots)
}
