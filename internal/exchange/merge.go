package exchange

import (
	"cmp"
	"slices"

	"github.com/ferrycomm/ferry/internal/boxes"
	"github.com/ferrycomm/ferry/internal/keys"
	"github.com/ferrycomm/ferry/internal/move"
)

// merge is how a destination combines edges that meet in a slot. Their pieces
// land in a dense array first, and go from there into the slots in a fixed order.
// All other pieces go straight into their slots as they come.
type merge struct {
	// at holds where each contested piece lands.
	at    map[*move.Pattern]int
	items int
	// Lists are folded in one launch. Boxes and long runs go in layers, within which
	// none meet, so that their cost never follows their volume.
	fold   *move.Fold
	layers [][]placing
}

// placing is items of the dense array, and their slots.
type placing struct{ slots, items *move.Pattern }

func (m *merge) free() {
	if m == nil {
		return
	}
	m.fold.Free()
	for _, p := range slices.Concat(m.layers...) {
		p.slots.Free()
		p.items.Free()
	}
}

// merging returns the end's merge, or nil if no edges meet. It works that out once.
func (e *End) merging() (*merge, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.merged {
		return e.merge, nil
	}
	var err error
	m := &merge{at: map[*move.Pattern]int{}}
	switch {
	case e.Unique || len(e.Links) == 0:
	case e.Patches != nil:
		m.layerPatches(e)
	case e.Links[0].Precedence != nil:
		m.layer(e)
	case e.hasLongRuns():
		err = m.byRuns(e)
	default:
		err = m.list(e)
	}
	e.merged = err == nil
	if e.merged && m.items > 0 { // memory that has run out may be there next time
		e.merge = m
	}
	return e.merge, err
}

// Contested reports whether two edges meet in a slot.
func (e *End) Contested() (bool, error) {
	m, err := e.merging()
	return m != nil, err
}

// oneList reports whether all edges that meet are in one link, whose slots are a list.
func (m *merge) oneList() bool {
	for p := range m.at {
		return len(m.at) == 1 && p.Kind == move.General
	}
	return false
}

func (m *merge) land(p *move.Pattern) {
	m.at[p] = m.items
	m.items += p.Count
}

func (m *merge) list(e *End) (err error) {
	lists := make([][]int, len(e.Links))
	for i := range lists {
		lists[i], err = e.Slots(&e.Links[i])
		if err != nil {
			return err
		}
	}
	var slots []int
	for i, repeats := range keys.Repeats(lists) {
		if repeats {
			m.land(e.Links[i].Pieces[0])
			slots = append(slots, lists[i]...)
		}
	}
	if len(slots) > 0 {
		m.fold = move.NewFold(slots)
	}
	return nil
}

func (m *merge) layer(e *End) {
	type piece struct {
		*move.Pattern
		rank       int
		precedence []int
	}
	var pieces []piece
	for _, l := range e.Links {
		for i, p := range l.Pieces {
			pieces = append(pieces, piece{p, l.Rank, l.Precedence[i]})
		}
	}
	slices.SortStableFunc(pieces, func(a, b piece) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), slices.Compare(a.precedence, b.precedence))
	})
	list := boxes.List{Axes: len(e.Shape)}
	for _, p := range pieces {
		list.Append(boxes.Of(p.Box().Start, p.Box().Extent))
	}
	for i, layer := range new(boxes.Tree).Layers(list) {
		p := pieces[i].Pattern
		m.land(p)
		if layer == len(m.layers) {
			m.layers = append(m.layers, nil)
		}
		m.layers[layer] = append(m.layers[layer], placing{p, move.Range(m.at[p], p.Count)})
	}
}
