package exchange

import (
	"slices"

	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/sched"
)

// A field may follow another plan than its round's. The round is then mixed: it has one message for
// each rank that any of the plans has edges with, which goes straight there whatever the send type.

// edges returns the plan without its Comm, which is all that a field needs of it.
func (p Plan) edges() Plan { return Plan{Graph: p.Graph, Reversed: p.Reversed} }

// followedBy returns the edges that a field follows in a round of p. In place of a plan that cannot serve, they are p's.
func (p Plan) followedBy(f *Field) Plan {
	if f.On == nil || p.checkFollowed(f.On) != nil {
		return p.edges()
	}
	return f.On.edges()
}

// mixes reports whether some field is not for p's own edges.
func (p Plan) mixes(fields []Field) bool {
	return slices.ContainsFunc(fields, func(f Field) bool { return f.On != nil && f.On.edges() != p.edges() })
}

func (p Plan) checkFollowed(on *Plan) error {
	switch {
	case on.Graph == nil:
		return fault.Invalid("the plan given to On is nil")
	case !p.Comm.Congruent(on.Comm) || p.Comm.Rank() != on.Comm.Rank():
		return fault.Invalid("the plan given to On is on other ranks")
	}
	return nil
}

// holdFollowed keeps the plan that a field is on, if any, for a schedule.
func (p Plan) holdFollowed(s *sched.Schedule, f *Field) error {
	if f.On == nil {
		return nil
	}
	if err := p.checkFollowed(f.On); err != nil {
		return err
	}
	if !f.On.Graph.Hold() {
		return fault.Closed("plan given to On")
	}
	s.Own.Add(f.On.Graph)
	return nil
}

// route returns the hops of an exchange along some plans, which are all alike unless the round is mixed.
func (r *round) route(plans []Plan) []hop {
	me := r.plan.Comm.Rank()
	if !r.mixed {
		return r.method.route(plans[0], me)
	}
	var h hop
	for _, p := range plans {
		h.sends, h.recvs = append(h.sends, bundles(p.Src(), me, true)...), append(h.recvs, bundles(p.Dst(), me, false)...)
	}
	onePerRank := func(all []bundle) []bundle {
		slices.SortFunc(all, func(a, b bundle) int { return a.rank - b.rank })
		return slices.CompactFunc(all, func(a, b bundle) bool { return a.rank == b.rank })
	}
	return []hop{{onePerRank(h.sends), onePerRank(h.recvs)}}
}
