package distributor

import (
	"context"
	"slices"

	"github.com/ferrycomm/ferry/internal/coll"
	"github.com/ferrycomm/ferry/internal/exchange"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/keys"
	"github.com/ferrycomm/ferry/internal/mem"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/plan"
)

// Expand returns a new plan for items of varying length, laid end to end, and the
// lengths that arrive; a slot that no edge reaches gets the length 0. It is
// collective. Source item i is srcLengths[i] items of the new plan, which has p's
// options and a cost that follows p's items, not their lengths. A plan in which
// two edges reach one slot cannot be expanded.
func (p *Plan) Expand(ctx context.Context, srcLengths []int) (*Plan, []int, error) {
	b, err := p.derive("Expand")
	if err != nil {
		return nil, nil, err
	}
	b.checkLengths("srcLengths", srcLengths, p.plan().Src())
	dstLengths, err := exchange.Ints(p.plan().Dst().Items())
	b.Fail(err)
	expanded, err := b.expand(ctx, p, func(ctx context.Context, base exchange.Plan) error {
		b.MoveIndices(ctx, base, mem.Vector(dstLengths), mem.Vector(srcLengths))
		b.checkLengths("the arriving lengths", dstLengths, base.Dst())
		b.Src, _ = b.stretch(base.Src(), srcLengths)
		b.Dst, _ = b.stretch(base.Dst(), dstLengths)
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	return expanded, dstLengths, nil
}

// ExpandKnown is [Plan.Expand] for receivers that know their lengths, which then
// need not travel. It is collective. A slot that no edge reaches may have any
// length, and is left alone. An edge whose two lengths differ is an error.
func (p *Plan) ExpandKnown(ctx context.Context, dstLengths, srcLengths []int) (*Plan, error) {
	b, err := p.derive("ExpandKnown")
	if err != nil {
		return nil, err
	}
	b.checkLengths("dstLengths", dstLengths, p.plan().Dst())
	b.checkLengths("srcLengths", srcLengths, p.plan().Src())
	return b.expand(ctx, p, func(ctx context.Context, base exchange.Plan) error {
		var sent, expected []coll.Message
		b.Src, sent = b.stretch(base.Src(), srcLengths)
		b.Dst, expected = b.stretch(base.Dst(), dstLengths)
		in, err := coll.Swap(ctx, b.Comm, sent, base.Dst().Ranks())
		for i := 0; err == nil && i < len(in); i++ {
			if !slices.Equal(in[i].Words, expected[i].Words) {
				b.Fail(fault.New(fault.ErrMismatch, "dstLengths differ from the lengths that rank %d sends", in[i].Rank))
			}
		}
		return err
	})
}

// expand runs the steps that all forms share, and then the rest on a plan with p's edges.
func (b builder) expand(ctx context.Context, p *Plan, rest func(context.Context, exchange.Plan) error) (*Plan, error) {
	base := p.plan()
	base.Comm = b.Comm
	return b.run(ctx, func(ctx context.Context) error {
		if b.Failure == nil {
			if contested, err := base.Dst().Contested(); !b.Fail(err) && contested {
				b.Fail(fault.Invalid("two edges reach one slot, so its length would be ambiguous"))
			}
		}
		boxes := slices.ContainsFunc(base.Src().Links, func(l exchange.Link) bool { return len(l.Pieces) > 1 })
		if err := plan.Tally(ctx, b.Builder, &boxes, func(x, y bool) bool { return x || y }); err != nil {
			return err
		}
		if boxes { // several boxes in a link are not in combining order, which lists have to be
			if err := b.relist(ctx, base); err != nil {
				return err
			}
			base = b.Between(b.Src, b.Dst)
			b.Interim(base.Graph)
			b.Src, b.Dst = &exchange.End{Shape: []int{0}}, &exchange.End{Shape: []int{0}}
		}
		err := rest(ctx, base)
		b.Dst.Unique = true
		return err
	})
}

func (b builder) checkLengths(name string, lengths []int, e *exchange.End) {
	if len(lengths) != e.Items() {
		b.Fail(wrongLengths(name, len(lengths), e))
	}
	sum := 0
	for i, length := range lengths {
		if length < 0 || length > move.MaxSlot-sum {
			b.Fail(badLength(name, i, length))
			return
		}
		sum += length
	}
}

func wrongLengths(name string, n int, e *exchange.End) error {
	return fault.Invalid("%s has %d lengths, but the plan has %d items", name, n, e.Items())
}

func badLength(name string, i, length int) error {
	if length < 0 {
		return fault.Invalid("%s[%d] is %d", name, i, length)
	}
	return fault.Invalid("%s[%d] is %d, which overflows their sum or their type", name, i, length)
}

// stretch returns an end with each slot made a run of its length, and a hash of
// the lengths of each of the old links.
func (b builder) stretch(e *exchange.End, lengths []int) (*exchange.End, []coll.Message) {
	starts, n := make([]int, len(lengths)), 0
	for i, length := range lengths {
		starts[i], n = n, n+length
	}
	stretched, hashes := &exchange.End{Shape: []int{n}, Unique: e.Unique}, make([]coll.Message, len(e.Links))
	for i := range e.Links {
		l := &e.Links[i]
		hashes[i].Rank = l.Rank
		slots, err := e.Slots(l)
		if b.Fail(err) {
			continue
		}
		own, hash, total := keys.Take(lengths, slots), uint64(0), 0
		for _, length := range own {
			hash, total = group.Mix(hash, uint64(length)), min(total+length, move.MaxSlot+1)
		}
		if total > move.MaxSlot { // an item that is asked for many times counts as often
			b.Fail(fault.Invalid("the sum of the lengths for rank %d overflows", l.Rank))
			continue
		}
		hashes[i].Words = []int{int(hash)}
		plan.Link(stretched, l.Rank, move.FromRuns(keys.Take(starts, slots), own))
	}
	return stretched, hashes
}
