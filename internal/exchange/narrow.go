package exchange

import (
	"github.com/ferrycomm/ferry/internal/elem"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/mem"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/sched"
	"github.com/ferrycomm/ferry/op"
)

// A narrow field is rounded to float32s as its snapshot is taken. Those arrive in an array of their own,
// link after link, and the merge starts by widening them. So the ways see only bytes, as for any field.

func (f *field) checkNarrow() error {
	switch kind := f.Src.Elem.Kind; {
	case !f.Narrow:
	case kind != elem.Float64 && kind != elem.Complex128:
		return fault.Invalid("Narrow is for float64 and complex128, not %s", f.Src.Elem.Name)
	case f.plan.Graph.Shared != nil:
		return fault.Invalid("Narrow would round the copies of a shared ID but not its owner")
	}
	return nil
}

// travelling returns a scratch array for items as they are in a message.
func (r *round) travelling(f *field, items int, near gpu.Space) (mem.View, error) {
	if !f.Narrow {
		return r.scratch(f, items, near)
	}
	return r.dense(elem.Of[float32](), items, f.values*f.Src.Elem.Size/8, near)
}

// widening returns the move of a narrow field's arrivals to where those of any other field are received.
func (f *field) widening() sched.Pair {
	dst := f.plan.Dst()
	pair := sched.Pair{Src: move.Path(nil).Append(move.Narrowed(&f.arrived), op.Replace, elem.Opaque)}
	for link := range dst.Links {
		f.placeArrivals(link, func(p *move.Pattern, v *mem.View, lead int, o op.Op) {
			pair.Dst = pair.Dst.Append(p.Over(v, lead), o, v.Elem.Kind)
		})
	}
	return pair
}
