package exchange

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ferrycomm/ferry/internal/elem"
	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/mem"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/sched"
	"github.com/ferrycomm/ferry/op"
)

// Field is a pair of views, and how the one combines into the other.
type Field struct {
	Dst, Src mem.View
	Op       op.Op
	// Fetched, if not nil, gets for each item of Src what its slot held before it.
	Fetched *mem.View
	// On, if not nil, is the plan that the field follows in place of the call's.
	On *Plan
	// Narrow has the values travel as float32s.
	Narrow bool
}

// field is a Field that has been checked against a plan.
type field struct {
	Field
	plan   Plan // its edges
	values int  // in an item
	// idle says that the field has nothing to move in this exchange of the round.
	idle bool
	// landing holds the items that have to be merged, and transit those that are passing through.
	landing, transit mem.View
	merge            *merge
	// overwritten says that the round may write slots that it reads of Src. Then snapshot holds the items to send.
	overwritten bool
	snapshot    mem.View
	// arrived holds the items of a narrow field until they are widened.
	arrived mem.View
	// snapshotAt and arrivedAt are where each link starts in those arrays, if the field has them.
	snapshotAt, arrivedAt []int
	// chained takes the place of landing in a field that fetches, and chain lays it out.
	chained mem.View
	chain   *chain
	// within is for a leg that gathers copies.
	within *move.Share
}

// Values returns the shape of an item of a view at an end, or says why the view does not fit.
func (e *End) Values(v *mem.View, name string) ([]int, error) {
	shape := v.Shape()
	if len(shape) >= len(e.Shape) && slices.Equal(shape[:len(e.Shape)], e.Shape) {
		return shape[len(e.Shape):], nil
	}
	if e.Items() == 0 && len(shape) == 1 && shape[0] == 0 { // the zero view
		return nil, nil
	}
	return nil, fault.Invalid("%s has the shape %v, but the plan needs one that starts with %v", name, slices.Clone(shape), e.Shape)
}

// hold keeps the plan and its stream for a schedule.
func (p Plan) hold(s *sched.Schedule) error {
	if !p.Graph.Hold() {
		return fault.Closed("plan")
	}
	s.Own.Add(p.Graph)
	return s.Own.Stream(s.Stream)
}

// check holds the fields' views, or reports why the plan cannot move them.
func (p Plan) check(s *sched.Schedule, given []Field) ([]field, error) {
	if err := p.hold(s); err != nil {
		return nil, err
	}
	if len(given) == 0 {
		return nil, fault.Invalid("there are no fields")
	}
	fields := make([]field, len(given))
	for i := range given {
		f := &fields[i]
		f.Field, f.plan = given[i], p.followedBy(&given[i])
		err := p.holdFollowed(s, &given[i])
		if err == nil {
			err = f.check(s)
		}
		if err != nil {
			if len(given) > 1 {
				err = fmt.Errorf("field %d: %w", i, err)
			}
			return nil, err
		}
		f.idle = f.plan.Graph.Shared != nil && f.Dst.Identical(&f.Src)
	}
	if err := p.checkFetchedApart(fields); err != nil {
		return nil, err
	}
	return fields, p.checkOverlaps(fields)
}

func (f *field) check(s *sched.Schedule) error {
	p := f.plan
	if f.Src.Elem == nil {
		return fault.Invalid("the Field was not made by Pair")
	}
	if err := cmp.Or(f.Src.Elem.Err, f.Src.Elem.Check(f.Op)); err != nil {
		return err
	}
	if err := f.checkNarrow(); err != nil {
		return err
	}
	written, err := p.Dst().hold(s, &f.Dst, "dst")
	if err != nil {
		return err
	}
	read, err := p.Src().hold(s, &f.Src, "src")
	switch reads, writes := len(p.Src().Links) > 0, len(p.Dst().Links) > 0; {
	case err != nil:
		return err
	case reads && writes && read != written:
		return fault.Invalid("an item of dst has %d values, but one of src has %d", written, read)
	case reads:
		f.values = read
	case writes:
		f.values = written
	default: // it may still relay
		f.values = max(read, written)
	}
	if f.Fetched != nil {
		return f.checkFetched(s)
	}
	return nil
}

// hold keeps a view at the end for a schedule, and returns the number of values in an item.
func (e *End) hold(s *sched.Schedule, v *mem.View, name string) (int, error) {
	if err := s.Views.View(s.Engine.Ctx, v, name); err != nil {
		return 0, err
	}
	item, err := e.Values(v, name)
	if err == nil && v.Block.Space != gpu.OnDevice {
		err = e.download()
	}
	return mem.Product(item), err
}

// download brings to the host the lists that are only on the GPU.
func (e *End) download() error {
	for i := range e.Links {
		for _, p := range e.Links[i].Pieces {
			if err := p.Download(); err != nil {
				return err
			}
		}
	}
	return nil
}

// formatOf returns what ranks must agree on. Of a field that is shared, that includes the op.
func (p Plan) formatOf(fields []field) endpoint.Format {
	sharedOp := func(f *field) op.Op {
		if f.plan.Graph.Shared != nil {
			return f.Op
		}
		return op.Replace
	}
	if f := &fields[0]; len(fields) == 1 && f.isPlain(p) {
		return endpoint.Format{Type: f.Src.Elem.Code, Values: uint32(f.values), Fields: 1, Op: sharedOp(f)}
	}
	hash := uint64(0)
	for i := range fields {
		f := &fields[i]
		hash = f.mixChoices(hash, p)
		for _, term := range [...]uint64{uint64(f.Src.Elem.Code), uint64(f.values), uint64(sharedOp(f))} {
			hash = group.Mix(hash, term)
		}
	}
	return endpoint.Format{Type: elem.Code(hash), Fields: uint16(len(fields))}
}

func bit(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}
