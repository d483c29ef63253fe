package distributor

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/internal/exchange"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/mem"
	"github.com/ferrycomm/ferry/internal/move"
)

// FromSendsView is [FromSends] for destinations in a view, taken in row-major
// order after the work queued on c's stream. It is collective. Destinations that
// are on the GPU stay there: only a count for each rank crosses to the host.
func FromSendsView[I ~int | ~int32 | ~int64](ctx context.Context, c *comm.Comm, dest buffers.View[I], opts ...Option) (*Plan, error) {
	b, err := begin("FromSendsView", c, opts)
	if err != nil {
		return nil, err
	}
	ranks := read(b, "dest", dest, onDevice(dest))
	return b.run(ctx, func(ctx context.Context) error {
		if ranks.onDevice {
			b.src, _ = b.byRankOnDevice(ctx, "dest", ranks.array)
		} else {
			b.src = b.byRank("dest", ranks.host)
		}
		return b.announce(ctx)
	})
}

// FromRecvsView is [FromRecvs] for owners and slots in views, taken as in
// [FromSendsView]. It is collective. If both are on the GPU they stay there, and so
// do the slots that other ranks ask of this one; the first exchange in reverse
// reads those back, to find the edges that meet.
func FromRecvsView[I ~int | ~int32 | ~int64](
	ctx context.Context, c *comm.Comm, numSrc int, owners, slots buffers.View[I], opts ...Option,
) (*Plan, error) {
	b, err := begin("FromRecvsView", c, opts)
	if err != nil {
		return nil, err
	}
	b.checkRecvs(numSrc, owners.Len(), slots.Len())
	stay := onDevice(owners) && onDevice(slots)
	ranks, wanted := read(b, "owners", owners, stay), read(b, "slots", slots, stay)
	return b.run(ctx, func(ctx context.Context) error {
		var asking mem.View
		if ranks.onDevice && wanted.onDevice {
			asking = b.requestOnDevice(ctx, ranks.array, wanted.array)
		} else {
			var words []int
			for _, letter := range b.request(ranks.host, wanted.host) {
				words = append(words, letter.Words...)
			}
			asking = mem.Vector(words)
		}
		return b.serveView(ctx, asking)
	})
}

// serveView is serve for requests that lie end to end in a vector. They travel by a plan of their own.
func (b *builder) serveView(ctx context.Context, asking mem.View) error {
	out := countsOf(b.dst)
	in, err := b.discover(ctx, out)
	if err != nil {
		return err
	}
	mail := exchange.Plan{Graph: &exchange.Graph{Src: b.endToEnd(out), Dst: b.endToEnd(in)}, Comm: b.comm}
	asked := b.newIndices(mail.Dst().Items(), asking.Block.Ctx != nil)
	if b.moveIndices(ctx, mail, b.viewOf(asked), asking); b.failure != nil {
		return nil // the next step fails everywhere
	}
	if asked.onDevice {
		b.serveOnDevice(ctx, mail.Dst(), asked.array)
		return nil
	}
	for i, l := range mail.Dst().Links {
		in[i].Words = asked.host[l.Pieces[0].Lo:l.Pieces[0].Hi]
	}
	b.take(in)
	return nil
}

// ExpandView is [Plan.Expand] for lengths in a view, taken as in [FromSendsView].
// It is collective. The lengths that arrive are a new view of p's destination
// shape in the same space, to be released with Free. Lengths that are on the GPU
// stay there: only a total for each peer crosses to the host.
func ExpandView[I ~int | ~int32 | ~int64](ctx context.Context, p *Plan, srcLengths buffers.View[I]) (*Plan, buffers.View[I], error) {
	b, err := p.derive("ExpandView")
	if err != nil {
		return nil, buffers.View[I]{}, err
	}
	given := erase(srcLengths)
	if items := p.plan.Src(); given.Len() != items.Items() {
		b.fail(wrongLengths("srcLengths", given.Len(), items))
	}
	sent := read(b, "srcLengths", srcLengths, onDevice(srcLengths))
	result, bytes, err := mem.Shaped(given.Elem, p.plan.Dst().Shape)
	if !b.fail(err) {
		result.Block, err = mem.Allocate(b.comm.Stream(), given.Block.Space, bytes)
	}
	var dstLengths buffers.View[I]
	if !b.fail(err) && !b.fail(b.holds.View(&result, "the result")) {
		dstLengths = buffers.View[I](mem.As[I](result))
	}
	longest := move.MaxSlot
	if given.Elem.Size == 4 { // other ranks may have a wider I
		longest = math.MaxInt32
	}
	expanded, err := b.expand(ctx, p, func(ctx context.Context, base exchange.Plan) error {
		b.src = b.stretchIndices(ctx, "srcLengths", base.Src(), sent, longest)
		arrived := b.newIndices(base.Dst().Items(), sent.onDevice)
		if b.moveIndices(ctx, base, b.viewOf(arrived), b.viewOf(sent)); b.failure != nil {
			return nil // the next step fails everywhere
		}
		b.dst = b.stretchIndices(ctx, "the arriving lengths", base.Dst(), arrived, longest)
		b.fail(b.narrow(ctx, &result, arrived))
		return nil
	})
	if err != nil {
		return nil, buffers.View[I]{}, errors.Join(err, dstLengths.Free())
	}
	return expanded, dstLengths, nil
}

func (b *builder) stretchIndices(ctx context.Context, name string, e *exchange.End, lengths indices, longest int) *exchange.End {
	if lengths.onDevice {
		return b.stretchOnDevice(ctx, name, e, lengths.array, longest)
	}
	b.checkLengths(name, lengths.host, e)
	if i := slices.IndexFunc(lengths.host, func(length int) bool { return length > longest }); i >= 0 {
		b.fail(badLength(name, i, lengths.host[i]))
	}
	stretched, _ := b.stretch(e, lengths.host)
	return stretched
}

// narrow copies lengths into a contiguous view of their own type, in which they are known to fit.
func (b *builder) narrow(ctx context.Context, dst *mem.View, lengths indices) error {
	wide := b.viewOf(lengths)
	words, err := wide.Recast(dst.Elem, []int{wide.Len(), 8 / dst.Elem.Size})
	if err != nil {
		return fault.In("the arriving lengths", err)
	}
	low := words.Index(1, 0) // every platform of Ferry's is little-endian
	return move.Local(ctx, b.comm.Stream(), move.Part{Walk: move.Whole(dst)}, move.Whole(&low))
}
