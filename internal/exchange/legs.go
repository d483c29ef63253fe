package exchange

import (
	"github.com/ferrycomm/ferry/internal/sched"
)

// A leg is a further exchange within a round, which starts when all before it has been issued.
// It is compiled like a round of its own, into the same schedule, and its hops follow those before it.

// maxLegs is the most that follow a round's first exchange.
const maxLegs = 2

// initLegs adds the legs that the fields need, and returns the round's failure.
// Their messages depend only on the fields' plans, so a rank that has failed has them too.
func (r *round) initLegs(given []Field, plans []Plan, failure error) error {
	var along [maxLegs][]Plan
	for i, p := range plans {
		if p.Graph.Shared != nil {
			along[0], along[1] = append(along[0], p.Travelled().Reverse()), append(along[1], p.Travelled())
		} else if i < len(given) && given[i].Fetched != nil {
			along[0] = append(along[0], p.Reverse())
		}
	}
	for last, i := r, 0; i < maxLegs && along[i] != nil; i++ {
		last = &round{
			plan: r.plan, method: r.method, s: r.s, format: r.format, hops: r.route(along[i]), firstHop: last.firstHop + uint32(len(last.hops)),
			recvErr: r.recvErr, relayErr: r.relayErr, sendErr: r.sendErr, internal: r.internal, forStream: r.forStream, ownBytes: -1,
		}
		r.legs = append(r.legs, last)
	}
	for i := 0; failure == nil && i < len(r.fields); i++ {
		if f := &r.fields[i]; f.plan.Graph.Shared != nil {
			r.initShared(f)
		} else if f.Fetched != nil {
			failure = r.initFetch(f)
		}
	}
	for i := 0; failure == nil && i < len(r.legs); i++ {
		failure = r.legs[i].allocate()
	}
	return failure
}

// gated reports whether the two sides of the round are one: with legs, each both reads and writes, and NCCL takes both together.
func (r *round) gated() bool { return r.legs != nil || r.nccl != nil }

// addGate has such a round start only when both sides are posted.
func (r *round) addGate() {
	if r.gated() {
		r.start = r.s.Add(sched.Both, after(r.start))
	}
}

// addLegs adds the stages of the legs. If a receive before a leg has failed, its sends pass that on in place of their data.
func (r *round) addLegs() {
	first := r.start
	for _, leg := range r.legs {
		var before []int
		for stage := first; stage <= r.s.Last(); stage++ {
			before = append(before, stage)
		}
		first = r.s.Add(sched.Both, before, sched.Func(func() { leg.inherited = *r.recvErr }))
		leg.start, leg.fault = first, r.fault
		leg.addAll()
		r.sends, r.recvs, r.moves = append(r.sends, leg.sends...), append(r.recvs, leg.recvs...), append(r.moves, leg.moves...)
		r.byNCCL, r.fault = append(r.byNCCL, leg.byNCCL...), leg.fault
		if leg.ownBytes >= 0 {
			r.ownBytes = max(r.ownBytes, 0) + leg.ownBytes
		}
	}
}

// byMPI reports whether the round is meant for one of MPI's collectives. One that is mixed or has legs goes by messages.
func (r *round) byMPI() bool { return r.method.Native != nil && r.legs == nil && !r.mixed }
