package exchange

import (
	"slices"

	"github.com/ferrycomm/ferry/internal/elem"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/mem"
)

// allocate gives the fields their scratch arrays, and places the flows that pass through this rank.
func (r *round) allocate() (err error) {
	me, passing := r.plan.Comm.Rank(), 0
	for _, h := range r.hops {
		for _, b := range h.recvs {
			for _, f := range b.flows {
				if f.to != me {
					if r.transit == nil {
						r.transit = map[flow]int{}
					}
					r.transit[f] = passing
					passing += f.count
				}
			}
		}
	}
	onHost := !r.forStream && !slices.ContainsFunc(r.fields, func(f field) bool { return !plainHost(&f.Dst) })
	for i := 0; i < len(r.fields) && err == nil; i++ {
		if f := &r.fields[i]; !f.idle {
			err = r.allocateField(f, passing, onHost)
		}
	}
	return err
}

func (r *round) allocateField(f *field, passing int, onHost bool) (err error) {
	if f.Fetched == nil {
		f.merge, err = f.plan.Dst().merging()
	}
	if f.merge != nil && f.merge.oneList() && onHost {
		f.merge = nil // the host's loops take a list in order
	}
	if f.merge != nil {
		f.landing, err = r.scratch(f, f.merge.items, f.Dst.Block.Space)
	}
	if err == nil && passing > 0 {
		f.transit, err = r.travelling(f, passing, max(f.Dst.Block.Space, f.Src.Block.Space))
	}
	var items int
	if err == nil && (f.overwritten || f.Narrow) {
		f.snapshotAt, items = f.plan.Src().endToEnd()
		f.snapshot, err = r.travelling(f, items, f.Src.Block.Space)
	}
	if err == nil && f.Narrow {
		f.arrivedAt, items = f.plan.Dst().endToEnd()
		f.arrived, err = r.travelling(f, items, f.Dst.Block.Space)
	}
	return err
}

// scratch returns a dense array of a field's items.
func (r *round) scratch(f *field, items int, near gpu.Space) (mem.View, error) {
	return r.dense(f.Src.Elem, items, f.values, near)
}

// largeScratch is the size from which a scratch array is not rounded up, as it may be a good part of a solver's memory.
const largeScratch = 4 << 20

// dense returns an array of the schedule's own, on the device or else in ordinary host memory.
func (r *round) dense(e *elem.Type, items, values int, near gpu.Space) (mem.View, error) {
	if r.forStream {
		near = gpu.OnDevice
	} else if near != gpu.OnDevice {
		near = gpu.Host
	}
	v, bytes, err := mem.Shaped(e, []int{items, values})
	switch {
	case err != nil:
	case bytes < largeScratch:
		v.Block, err = r.s.Own.Scratch(r.s.Engine.Pool, near, bytes)
	default:
		v.Block, err = r.s.Own.ExactScratch(r.s.Engine.Pool, near, bytes)
	}
	return v, err
}
