package plan

import (
	"context"
	"slices"

	"github.com/ferrycomm/ferry/internal/coll"
	"github.com/ferrycomm/ferry/internal/exchange"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/keys"
	"github.com/ferrycomm/ferry/internal/mem"
	"github.com/ferrycomm/ferry/internal/move"
)

// Serve makes the source end of the slots that ranks ask for. The requests ascend by rank, and it keeps them.
func (b *Builder) Serve(ctx context.Context, requests []coll.Message) error {
	find := func(messages []coll.Message) (int, bool) {
		return slices.BinarySearchFunc(messages, b.Comm.Rank(), func(l coll.Message, me int) int { return l.Rank - me })
	}
	var own []coll.Message // often the longest, and it need not be copied
	if i, found := find(requests); found {
		own, requests = requests[i:i+1], slices.Concat(requests[:i], requests[i+1:])
	}
	in, err := b.Discover(ctx, requests)
	if err == nil {
		i, _ := find(in)
		b.take(slices.Insert(in, i, own...))
	}
	return err
}

func (b *Builder) take(requests []coll.Message) {
	for _, message := range requests {
		p := requested(b.Src, message.Words)
		if highest := p.Hi - 1; highest >= b.Src.Items() {
			b.Fail(b.slotTooHigh(message.Rank, highest))
			break
		}
		Link(b.Src, message.Rank, p)
	}
}

func (b *Builder) slotTooHigh(asker, slot int) error {
	return fault.At(asker, fault.Invalid("asks for slot %d of rank %d, which has only %d items", slot, b.Comm.Rank(), b.Src.Items()))
}

// Ask makes both ends from the owner and the slot of each destination item. The source end has its shape already.
func (b *Builder) Ask(ctx context.Context, ranks, wanted Indices) error {
	var asking mem.View
	if ranks.OnDevice && wanted.OnDevice {
		asking = b.requestOnDevice(ranks.Array, wanted.Array)
	} else {
		var words []int
		for _, message := range b.listRequests(ranks.Host, wanted.Host) {
			words = append(words, message.Words...)
		}
		asking = mem.Vector(words)
	}
	return b.serveView(ctx, asking)
}

// serveView is Serve for requests that lie end to end in a vector. They travel by a plan of their own.
func (b *Builder) serveView(ctx context.Context, asking mem.View) error {
	out := CountsOf(b.Dst)
	in, err := b.Discover(ctx, out)
	if err != nil {
		return err
	}
	mail := b.Between(b.EndToEnd(out), b.EndToEnd(in))
	asked := b.NewIndices(mail.Dst().Items(), asking.Block.Ctx != nil)
	b.MoveIndices(ctx, mail, b.ViewOf(asked), asking)
	if b.Failure != nil {
		return nil // the next step fails everywhere
	}
	if asked.OnDevice {
		b.serveOnDevice(mail.Dst(), asked.Array)
		return nil
	}
	for i, l := range mail.Dst().Links {
		in[i].Words = asked.Host[l.Pieces[0].Lo:l.Pieces[0].Hi]
	}
	b.take(in)
	return nil
}

// requestOnDevice makes the destination end, and returns what to ask of the owners, end to end.
func (b *Builder) requestOnDevice(owners, slots keys.Array) mem.View {
	g := b.GPU()
	survey := g.Survey(slots, owners, 0, move.MaxSlot-1)
	var order keys.Array
	b.Dst, order = b.byRankOnDevice("owners", owners)
	if b.Failure == nil {
		if i, slot := g.Outlier(survey); i >= 0 {
			b.Fail(fault.Invalid("slots[%d] is %d", i, slot))
		}
	}
	asking := b.NewIndices(order.Len, true)
	b.Gather(asking.Array, slots, []int{slots.Len}, b.Resident(order, 0, slots.Len-1))
	return b.ViewOf(asking)
}

// serveOnDevice makes the source end of the slots that arrived along the links of mail.
func (b *Builder) serveOnDevice(mail *exchange.End, asked keys.Array) {
	g := b.GPU()
	lists, surveys := make([]keys.Array, len(mail.Links)), make([]keys.Survey, len(mail.Links))
	for i, l := range mail.Links {
		lists[i] = asked.Slice(l.Pieces[0].Lo, l.Pieces[0].Hi)
		surveys[i] = g.Survey(lists[i], keys.Array{}, 0, b.Src.Items()-1)
	}
	if b.Sync() {
		return
	}
	b.Src.Lists = g.Keep(asked)
	for i, l := range mail.Links {
		if at, slot := g.Outlier(surveys[i]); at >= 0 {
			b.Fail(b.slotTooHigh(l.Rank, slot))
		}
		least, greatest := surveys[i].Bounds()
		Link(b.Src, l.Rank, b.Resident(lists[i], least, greatest))
	}
}
