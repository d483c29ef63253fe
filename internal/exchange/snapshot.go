package exchange

import (
	"slices"

	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/sched"
	"github.com/ferrycomm/ferry/op"
)

// Where a round may write a slot that it also reads, the field's source items are first
// copied to a snapshot, link after link, and sent from there. Peers cannot tell.

// needsSnapshot reports whether any of the fields does.
func needsSnapshot(fields []field) bool {
	return slices.ContainsFunc(fields, func(f field) bool { return f.overwritten || f.Narrow })
}

// endToEnd returns where each link of an end starts in an array of all their items, and the length of that.
func (e *End) endToEnd() (starts []int, items int) {
	starts = make([]int, len(e.Links))
	for i := range e.Links {
		starts[i] = items
		items = min(items+e.Links[i].Count(), move.MaxSlot)
	}
	return starts, items
}

// addSnapshot adds the stage that fills the snapshots, unless there are none or it has been added. All later stages follow it.
func (r *round) addSnapshot() {
	if r.snapshot != nil || r.fault != nil || !needsSnapshot(r.fields) {
		return
	}
	r.snapshot = &sched.Move{Layers: make([][]sched.Pair, 1), Packs: true}
	for i := range r.fields {
		f := &r.fields[i]
		if f.snapshotAt == nil {
			continue
		}
		src, pair := f.plan.Src(), sched.Pair{Dst: move.PathOf(&f.snapshot)}
		if f.Narrow {
			pair.Dst = move.Path(nil).Append(move.Narrowed(&f.snapshot), op.Replace, f.Src.Elem.Kind)
		}
		for _, p := range src.pieces() {
			pair.Src = pair.Src.Append(p.Over(&f.Src, len(src.Shape)), op.Replace, f.Src.Elem.Kind)
		}
		r.snapshot.Layers[0] = append(r.snapshot.Layers[0], pair)
		r.snapshot.Class |= sched.ClassOf(&f.Src)
	}
	r.moves = append(r.moves, r.snapshot)
	r.start = r.s.Add(sched.Sends, after(r.start), r.snapshot)
}
