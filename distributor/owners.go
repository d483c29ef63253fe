package distributor

import (
	"context"

	"github.com/ferrycomm/ferry/internal/coll"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/keys"
)

// ownership says which item owns each of a rank's IDs: the first in the global sequence that has it.
type ownership struct {
	// distinct holds each item's index in the lists below, or -1 if its ID is negative.
	distinct []int
	// These have an entry for each distinct ID on this rank: the rank and the slot of its owner.
	ranks, slots []int
	// alone says that no other rank has the ID.
	alone []bool
}

// owns reports whether an item of a rank is its ID's owner.
func (o ownership) owns(rank, item int) bool {
	d := o.distinct[item]
	return d >= 0 && o.ranks[d] == rank && o.slots[d] == item
}

// findOwners is collective. A hash of each ID names the rank that elects its owner. A rank tells that keeper
// of an ID once, however many items have it, in a message of pairs of an ID and its first slot. The answer
// has the owner's rank, or onlyYours, and slot in the place of each pair.
func (b builder) findOwners(ctx context.Context, ids []int64) (ownership, error) {
	o := ownership{distinct: make([]int, len(ids))}
	var keepers []int
	sorted, order := keys.Sorted(ids, true)
	for i, id := range sorted {
		if id >= 0 && (i == 0 || id != sorted[i-1]) {
			o.slots = append(o.slots, order[i])
			keepers = append(keepers, int(group.Mix(uint64(id), 0)>>32*uint64(b.Comm.Size())>>32))
		}
		o.distinct[order[i]] = len(o.slots) - 1 // the negative IDs come first
	}
	groups := keys.Groups(keepers)
	out := make([]coll.Message, len(groups))
	for i, g := range groups {
		pairs := make([]int, 0, 2*len(g.Positions))
		for _, d := range g.Positions {
			pairs = append(pairs, int(ids[o.slots[d]]), o.slots[d])
		}
		out[i] = coll.Message{Rank: g.Key, Words: pairs}
	}
	answers, err := b.ask(ctx, out, electOwners)
	if err != nil {
		return ownership{}, err
	}
	o.ranks, o.alone = make([]int, len(o.slots)), make([]bool, len(o.slots))
	for i, g := range groups {
		for j, d := range g.Positions {
			o.ranks[d], o.slots[d] = answers[i].Words[2*j], answers[i].Words[2*j+1]
			if o.ranks[d] == onlyYours {
				o.ranks[d], o.alone[d] = b.Comm.Rank(), true
			}
		}
	}
	return o, nil
}

// onlyYours answers the one rank that has an ID.
const onlyYours = -1

// electOwners overwrites the messages to a keeper, which ascend by rank, with its answers.
func electOwners(in []coll.Message) {
	type owner struct{ rank, slot int }
	pairs := 0
	for _, m := range in {
		pairs += len(m.Words) / 2
	}
	ids, owners := make([]int, 0, pairs), make([]owner, 0, pairs)
	for _, m := range in {
		for pair := m.Words; len(pair) > 0; pair = pair[2:] {
			ids, owners = append(ids, pair[0]), append(owners, owner{m.Rank, pair[1]})
		}
	}
	sorted, order := keys.Sorted(ids, true)
	for i, at := range order {
		switch {
		case i > 0 && sorted[i-1] == sorted[i]:
			owners[at] = owners[order[i-1]]
		case i+1 == len(sorted) || sorted[i+1] != sorted[i]:
			owners[at].rank = onlyYours
		}
	}
	for _, m := range in {
		for pair := m.Words; len(pair) > 0; pair, owners = pair[2:], owners[1:] {
			pair[0], pair[1] = owners[0].rank, owners[0].slot
		}
	}
}

// ask sends questions to ranks that don't expect them, and returns their answers in the same order.
// It is collective. Answer overwrites the questions that have come to this rank.
func (b builder) ask(ctx context.Context, questions []coll.Message, answer func(in []coll.Message)) ([]coll.Message, error) {
	in, err := b.Discover(ctx, questions)
	if err != nil {
		return nil, err
	}
	answer(in)
	asked := make([]int, len(questions))
	for i, m := range questions {
		asked[i] = m.Rank
	}
	return coll.Swap(ctx, b.Comm, in, asked)
}
