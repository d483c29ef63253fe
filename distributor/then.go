package distributor

import (
	"context"
	"slices"
	"sort"

	"github.com/ferrycomm/ferry/internal/boxes"
	"github.com/ferrycomm/ferry/internal/coll"
	"github.com/ferrycomm/ferry/internal/exchange"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/keys"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/plan"
)

// Then returns a new plan that does the work of p and then of next in one
// exchange, with no array between. It is collective, and counts in the order of
// p. The plans are on the same ranks, p's destination shape is next's source
// shape, and the result has p's options. Ranks that differ in next get comm.ErrMismatch.
//
// There is an edge for every path through both plans. So a slot that next fills
// from one that p leaves alone is left alone, and all items that would meet in
// the middle go on to meet at the end.
//
// Two plans of boxes, such as transposes, give one of boxes, at a cost that follows their number.
// So do two of package patch that meet in the same blocks.
// If only one is of boxes, the cost follows the edges of the other and of the result.
func (p *Plan) Then(ctx context.Context, next *Plan) (*Plan, error) {
	b, err := p.derive("Then")
	if err != nil {
		return nil, err
	}
	switch {
	case b.Fail(next.checkEdges()):
		next = p
	case !p.plan().Comm.Congruent(next.plan().Comm):
		b.Fail(fault.Invalid("the plans are on different ranks"))
	case !slices.Equal(p.DstShape(), next.SrcShape()):
		b.Fail(fault.Invalid("the first plan ends in the shape %v, but the next starts from %v", p.DstShape(), next.SrcShape()))
	}
	b.Src.Shape, b.Dst.Shape = p.SrcShape(), next.DstShape()
	b.Hold(next.impl())
	return b.run(ctx, func(ctx context.Context) error { return b.compose(ctx, p.plan(), next.plan()) })
}

// byRank returns a message for each rank of edges that ascend by rank, unless add leaves that empty.
func byRank(edges []edge, add func(words []int, e edge) []int) (messages []coll.Message) {
	for _, e := range edges {
		if len(messages) == 0 || messages[len(messages)-1].Rank != e.rank {
			messages = append(messages, coll.Message{Rank: e.rank})
		}
		last := &messages[len(messages)-1]
		last.Words = add(last.Words, e)
	}
	return slices.DeleteFunc(messages, func(l coll.Message) bool { return len(l.Words) == 0 })
}

// affordPaths is afford for the paths that pass through this rank, and for those that end on it.
func (b builder) affordPaths(ctx context.Context, outgoing []edge, through func(slot int) []edge) error {
	out := byRank(outgoing, func(count []int, onward edge) []int {
		if count == nil {
			count = []int{0}
		}
		count[0] = min(count[0]+len(through(onward.slot)), move.MaxSlot)
		return count
	})
	in, err := b.Discover(ctx, out)
	if err != nil {
		return err
	}
	paths := 0
	for _, l := range slices.Concat(in, out) {
		paths = min(paths+l.Words[0], move.MaxSlot)
	}
	return b.afford(ctx, paths)
}

// compose lists all edges of the plan whose form is dearer, and those of the other that meet them.
func (b builder) compose(ctx context.Context, first, next exchange.Plan) error {
	if err := b.requireSamePlans(ctx, first, next); err != nil {
		return err
	}
	firstForm, err := b.formOf(ctx, first)
	if err != nil {
		return err
	}
	nextForm, err := b.formOf(ctx, next)
	sameBlocks := false
	if err == nil && firstForm == ofPatches && nextForm == ofPatches {
		sameBlocks = first.Dst().Patches.SameBlocks(next.Src().Patches)
		err = plan.Tally(ctx, b.Builder, &sameBlocks, func(x, y bool) bool { return x && y })
	}
	var incoming, outgoing []edge
	switch {
	case err != nil:
	case sameBlocks:
		b.Src.Patches, b.Dst.Patches = first.Src().Patches.Blocks(), next.Dst().Patches.Blocks()
		b.Src.Unique, b.Dst.Unique = first.Src().Unique && next.Src().Unique, first.Dst().Unique && next.Dst().Unique
		return b.composeBoxes(ctx, first, next)
	case firstForm == ofBoxes && nextForm == ofBoxes:
		return b.composeBoxes(ctx, first, next)
	case firstForm < nextForm:
		outgoing, incoming, err = b.middleEdges(ctx, next.Reverse(), nextForm, first)
	default:
		incoming, outgoing, err = b.middleEdges(ctx, first, firstForm, next.Reverse())
	}
	if err != nil {
		return err
	}
	return b.composeLists(ctx, incoming, outgoing)
}

