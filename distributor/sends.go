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

// FromSends returns the plan that sends item i to rank dest[i]; a negative rank
// leaves it out. It is collective. Items arrive ordered by source rank, this
// rank's own among them, and then in the sender's order.
func FromSends(ctx context.Context, c *comm.Comm, dest []int, opts ...Option) (*Plan, error) {
	b, err := begin("FromSends", c, opts)
	if err != nil {
		return nil, err
	}
	b.src = b.byRank("dest", dest)
	return b.run(ctx, b.announce)
}

// byRank returns the end whose slot i has an edge with ranks[i].
func (b *builder) byRank(name string, ranks []int) *exchange.End {
	e := &exchange.End{Shape: []int{len(ranks)}, Unique: true}
	if !b.fail(b.checkRanks(name, ranks)) {
		for _, g := range keys.Groups(ranks) {
			link(e, g.Key, move.Classify(g.Positions))
		}
	}
	return e
}

// countsOf returns a letter for each link of an end, with its number of edges.
func countsOf(e *exchange.End) []group.Letter {
	letters := make([]group.Letter, len(e.Links))
	for i := range letters {
		letters[i] = group.Letter{Rank: e.Links[i].Rank, Words: []int{e.Links[i].Count()}}
	}
	return letters
}

// announce makes the destination end of all that the source ends send, end to end.
func (b *builder) announce(ctx context.Context) error {
	in, err := b.discover(ctx, countsOf(b.src))
	b.dst = b.endToEnd(in)
	return err
}

// endToEnd returns the end in which the counts of letters follow one another.
func (b *builder) endToEnd(counts []group.Letter) *exchange.End {
	e, n := &exchange.End{Unique: true}, 0
	for _, letter := range counts {
		if letter.Words[0] > move.MaxSlot-n {
			b.fail(fault.Invalid("the number of items that arrive overflows"))
			break
		}
		link(e, letter.Rank, move.Range(n, letter.Words[0]))
		n += letter.Words[0]
	}
	e.Shape = []int{n}
	return e
}

// FromCounts returns the plan that sends the first counts[0] items to rank 0, the
// next counts[1] to rank 1, and so on. It is collective, and takes a count for
// each rank. Items arrive as in [FromSends], which is as in comm.Alltoallv.
func FromCounts(ctx context.Context, c *comm.Comm, counts []int, opts ...Option) (*Plan, error) {
	b, err := begin("FromCounts", c, opts)
	if err != nil {
		return nil, err
	}
	if len(counts) != c.Size() {
		b.fail(fault.Invalid("there are %d counts, but %d ranks", len(counts), c.Size()))
	}
	n := 0
	for rank, count := range counts {
		if count < 0 || count > move.MaxSlot-n {
			b.fail(fault.Invalid("counts[%d] is %d", rank, count))
			break
		}
		link(b.src, rank, move.Range(n, count))
		n += count
	}
	b.src.Shape, b.src.Unique = []int{n}, true
	return b.run(ctx, b.announce)
}

// FromSendsAndRecvs is [FromSends] for ranks that also know where their items
// come from, and so needs no discovery. It is collective. Destination item i
// comes from rank from[i], each rank's in the sender's order; a negative rank
// leaves that slot alone. Ranks that disagree on a count are an error.
func FromSendsAndRecvs(ctx context.Context, c *comm.Comm, dest, from []int, opts ...Option) (*Plan, error) {
	b, err := begin("FromSendsAndRecvs", c, opts)
	if err != nil {
		return nil, err
	}
	b.src, b.dst = b.byRank("dest", dest), b.byRank("from", from)
	return b.run(ctx, b.reconcile)
}

// reconcile checks that the two ends of every link agree on its count. A sum of
// hashes shows that in log P steps; only if it fails do the ranks look for the culprit.
func (b *builder) reconcile(ctx context.Context) error {
	me, balance := b.comm.Rank(), uint64(0)
	for _, l := range b.src.Links {
		balance += group.HashEdge(me, l.Rank, l.Count())
	}
	for _, l := range b.dst.Links {
		balance -= group.HashEdge(l.Rank, me, l.Count())
	}
	if err := tally(ctx, b, &balance, func(x, y uint64) uint64 { return x + y }); err != nil || balance == 0 {
		return err
	}
	in, err := b.discover(ctx, countsOf(b.src))
	sent, ranks := map[int]int{}, b.dst.Ranks()
	for _, letter := range in {
		sent[letter.Rank], ranks = letter.Words[0], append(ranks, letter.Rank)
	}
	for _, rank := range slices.Sorted(slices.Values(ranks)) {
		expected := 0
		if i := b.dst.Find(rank); i >= 0 {
			expected = b.dst.Links[i].Count()
		}
		if sent[rank] != expected {
			b.fail(fault.New(fault.ErrMismatch, "expects %d items from rank %d, which sends %d", expected, rank, sent[rank]))
		}
	}
	return err
}
