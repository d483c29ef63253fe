package exchange

import (
	"github.com/ferrycomm/ferry/internal/mem"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/route"
	"github.com/ferrycomm/ferry/internal/sched"
	"github.com/ferrycomm/ferry/op"
)

// fieldAlign is where each field of a message starts, so that kernels use wide accesses.
const fieldAlign = 16

// message returns this rank's end of the message that carries the flows: field
// after field, and in each field flow after flow.
func (r *round) message(rank int, flows []flow, sending bool) route.Spec {
	s := r.plan.Comm.Peer(rank)
	s.Fault, s.Internal = &r.fault, r.internal
	if r.method.Type != Default {
		s.Indirect = indirect[r.method.Type]
	}
	if r.fault != nil {
		return s
	}
	s.Format = r.format
	me, at := r.plan.Comm.Rank(), 0
	add := func(p *move.Pattern, v *mem.View, lead int, o op.Op) {
		w := p.Over(v, lead)
		s.Path, s.Class, at = s.Path.AppendAt(at, w, o, v.Elem.Kind), s.Class|sched.ClassOf(v), at+w.Bytes
	}
	for i := range r.fields {
		f := &r.fields[i]
		if f.idle {
			s.Class |= sched.ClassOf(&f.Dst)
			continue
		}
		at = (at + fieldAlign - 1) &^ (fieldAlign - 1)
		for _, fl := range flows {
			end, peer, own := f.plan.Dst(), fl.from, fl.to == me
			if sending {
				end, peer, own = f.plan.Src(), fl.to, fl.from == me
			}
			if !own {
				add(move.Range(r.transit[fl], fl.count), &f.transit, 1, op.Replace)
				continue
			}
			link := end.Find(peer)
			if link < 0 { // only another field's plan has edges with that rank
				continue
			}
			if s.Path == nil {
				s.Path = make(move.Path, 0, len(end.Links[link].Pieces)*len(r.fields))
			}
			switch {
			case sending:
				f.placeDepartures(link, add)
			case f.Narrow:
				add(move.Range(f.arrivedAt[link], end.Links[link].Count()), &f.arrived, 1, op.Replace)
			default:
				f.placeArrivals(link, add)
			}
		}
	}
	return s
}

// placer takes the next items of a message: a pattern of a view whose first lead axes number its items.
type placer func(p *move.Pattern, v *mem.View, lead int, o op.Op)

// placeDepartures says where the items of a link of the source are sent from.
func (f *field) placeDepartures(link int, add placer) {
	src := f.plan.Src()
	if f.snapshotAt != nil {
		add(move.Range(f.snapshotAt[link], src.Links[link].Count()), &f.snapshot, 1, op.Replace)
		return
	}
	for _, p := range src.Links[link].Pieces {
		add(p, &f.Src, len(src.Shape), op.Replace)
	}
}

// placeArrivals says where the items of a link of the destination go.
func (f *field) placeArrivals(link int, add placer) {
	if f.Fetched != nil {
		add(f.chain.landing.Links[link].Pieces[0], &f.chained, 1, op.Replace)
		return
	}
	dst := f.plan.Dst()
	for _, p := range dst.Links[link].Pieces {
		if first, contested := f.merge.landing(p); contested {
			add(move.Range(first, p.Count), &f.landing, 1, op.Replace)
		} else {
			add(p, &f.Dst, len(dst.Shape), f.Op)
		}
	}
}

var indirect = func() (why [NodeAware + 1]string) {
	for t := range why {
		why[t] = "the send type is " + SendType(t).String()
	}
	return why
}()

func (m *merge) landing(p *move.Pattern) (first int, contested bool) {
	if m != nil {
		first, contested = m.at[p]
	}
	return first, contested
}

func pathOver(p *move.Pattern, v *mem.View, lead int, o op.Op) move.Path {
	return move.Path(nil).Append(p.Over(v, lead), o, v.Elem.Kind)
}

// mergeLayers returns the moves that take a field's arrivals on into their slots.
func (f *field) mergeLayers() (layers [][]sched.Pair) {
	if f.Narrow {
		layers = [][]sched.Pair{{f.widening()}}
	}
	if f.merge == nil {
		return append(layers, f.chainLayers()...)
	}
	pair := func(slots, items *move.Pattern) sched.Pair {
		return sched.Pair{Dst: pathOver(slots, &f.Dst, len(f.plan.Dst().Shape), f.Op), Src: pathOver(items, &f.landing, 1, op.Replace)}
	}
	if f.merge.fold != nil {
		layers = append(layers, []sched.Pair{pair(f.merge.fold.Patterns(f.Op))})
	}
	for _, placings := range f.merge.layers {
		layer := make([]sched.Pair, len(placings))
		for i, p := range placings {
			layer[i] = pair(p.slots, p.items)
		}
		layers = append(layers, layer)
	}
	return layers
}