// composeLists has each rank join the edges that meet in its middle slots, and tell the ranks where the paths end.
func (b builder) composeLists(ctx context.Context, incoming, outgoing []edge) error {
	incoming = keys.Take(incoming, keys.Order(slotsOf(incoming)))
	through := func(slot int) []edge {
		from := func(slot int) int {
			return sort.Search(len(incoming), func(i int) bool { return incoming[i].slot >= slot })
		}
		return incoming[from(slot):from(slot+1)]
	}
	if err := b.affordPaths(ctx, outgoing, through); err != nil {
		return err
	}
	in, err := b.Discover(ctx, byRank(outgoing, func(words []int, onward edge) []int {
		for _, e := range through(onward.slot) {
			words = append(words, onward.far, e.rank, e.far)
		}
		return words
	}))
	if err != nil {
		return err
	}
	var edges []edge
	for _, message := range in {
		for w := range slices.Chunk(message.Words, 3) {
			edges = append(edges, edge{w[0], w[1], w[2]})
		}
	}
	return b.connect(ctx, edges)
}

// middleEdges takes two plans that end in the same array. It returns the other's arrivals, and those of p that meet one. It is collective.
func (b builder) middleEdges(ctx context.Context, p exchange.Plan, f form, other exchange.Plan) (edges, others []edge, err error) {
	others, err = b.affordArrivals(ctx, other)
	switch {
	case err != nil:
	case f == ofLists: // picking would cost more than it saves
		edges, err = b.affordArrivals(ctx, p)
	default:
		edges, err = b.arrivalsAt(ctx, p, f, distinct(slotsOf(others)))
	}
	return edges, others, err
}

func slotsOf(edges []edge) []int {
	slots := make([]int, len(edges))
	for i, e := range edges {
		slots[i] = e.slot
	}
	return slots
}

// composeBoxes is composeLists for two plans of boxes, or of patches. A path is sent as the rank at its start, the start and
// extent of its box at its end, and the strides, the axes and the shift of the farEnd that leads from there to its start.
func (b builder) composeBoxes(ctx context.Context, first, next exchange.Plan) error {
	incoming, err := b.boxArrivals(ctx, first)
	if err != nil {
		return err
	}
	outgoing, err := b.boxArrivals(ctx, next.Reverse())
	if err != nil {
		return err
	}
	var out []coll.Message
	within(incoming, boxesOf(outgoing, first.Dst().BoxAxes()), func(i int, from boxEdges) {
		to := boxEdges{from.here, outgoing[i].farEnd}
		if len(out) == 0 || out[len(out)-1].Rank != to.rank {
			out = append(out, coll.Message{Rank: to.rank})
		}
		last := &out[len(out)-1]
		last.Words = appendPath(last.Words, from, to)
	})
	in, err := b.Discover(ctx, out)
	if err != nil {
		return err
	}
	var paths []boxEdges
	n := b.Dst.BoxAxes()
	for _, message := range in {
		for w := range slices.Chunk(message.Words, 1+5*n) {
			part := func(i int) []int { return w[1+i*n:][:n] }
			paths = append(paths, boxEdges{boxes.Of(part(0), part(1)), &farEnd{w[0], part(2), part(3), part(4)}})
		}
	}
	return b.connectBoxes(ctx, paths)
}

// appendPath describes the edges that pass through a box here, from one far end to another.
func appendPath(words []int, from, to boxEdges) []int {
	end, axes, shift := boxOf(to.far()), make([]int, len(from.axes)), make([]int, len(from.axes))
	for i, middle := range from.axes {
		axes[i] = slices.Index(to.axes, middle)
		shift[i] = from.shift[i] - to.shift[axes[i]]
	}
	return append(append(words, from.rank), slices.Concat(end.Start, end.Extent, from.strides, axes, shift)...)
}
