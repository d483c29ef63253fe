package exchange

import (
	"errors"
	"slices"
	"sync"

	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/mem"
	"github.com/ferrycomm/ferry/internal/move"
)

func (p Plan) checkOverlaps(fields []field) error {
	for i := range fields {
		dst := use{p.Dst(), &fields[i].Dst}
		for j := range fields {
			both, err := p.Graph.overlaps.check(dst, use{p.Src(), &fields[j].Src})
			if both && len(fields) == 1 {
				return fault.Invalid("dst and src overlap: a slot is both read and written")
			} else if both {
				return fault.Invalid("the dst of field %d and the src of field %d overlap: a slot is both read and written", i, j)
			}
			if err == nil && j < i {
				both, err = p.Graph.overlaps.check(dst, use{p.Dst(), &fields[j].Dst})
			}
			if err != nil {
				return err
			} else if both {
				return fault.Invalid("the dsts of fields %d and %d overlap", j, i)
			}
		}
	}
	return nil
}

// use is the slots that an end names in a view.
type use struct {
	end  *End
	view *mem.View
}

func (u use) walks() (walks []move.Walk) {
	for _, p := range u.end.pieces() {
		walks = append(walks, p.Over(u.view, len(u.end.Shape)))
	}
	return walks
}

// sharesBoxes reports whether both uses are a few boxes of one array, as in a
// halo. Comparing those costs the same however large the array is.
func (u use) sharesBoxes(o use) bool {
	const few = 1 << 12
	return u.end.Links[0].Precedence != nil && u.view.Identical(o.view) && slices.Equal(u.end.Shape, o.end.Shape) &&
		len(u.end.pieces()) <= few && len(o.end.pieces()) <= few
}

func (e *End) pieces() (all []*move.Pattern) {
	for i := range e.Links {
		all = append(all, e.Links[i].Pieces...)
	}
	return all
}

// meets reports whether two ends of boxes share a slot.
func (e *End) meets(o *End) bool {
	theirs := o.pieces()
	return slices.ContainsFunc(e.pieces(), func(p *move.Pattern) bool {
		return slices.ContainsFunc(theirs, func(q *move.Pattern) bool { return p.Box().Meets(q.Box()) })
	})
}

// overlapCache remembers the exact checks of views whose address ranges meet.
type overlapCache struct {
	mu   sync.Mutex
	seen map[overlapKey]bool
}

// overlapKey is all that such a check depends on.
type overlapKey struct {
	ends     [2]*End
	views    [2]mem.View // without their memory
	distance uintptr
}

const cachedOverlaps = 256

// check reports whether the two uses share a byte.
func (c *overlapCache) check(a, b use) (bool, error) {
	if len(a.end.Links) == 0 || len(b.end.Links) == 0 || a.view.Apart(b.view) {
		return false, nil
	}
	key := overlapKey{[2]*End{a.end, b.end}, [2]mem.View{*a.view, *b.view}, a.view.Addr().Number() - b.view.Addr().Number()}
	for i := range key.views {
		key.views[i].Block, key.views[i].Offset = nil, 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	overlap, known := c.seen[key]
	if known {
		return overlap, nil
	}
	if a.sharesBoxes(b) {
		overlap = a.end.meets(b.end)
	} else if x, y := a.walks(), b.walks(); move.MayOverlap(x, y) {
		if err := errors.Join(a.end.download(), b.end.download()); err != nil {
			return false, err
		}
		overlap = move.Overlap(x, y)
	}
	if c.seen == nil || len(c.seen) == cachedOverlaps {
		c.seen = map[overlapKey]bool{}
	}
	c.seen[key] = overlap
	return overlap, nil
}
