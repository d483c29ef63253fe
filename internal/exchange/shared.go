package exchange

import (
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/sched"
	"github.com/ferrycomm/ferry/op"
)

// A round of a graph with Shared edges first copies src to dst, along the graph's own edges, unless they are
// one view. Two legs then work within dst: copies combine into their owners, and owners replace their copies.
// In neither is a slot both read and written. Items whose copies are all on one rank take no leg, but one pass there.

// Identity returns an end of the plan that takes each of a rank's n items to the same slot there.
func Identity(rank, n int) *End {
	e := &End{Shape: []int{n}, Unique: true}
	if n > 0 {
		e.Links = []Link{NewLink(rank, move.Range(0, n))}
	}
	return e
}

// Travelled returns the plan whose edges join the ranks: p itself, or that of its Shared edges.
func (p Plan) Travelled() Plan {
	if p.Graph.Shared != nil {
		return Plan{Graph: p.Graph.Shared, Comm: p.Comm}
	}
	return p
}

// initShared gives the two legs their fields for one of the round's.
func (r *round) initShared(f *field) {
	gather, scatter, edges := r.legs[0], r.legs[1], f.plan.Travelled()
	// With Replace the owner's value stands. The messages still go, if empty, so that ranks with other ops find out.
	gather.fields = append(gather.fields, field{
		Field: Field{Dst: f.Dst, Src: f.Dst, Op: f.Op}, plan: edges.Reverse(), values: f.values, idle: f.Op == op.Replace, within: edges.Graph.Within,
	})
	scatter.fields = append(scatter.fields, field{Field: Field{Dst: f.Dst, Src: f.Dst}, plan: edges, values: f.values})
	f.Op = op.Replace
}

// addWithin adds the move of the items that only this rank shares, which goes on while the others travel.
func (r *round) addWithin() {
	var (
		pairs []sched.Pair
		class sched.Class
	)
	for i := range r.fields {
		if f := &r.fields[i]; f.within != nil && r.fault == nil {
			dst, src := f.within.Paths(&f.Dst, f.Op)
			pairs, class = append(pairs, sched.Pair{Dst: dst, Src: src}), class|sched.ClassOf(&f.Dst)
			r.ownBytes = max(r.ownBytes, 0) + 2*dst.Bytes()
		}
	}
	if pairs != nil {
		r.addOwn(pairs, class)
	}
}
