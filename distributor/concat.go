package distributor

import (
	"context"
	"slices"

	"github.com/ferrycomm/ferry/internal/exchange"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/move"
)

// Concat returns a new plan with the edges of p and of the others, whose sources lie end to end
// in one vector on each rank, and whose destinations do in another. It is collective, and counts in the
// order of p. The plans are on the same ranks, and the result has p's options. In a shape of
// several axes, slots count in row-major order.
func (p *Plan) Concat(ctx context.Context, others ...*Plan) (*Plan, error) {
	return p.concat(ctx, "Concat", others, false)
}

// ConcatDst is [Plan.Concat] for plans that read one source: they have the same source
// shape, which the result keeps, and only their destinations lie end to end. It is collective.
func (p *Plan) ConcatDst(ctx context.Context, others ...*Plan) (*Plan, error) {
	return p.concat(ctx, "ConcatDst", others, true)
}

// part is one plan of a concatenation, and where its slots start in the result on this rank.
type part struct {
	exchange.Plan
	src, dst int
}

func (p *Plan) concat(ctx context.Context, name string, others []*Plan, oneSource bool) (*Plan, error) {
	b, err := p.derive(name)
	if err != nil {
		return nil, err
	}
	parts, src, dst := []part{{Plan: p.plan()}}, p.plan().Src().Items(), p.plan().Dst().Items()
	for i, other := range others {
		if b.Fail(p.checkConcat(i, other, oneSource)) {
			break
		}
		b.Hold(other.impl())
		next := part{Plan: other.plan(), dst: dst}
		if !oneSource {
			next.src = src
			src += next.Src().Items()
		}
		dst += next.Dst().Items()
		parts = append(parts, next)
		if max(src, dst) > move.MaxSlot {
			b.Fail(fault.Invalid("the number of items overflows"))
		}
	}
	b.Src.Shape, b.Dst.Shape = []int{src}, []int{dst}
	if oneSource {
		b.Src.Shape = p.SrcShape()
	}
	return b.run(ctx, func(ctx context.Context) error { return b.join(ctx, parts) })
}

func (p *Plan) checkConcat(i int, other *Plan, oneSource bool) error {
	switch {
	case other.isNil():
		return fault.Invalid("others[%d] is nil", i)
	case other.isShared():
		return other.checkEdges()
	case !p.plan().Comm.Congruent(other.plan().Comm):
		return fault.Invalid("others[%d] is on different ranks", i)
	case oneSource && !slices.Equal(p.SrcShape(), other.SrcShape()):
		return fault.Invalid("others[%d] starts from the shape %v, but the first plan from %v", i, other.SrcShape(), p.SrcShape())
	}
	return nil
}

// join makes both ends from the edges of all parts.
func (b builder) join(ctx context.Context, parts []part) error {
	var (
		plans []exchange.Plan
		count int
	)
	for _, p := range parts {
		plans = append(plans, p.Plan)
		count = min(count+edgeCount(p.Plan), move.MaxSlot)
	}
	if err := b.requireSamePlans(ctx, plans...); err != nil {
		return err
	}
	var all []edge
	for _, p := range parts {
		if err := b.afford(ctx, count); err != nil { // which also tells of a failure in the part before
			return err
		}
		edges, err := b.arrivalsFrom(ctx, p.Plan, p.src)
		if err != nil {
			return err
		}
		for _, e := range edges {
			all = append(all, edge{e.slot + p.dst, e.rank, e.far})
		}
	}
	return b.connect(ctx, all)
}
