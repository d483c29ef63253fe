package task

import (
	"cmp"

	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/group"
)

// order is the sequence of the rounds that a rank has queued with a peer in another process, over all their tasks.
// Each publishes its length and a hash of it, and whichever is ahead compares that with its own history. It needs the lock.
type order struct {
	// epoch is the ID of the first task that had it, which both ends agree on.
	epoch uint64
	count uint32
	// hashes holds that of the first n rounds, for the latest n. It is nil once the order is no longer kept.
	hashes *[4096]uint32
}

// dropped is published in place of an order that is no longer kept.
const dropped = 1<<64 - 1

// epoch returns that of the order that a new task would share with a peer, or zero.
func (r *Rank) epoch(peer int) uint64 {
	if o := r.orders[peer]; o != nil && o.hashes != nil {
		return o.epoch
	}
	return 0
}

// orderWith returns the order of a new task, given the epochs that the two ends have told each other.
func (r *Rank) orderWith(peer int, mine, theirs, task uint64) *order {
	if mine == 0 || mine != theirs {
		r.orders[peer] = &order{epoch: task, hashes: new([4096]uint32)}
	} else if r.orders[peer].epoch != mine { // another task has started a new one meanwhile
		return new(order)
	}
	return r.orders[peer]
}

// note adds a round of the link's task, and publishes the order.
func (l *link) note(task uint64) {
	o := l.order
	if o == nil {
		return
	}
	l.ordered = dropped
	if h := o.hashes; h != nil {
		hash := uint32(group.Mix(uint64(h[int(o.count)%len(h)]), task))
		o.count++
		h[int(o.count)%len(h)] = hash
		l.ordered = uint64(o.count)<<32 | uint64(hash)
	}
	l.m.page.order(l.mine.OrderAt).Store(l.ordered)
}

// contradicts reports whether what a peer has published is no start of this order. If the peer has dropped it, so does this rank.
func (o *order) contradicts(theirs uint64) bool {
	if o != nil && theirs == dropped {
		o.hashes = nil
	}
	if o == nil || o.hashes == nil || theirs == 0 {
		return false
	}
	count, kept := uint32(theirs>>32), uint32(len(o.hashes))
	return o.count-count < kept && o.hashes[count%kept] != uint32(theirs)
}

// dropOrder ends the orders of a task whose rounds the host can no longer count.
func (m *member) dropOrder() {
	for i := 0; m.stage != making && i < len(m.links); i++ {
		if l := m.links[i]; l.order != nil {
			l.order.hashes = nil
			l.note(m.id)
		}
	}
}

func (r *Rank) orderMismatch(peer int) error {
	return fault.At(peer, fault.New(fault.ErrMismatch, "it and rank %d queue their tasks in different orders", r.Router.Rank))
}

// abortAllWith aborts every stream that has a task with a peer whose order differs.
func (r *Rank) abortAllWith(peer int) {
	for _, m := range r.members {
		if m.running() && m.linkWith(peer) != nil {
			m.stream.abort(r.orderMismatch(peer))
		}
	}
}

// The host cannot count the rounds of foreign graphs, but kernels tell it which have begun. Two ranks that keep one
// order, each on one stream, are never both ahead of the other. If they are, their streams wait for each other for ever.

// sample is the round that a stream had begun at some time, on a clock of the rank that saw it.
type sample struct {
	round round
	clock uint64
}

// crossing is a stream of each of two ranks.
type crossing struct {
	mine   *stream
	peer   int
	theirs uint64
}

// checkCrossings is for the links whose order is no longer kept. The clock is positive, and later at each call.
func (r *Rank) checkCrossings(clock uint64) {
	// Each side's lead must have been seen before its lag. These hold the latest sample of the peer's lag, and the earliest of its lead.
	lags, leads := map[crossing]uint64{}, map[crossing]uint64{}
	for _, m := range r.members {
		for i := 0; m.running() && m.alone() && m.team.linked && i < len(m.links); i++ {
			l := m.links[i]
			if l.order == nil || l.order.hashes != nil || l.theirs.Stream == 0 || len(l.messages) == 0 || l.refresh().Stopped {
				continue
			}
			mine, key := m.team.begun(), crossing{m.stream, l.world, l.theirs.Stream}
			before, was := l.seen, l.begun
			if !l.proxied {
				l.seen = sample{round(l.page.status().begun.Load()), clock}
			} else {
				l.seen, before = l.notice.begun, l.notice.earlier
			}
			l.begun = mine
			if before.clock != 0 && was.after(l.seen.round) {
				lags[key] = max(lags[key], l.seen.clock)
			}
			if before.clock != 0 && before.round.after(mine) {
				leads[key] = min(cmp.Or(leads[key], before.clock), before.clock)
			}
		}
	}
	for key, lead := range leads {
		if lags[key] > lead {
			r.abortAllWith(key.peer)
		}
	}
}
