package plan

import (
	"context"
	"math"
	"slices"

	"github.com/ferrycomm/ferry/internal/coll"
	"github.com/ferrycomm/ferry/internal/exchange"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/keys"
	"github.com/ferrycomm/ferry/internal/move"
)

// SendTo makes the source end whose slot i goes to the rank dest[i].
func (b *Builder) SendTo(name string, dest Indices) {
	if dest.OnDevice {
		b.Src, _ = b.byRankOnDevice(name, dest.Array)
	} else {
		b.Src = b.ByRank(name, dest.Host)
	}
}

// ByRank returns the end whose slot i has an edge with ranks[i].
func (b *Builder) ByRank(name string, ranks []int) *exchange.End {
	groups := b.groups(name, ranks)
	e := &exchange.End{Shape: []int{len(ranks)}, Links: make([]exchange.Link, 0, len(groups)), Unique: true}
	for _, g := range groups {
		Link(e, g.Key, move.Adopt(g.Positions))
	}
	return e
}

// CountsOf returns a message for each link of an end, with its number of edges.
func CountsOf(e *exchange.End) []coll.Message {
	messages := make([]coll.Message, len(e.Links))
	for i := range messages {
		messages[i] = coll.Message{Rank: e.Links[i].Rank, Words: []int{e.Links[i].Count()}}
	}
	return messages
}

// fewRanks is the most ranks whose counts for one another make a short message.
const fewRanks = 16

// Announce makes the destination end of all that the source ends send, end to end. It is a constructor's last step.
func (b *Builder) Announce(ctx context.Context) error {
	if b.Comm.Size() <= fewRanks {
		return b.announceByTable(ctx)
	}
	in, err := b.Discover(ctx, CountsOf(b.Src))
	b.Dst = b.EndToEnd(in)
	return err
}

// announceByTable has the ranks share all their counts and options. That is one meeting, in place of a discovery and a tally.
func (b *Builder) announceByTable(ctx context.Context) error {
	me, size := b.Comm.Rank(), b.Comm.Size()
	table := make([]int, (size+2)*size)
	row := func(i int) []int { return table[i*size:][:size] } // up to size, what each rank sends rank i
	options, mayFail := row(size), row(size+1)
	options[me] = b.options()
	if b.gpu != nil { // that work has yet to be waited for
		mayFail[me] = 1
	}
	for i := range b.Src.Links {
		l := &b.Src.Links[i]
		row(l.Rank)[me] = l.Count()
		if l.Count() > move.MaxSlot/size { // the receiver's total may overflow
			mayFail[me] = 1
		}
	}
	if err := coll.Overlay(ctx, b.Comm, b.Failure, table); err != nil {
		return err
	}
	in := make([]coll.Message, 0, fewRanks)
	b.consensus = consensusOf(0, options[0], false)
	for rank := range size {
		in = append(in, coll.Message{Rank: rank, Words: row(me)[rank:][:1]})
		b.consensus = b.consensus.with(consensusOf(rank, options[rank], slices.Max(row(rank)) > 0))
	}
	b.Dst, b.agreed = b.EndToEnd(in), slices.Max(mayFail) == 0
	return nil
}

// EndToEnd returns the end in which the counts of messages follow one another.
func (b *Builder) EndToEnd(counts []coll.Message) *exchange.End {
	e, n := &exchange.End{Links: make([]exchange.Link, 0, len(counts)), Unique: true}, 0
	for _, message := range counts {
		if message.Words[0] > move.MaxSlot-n {
			b.Fail(fault.Invalid("the number of items that arrive overflows"))
			break
		}
		Link(e, message.Rank, move.Range(n, message.Words[0]))
		n += message.Words[0]
	}
	e.Shape = []int{n}
	return e
}

// byRankOnDevice is ByRank, and also returns the slots of all links end to end.
func (b *Builder) byRankOnDevice(name string, ranks keys.Array) (*exchange.End, keys.Array) {
	g, size, e := b.GPU(), b.Comm.Size(), &exchange.End{Shape: []int{ranks.Len}, Unique: true}
	survey := g.Survey(ranks, keys.Array{}, math.MinInt, size-1)
	order, spans := g.Groups(ranks, size)
	if b.Sync() {
		return e, keys.Array{}
	}
	if i, rank := g.Outlier(survey); i >= 0 {
		b.Fail(rankTooHigh(name, i, rank, size))
	}
	edges := 0
	for rank, s := range spans {
		count := s.End - s.Begin
		edges += count
		if count == 0 || s.Last-s.First+1 == count {
			Link(e, rank, move.Range(s.First, count))
			continue
		}
		Link(e, rank, b.Resident(order.Slice(s.Begin, s.End), s.First, s.Last))
		if e.Lists == nil {
			e.Lists = g.Keep(order)
		}
	}
	return e, order.Slice(0, edges)
}

// groups groups the positions of a list of ranks, of which negative ones mean none. After a failure there are no groups.
func (b *Builder) groups(name string, ranks []int) []keys.Group {
	groups, size := keys.Groups(ranks), b.Comm.Size()
	if len(groups) > 0 && groups[len(groups)-1].Key >= size {
		i := slices.IndexFunc(ranks, func(rank int) bool { return rank >= size })
		b.Fail(rankTooHigh(name, i, ranks[i], size))
	}
	if b.Failure != nil {
		return nil
	}
	return groups
}

func rankTooHigh(name string, i, rank, size int) error {
	return fault.Invalid("%s[%d] is %d, but there are only %d ranks", name, i, rank, size)
}
