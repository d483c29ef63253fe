package exchange

import (
	"math"
	"slices"

	"github.com/ferrycomm/ferry/internal/coll"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/sched"
	"github.com/ferrycomm/ferry/internal/sys/mpi"
)

// allToAll is the MPI collective of a round.
type allToAll struct {
	out, in           coll.Packed
	outClass, inClass sched.Class
	sent, received    []Message
	turn              *group.Turn
}

// vote is what ranks tell each other before they trust MPI with their sizes. If some rank's
// arguments are wrong or too large, the round goes by messages, which tell just the right ranks.
type vote struct {
	unfit  bool
	format [2]uint64 // lowest and highest hash
}

func (a vote) plus(b vote) vote {
	return vote{a.unfit || b.unfit, [2]uint64{min(a.format[0], b.format[0]), max(a.format[1], b.format[1])}}
}

func (a vote) passed() bool { return !a.unfit && a.format[0] >= a.format[1] }

// abstention is the vote of a rank with no messages.
var abstention = vote{format: [2]uint64{math.MaxUint64, 0}}

// vote returns that of a rank with messages.
func (r *round) vote(fit bool) vote {
	hash := group.Mix(group.Mix(uint64(r.format.Type), uint64(r.format.Values)), uint64(r.format.Op))
	return vote{!fit, [2]uint64{hash, hash}}
}

// layOut gets the buffers of the collective, and returns this rank's vote.
func (r *round) layOut() (*allToAll, vote) {
	a := new(allToAll)
	if r.fault != nil {
		return a, r.vote(false)
	}
	var outFits, inFits bool
	a.out, a.outClass, a.sent, outFits = r.pack(r.hops[0].sends, true)
	a.in, a.inClass, a.received, inFits = r.pack(r.hops[0].recvs, false)
	if outFits && inFits && len(a.sent)+len(a.received) == 0 {
		return a, abstention
	}
	return a, r.vote(outFits && inFits)
}

func (r *round) pack(bundles []bundle, sending bool) (p coll.Packed, class sched.Class, all []Message, fits bool) {
	entries := r.plan.Comm.Size()
	if r.method.Type == Neighbor {
		entries = len(r.method.neighbors)
	}
	blocks := make([]move.Path, entries)
	for _, b := range bundles {
		spec, entry := r.message(b.rank, b.flows, sending), b.rank
		if r.method.Type == Neighbor {
			entry, _ = slices.BinarySearch(r.method.neighbors, b.rank)
		}
		blocks[entry], class = spec.Path, class|spec.Class
		all = append(all, Message{Rank: b.rank, Bytes: spec.Path.Bytes()})
	}
	p, fits = coll.Pack(r.plan.Comm, r.s, blocks, class, fieldAlign, sending)
	return p, class, all, fits
}

// addPacking adds the stages that take the collective's turn and fill its buffer. They come before
// the ranks meet, so that a rank that gives up after that can still do its part.
func (r *round) addPacking(a *allToAll, native *group.Native, fits bool) {
	r.addSnapshot()
	a.turn = native.TakeTurn(r.s)
	if !fits || a.turn == nil {
		r.s.Add(sched.Sends, after(r.s.Last()))
		return
	}
	m := &sched.Move{Layers: [][]sched.Pair{a.out.Moves}, Class: a.outClass, Packs: true}
	r.moves = append(r.moves, m)
	r.s.Then(m)
}

// addCollective adds the stages from the collective on. It is skipped if the ranks have met with an error.
func (r *round) addCollective(a *allToAll, skip *error) {
	r.collective = a
	r.s.Then(&coll.ByMPI{Turn: a.turn, Skip: skip, Begin: func(comm mpi.Comm) (mpi.Request, error) {
		for _, m := range a.sent {
			r.s.Traffic.Count(m.Bytes, true)
		}
		for _, m := range a.received {
			r.s.Traffic.Count(m.Bytes, false)
		}
		call := comm.Ialltoallv
		if r.method.Type == Neighbor {
			call = comm.IneighborAlltoallv
		}
		return call(a.out.Data, a.out.Counts, a.out.Displs, a.in.Data, a.in.Counts, a.in.Displs)
	}})
	m := &sched.Move{Layers: [][]sched.Pair{a.in.Moves}, Class: a.inClass, Skip: skip}
	r.moves, r.arrivals = append(r.moves, m), append(r.arrivals, r.s.Add(sched.Recvs, []int{r.s.Last()}, m))
	r.addSelf()
	r.addMerge()
}

// addVoted adds the stages of an unbound round of a collective send type.
func (r *round) addVoted() {
	a, all := r.layOut()
	r.addPacking(a, r.method.Native, !all.unfit)
	r.s.Then(sched.Func(func() { all.unfit = all.unfit || a.turn == nil || r.s.GaveUp != nil }))
	var absent error // which the messages will find too
	coll.AddTally(r.plan.Comm, r.s, &absent, &all, vote.plus)
	r.s.Later(func() {
		if absent == nil && all.passed() {
			r.addCollective(a, nil)
			return
		}
		a.turn.Pass()
		r.addAll()
	})
}
