package exchange

import (
	"errors"
	"slices"
	"sync"

	"github.com/ferrycomm/ferry/internal/boxes"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/mem"
	"github.com/ferrycomm/ferry/internal/move"
)

// checkOverlaps marks the fields whose source may be overwritten, and reports a slot that two fields write.
func (p Plan) checkOverlaps(fields []field) error {
	for i := range fields {
		dst := fields[i].written()
		for j := 0; j < len(fields) && !fields[i].idle; j++ {
			both, err := p.Graph.overlaps.check(dst, use{fields[j].plan.Src(), &fields[j].Src}, false)
			if err != nil {
				return err
			}
			fields[j].overwritten = fields[j].overwritten || both
		}
		for j := range i {
			both, err := p.Graph.overlaps.check(dst, fields[j].written(), true)
			if err != nil {
				return err
			}
			if both {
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

func (f *field) written() use { return use{f.plan.Dst(), &f.Dst} }

func (u use) walks() (walks []move.Walk) {
	for _, p := range u.end.pieces() {
		walks = append(walks, p.Over(u.view, len(u.end.Shape)))
	}
	return walks
}

// overlaps reports whether two uses share a byte. Unless exact, it also says so of uses that are
// interwoven in different views of the same memory, or are Patches of different blocks, as telling takes a list of their slots.
func (u use) overlaps(o use, exact bool) (bool, error) {
	oneArray := u.view.Identical(o.view) && slices.Equal(u.end.Shape, o.end.Shape)
	if oneArray && u.end.fewBoxes() && o.end.fewBoxes() {
		return u.end.sharesBox(o.end), nil
	}
	if p, q := u.end.Patches, o.end.Patches; oneArray && p != nil {
		switch {
		case p.Apart == o.end:
			return false, nil
		case q != nil && p.SameBlocks(q):
			return u.end.sharesPatch(o.end), nil
		case !exact:
			return true, nil
		}
	}
	mine, theirs := u.walks(), o.walks()
	switch {
	case !move.MayOverlap(mine, theirs):
		return false, nil
	case oneArray:
		return u.end.sharesSlot(o.end)
	case !move.Overlap([]move.Walk{move.Whole(u.view)}, []move.Walk{move.Whole(o.view)}): // as two columns don't
		return false, nil
	case !exact:
		return true, nil
	}
	if err := errors.Join(u.end.download(), o.end.download()); err != nil {
		return false, err
	}
	return move.Overlap(mine, theirs), nil
}

// fewBoxes reports whether an end is a few boxes, as in a halo. Comparing those costs the same however large the array is.
func (e *End) fewBoxes() bool {
	const few = 1 << 12
	return e.Links[0].Precedence != nil && len(e.pieces()) <= few
}

func (e *End) pieces() (all []*move.Pattern) {
	for i := range e.Links {
		all = append(all, e.Links[i].Pieces...)
	}
	return all
}

// sharesBox reports whether two ends of boxes share a slot.
func (e *End) sharesBox(o *End) bool {
	theirs := o.pieces()
	return slices.ContainsFunc(e.pieces(), func(p *move.Pattern) bool {
		return slices.ContainsFunc(theirs, func(q *move.Pattern) bool { return p.Box().Meets(q.Box()) })
	})
}

// sharesPatch reports whether two ends of Patches of the same blocks do.
func (e *End) sharesPatch(o *End) bool {
	var tree boxes.Tree
	tree.Build(e.placedBoxes())
	theirs := o.placedBoxes()
	for i := range theirs.Len() {
		if len(tree.Search(nil, theirs.At(i))) > 0 {
			return true
		}
	}
	return false
}

// sharesSlot reports whether two ends of one shape do. It takes a bit for each slot.
func (e *End) sharesSlot(o *End) (bool, error) {
	taken := make([]uint64, (e.Items()+63)/64)
	for i := range e.Links {
		slots, err := e.Slots(&e.Links[i])
		if err != nil {
			return false, err
		}
		for _, slot := range slots {
			taken[slot/64] |= 1 << (slot % 64)
		}
	}
	for i := range o.Links {
		slots, err := o.Slots(&o.Links[i])
		if err != nil {
			return false, err
		}
		if slices.ContainsFunc(slots, func(slot int) bool { return taken[slot/64]>>(slot%64)&1 != 0 }) {
			return true, nil
		}
	}
	return false, nil
}

// overlapCache remembers the checks of views whose address ranges meet.
type overlapCache struct {
	mu   sync.Mutex
	seen map[overlapKey]bool
}

// overlapKey is all that such a check depends on.
type overlapKey struct {
	ends     [2]*End
	views    [2]mem.View // without their memory
	distance uintptr
	exact    bool
}

const cachedOverlaps = 256

// check is overlaps, remembered.
func (c *overlapCache) check(a, b use, exact bool) (bool, error) {
	if len(a.end.Links) == 0 || len(b.end.Links) == 0 || a.view.Apart(b.view) {
		return false, nil
	}
	key := overlapKey{[2]*End{a.end, b.end}, [2]mem.View{*a.view, *b.view}, a.view.Addr().Number() - b.view.Addr().Number(), exact}
	for i := range key.views {
		key.views[i].Block, key.views[i].Offset = nil, 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	overlap, known := c.seen[key]
	if known {
		return overlap, nil
	}
	overlap, err := a.overlaps(b, exact)
	if err != nil {
		return false, err
	}
	if c.seen == nil || len(c.seen) == cachedOverlaps {
		c.seen = map[overlapKey]bool{}
	}
	c.seen[key] = overlap
	return overlap, nil
}
