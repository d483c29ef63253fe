package exchange

import (
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/sched"
	"github.com/ferrycomm/ferry/op"
)

// The items of a field that fetches land in an array that a chain lays out, and combine there in the
// round's merge. A leg then takes what each has fetched back along its edge.

// checkFetched holds the view that a field fetches into, or reports why the plan cannot fill it.
func (f *field) checkFetched(s *sched.Schedule) error {
	p := f.plan
	if p.Graph.Shared != nil {
		return fault.Invalid("a plan from FromShared has no edges to fetch along")
	}
	values, err := p.Src().hold(s, f.Fetched, "fetched")
	if err != nil {
		return err
	}
	if len(p.Src().Links) > 0 && values != f.values {
		return fault.Invalid("an item of fetched has %d values, but one of src has %d", values, f.values)
	}
	several, err := p.Src().Contested()
	if several {
		return fault.Invalid("two edges leave one source item, so what it fetches would be ambiguous")
	}
	return err
}

// checkFetchedApart reports a slot that is fetched into, and that is also written in another way.
// It may be part of any source, which has all been read by then.
func (p Plan) checkFetchedApart(fields []field) error {
	for i := range fields {
		if fields[i].Fetched == nil {
			continue
		}
		fetched := use{fields[i].plan.Src(), fields[i].Fetched}
		for j := range fields {
			both, err := p.Graph.overlaps.check(fetched, fields[j].written(), true)
			if err == nil && !both && j < i && fields[j].Fetched != nil {
				both, err = p.Graph.overlaps.check(fetched, use{fields[j].plan.Src(), fields[j].Fetched}, true)
			}
			if err != nil {
				return err
			}
			if both {
				return fault.Invalid("the fetched view of field %d overlaps another that field %d writes", i, j)
			}
		}
	}
	return nil
}

// initFetch gets a field's chain, and gives the leg back its field.
func (r *round) initFetch(f *field) (err error) {
	f.chain, err = f.plan.Dst().chaining()
	if err != nil {
		return err
	}
	f.chained, err = r.scratch(f, f.chain.items(), f.Dst.Block.Space)
	r.legs[0].fields = append(r.legs[0].fields, field{
		Field: Field{Dst: *f.Fetched, Src: f.chained, Narrow: f.Narrow},
		plan:  Plan{Graph: &Graph{Src: f.chain.fetched, Dst: f.plan.Src()}}, values: f.values,
	})
	r.class |= sched.ClassOf(f.Fetched)
	return err
}

// chainLayers returns the moves that copy the slots into row 0, combine each row with the one
// above, and copy the last entries back. Every op but Replace commutes, so an item can take in the old value.
func (f *field) chainLayers() [][]sched.Pair {
	c, lead := f.chain, len(f.plan.Dst().Shape)
	if c == nil || c.items() == 0 {
		return nil
	}
	entries := func(start, count int, o op.Op) move.Path { return pathOver(move.Range(start, count), &f.chained, 1, o) }
	slots := pathOver(c.slots, &f.Dst, lead, op.Replace)
	layers := [][]sched.Pair{{{Dst: entries(0, c.slots.Count, op.Replace), Src: slots}}}
	for row := 0; f.Op != op.Replace && row < len(c.rows)-2; row++ {
		above, start, end := c.rows[row], c.rows[row+1], c.rows[row+2]
		layers = append(layers, []sched.Pair{{Dst: entries(start, end-start, f.Op), Src: entries(above, end-start, op.Replace)}})
	}
	return append(layers, []sched.Pair{{Dst: slots, Src: pathOver(c.last, &f.chained, 1, op.Replace)}})
}
