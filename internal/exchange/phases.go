package exchange

import (
	"context"
	"slices"

	"github.com/ferrycomm/ferry/internal/coll"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/sched"
)

// outline is the number of phases in each section of a round: the snapshot, the hops and the merge of each exchange.
type outline [3 * (1 + maxLegs)]int

func (a outline) longer(b outline) outline {
	for i := range a {
		a[i] = max(a[i], b[i])
	}
	return a
}

// phases returns the steps of the schedule as a task runs them. It is a step of a scope, and fails on all ranks if one has a fault.
//
// A message has to be in the same phase at both its ends, so a section has as many as on the rank that needs most.
func (r *round) phases(ctx context.Context, c *group.Comm) ([]sched.Phase, error) {
	if err := r.requireSameChoices(ctx, c); err != nil {
		return nil, err
	}
	var sections [][]sched.Phase
	for _, x := range slices.Concat([]*round{r}, r.legs) {
		sections = append(sections, layerPhases(x.snapshot), x.hopPhases(), layerPhases(x.merging))
	}
	var lengths outline
	for i, section := range sections {
		lengths[i] = len(trimmed(section))
	}
	if err := coll.Tally(ctx, c, nil, &lengths, outline.longer); err != nil {
		return nil, err
	}
	var phases []sched.Phase
	for i, section := range sections {
		padded := make([]sched.Phase, lengths[i])
		copy(padded, section)
		phases = append(phases, padded...)
	}
	phases = trimmed(phases)
	if len(phases) == 0 {
		phases = make([]sched.Phase, 1)
	}
	return phases, nil
}

// trimmed drops the empty phases at the end.
func trimmed(phases []sched.Phase) []sched.Phase {
	for i, p := range slices.Backward(phases) {
		if len(p.Sends)+len(p.Recvs)+len(p.Moves) > 0 {
			return phases[:i+1]
		}
	}
	return nil
}

// hopPhases returns a phase for each hop, but none for those of the legs that follow. The rank's own edges are in the first.
func (r *round) hopPhases() []sched.Phase {
	phases := make([]sched.Phase, len(r.hops))
	for _, t := range r.sends {
		if hop := int(t.Hop - r.firstHop); hop < len(phases) {
			phases[hop].Sends = append(phases[hop].Sends, sched.Message{Rank: t.Rank, Path: t.Path})
		}
	}
	for _, t := range r.recvs {
		if hop := int(t.Hop - r.firstHop); hop < len(phases) {
			phases[hop].Recvs = append(phases[hop].Recvs, sched.Message{Rank: t.Rank, Path: t.Path})
		}
	}
	phases[0].Moves = r.own
	return phases
}

// layerPhases returns a phase for each layer of a move, which may be nil.
func layerPhases(m *sched.Move) (phases []sched.Phase) {
	for i := 0; m != nil && i < len(m.Layers); i++ {
		phases = append(phases, sched.Phase{Moves: m.Layers[i]})
	}
	return phases
}
