package endpoint

import (
	"slices"
)

// Channel is the sequence of calls on one Comm, plan or bound exchange. Its ranks
// make those calls in the same order, so a call's number names it on all of them.
//
// A rank that gives up a call is out of step: nobody knows what its next call would
// stand for, so it makes none. A barrier puts it back, by having all ranks skip to
// the next epoch. The last number of each epoch is for that barrier.
type Channel struct {
	ID uint64
	// Thing is what errors call it, such as "plan".
	Thing string
	// Rank is this rank in the Comm.
	Rank int
	// Members holds the Comm's ranks in the world, or is nil if the numbers are the same.
	Members []int
	// Parent is the ID of the Comm whose barrier puts a plan back in step.
	Parent uint64
	// Plan, for a plan and its bound exchanges, is that plan's channel. Their calls keep one order.
	// A rank's tasks on the CPU keep one order too, and share a stand-in for a plan. Its Ordered is what errors call them.
	Plan    *Channel
	Ordered string

	endpoint *Endpoint
	ranks    map[int]int // the inverse of Members, from its first use on
	seq      uint64      // of the latest call
	// The names of the latest calls, and the latest errors, are kept for ranks that come late.
	names    [2 * RunAhead]Name
	failures [4]failure
	// latest is, for a plan, the last call that was started on it or on one of its exchanges.
	latest position

	open, unexpected int
	closed           bool
	// stopped, if not nil, is why the rank starts no call; final says that it never will again.
	stopped error
	final   bool
	// disordered says that this is because the ranks ran the exchanges of a plan in different orders.
	disordered bool
	// heard, if not nil, says that another rank is out of step.
	heard error
}

// position is a call as all ranks know it.
type position struct {
	channel, seq uint64
	name         Name
}

type failure struct {
	seq uint64
	err error
}

// RunAhead is how many calls a sender of small messages may run ahead of its
// receiver, which bounds the packets that pile up there.
const RunAhead = 64

// epochEnd is the low bits of a call's number, which count within its epoch.
const epochEnd = 1<<40 - 1

func sameEpoch(a, b uint64) bool { return a|epochEnd == b|epochEnd }

// Open makes a channel. All its ranks do so before any of them can use it, so a
// peer's packet for an unknown channel is for one that has been closed.
func (e *Endpoint) Open(id uint64, thing string, rank int) *Channel {
	ch := &Channel{ID: id, Thing: thing, Rank: rank, endpoint: e}
	e.channels[id] = ch
	return ch
}

// RankOf returns the Comm's number for a rank of the world, or Any if it has none.
func (ch *Channel) RankOf(peer int) int {
	if ch.Members == nil {
		return peer
	}
	if ch.ranks == nil {
		ch.ranks = map[int]int{}
		for rank, member := range ch.Members {
			ch.ranks[member] = rank
		}
	}
	if rank, member := ch.ranks[peer]; member {
		return rank
	}
	return Any
}

// tombstone is what is remembered of a closed channel: its last call, and the cause if there was one.
type tombstone struct {
	seq   uint64
	cause error
}

// keptTombstones is how many channels are remembered at least.
const keptTombstones = 512

// Close ends the channel once its open calls have ended. Peers that use it are
// told that it is closed or, if there is one, the cause.
func (ch *Channel) Close(cause error) {
	e := ch.endpoint
	ch.closed = true
	ch.unlistOutOfStep()
	if len(e.tombstones) == keptTombstones {
		e.tombstones, e.olderTombstones = map[uint64]*tombstone{}, e.tombstones
	}
	e.tombstones[ch.ID] = &tombstone{ch.seq, cause}
	ch.tidy()
}

func (ch *Channel) tidy() {
	if ch.open == 0 {
		delete(ch.endpoint.channels, ch.ID)
	}
	if ch.unexpected > 0 {
		ch.endpoint.sweep()
	}
}

func (ch *Channel) unlistOutOfStep() {
	e := ch.endpoint
	e.outOfStep = slices.DeleteFunc(e.outOfStep, func(other *Channel) bool { return other == ch })
}

// mayStart reports whether this rank may yet start a call, or a tagged message for zero.
func (ch *Channel) mayStart(seq uint64) bool {
	return !ch.closed && (seq == 0 || seq > ch.seq && !ch.bars(seq))
}

// bars reports whether being stopped rules out a later call.
func (ch *Channel) bars(seq uint64) bool {
	return ch.stopped != nil && (ch.final || seq < ch.seq|epochEnd)
}

// Stop has all later calls fail with err, here and for the ranks that wait for this one:
// until Resume or, if final, for good.
func (ch *Channel) Stop(err error, final bool) {
	if ch.stopped == nil && ch.Parent != 0 && !ch.closed {
		ch.endpoint.outOfStep = append(ch.endpoint.outOfStep, ch)
	}
	if ch.stopped == nil || final && !ch.final {
		ch.stopped, ch.final = err, final
	}
}

func (ch *Channel) disorder(err error) {
	ch.Stop(err, false)
	ch.disordered = true
}

// isAhead reports whether a call is one of this epoch that the rank has not come to.
func (ch *Channel) isAhead(seq uint64) bool { return seq > ch.seq && sameEpoch(seq, ch.seq+1) }

// OutOfStep returns an error if this rank, or one that has told it so, is out of step.
func (ch *Channel) OutOfStep() error {
	if ch.stopped != nil {
		return ch.stopped
	}
	return ch.heard
}

// Resume skips to the next epoch. All ranks do so at the same point.
func (ch *Channel) Resume() {
	ch.seq = (ch.seq + 1) | epochEnd
	ch.endEpoch()
}

func (ch *Channel) endEpoch() {
	ch.stopped, ch.heard, ch.disordered = nil, nil, false
	ch.unlistOutOfStep()
}

// PlanOutOfStep returns the highest ID among the Comm's plans on which this rank is out of step, or zero.
func (ch *Channel) PlanOutOfStep() (id uint64) {
	for _, plan := range ch.endpoint.outOfStep {
		if plan.Parent == ch.ID {
			id = max(id, plan.ID)
		}
	}
	return id
}

// ResumePlan is Resume for the plan with an ID, unless that is closed.
func (ch *Channel) ResumePlan(id uint64) {
	if plan := ch.endpoint.channels[id]; plan != nil {
		plan.Resume()
	}
}
