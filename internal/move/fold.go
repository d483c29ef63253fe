package move

import (
	"github.com/ferrycomm/ferry/internal/keys"
	"github.com/ferrycomm/ferry/op"
)

// Fold combines a dense array of items into slots, several items into one slot
// in the order of the array.
type Fold struct {
	slots, items         *Pattern // every item, sorted by slot
	lastSlots, lastItems *Pattern // only the last item of each slot
}

// NewFold returns the fold of item i into slots[i], for at least one item.
func NewFold(slots []int) *Fold {
	items := keys.Order(slots)
	sorted := keys.Take(slots, items)
	var lastSlots, lastItems []int
	for i, slot := range sorted {
		if i+1 == len(sorted) || sorted[i+1] != slot {
			lastSlots, lastItems = append(lastSlots, slot), append(lastItems, items[i])
		}
	}
	f := &Fold{Listed(sorted), Listed(items), Listed(lastSlots), Listed(lastItems)}
	f.slots.repeats = true
	return f
}

// Patterns returns what to move, as one whole range, to fold with o.
func (f *Fold) Patterns(o op.Op) (slots, items *Pattern) {
	if o == op.Replace {
		return f.lastSlots, f.lastItems
	}
	return f.slots, f.items
}

// Free releases the fold's copies on GPUs, which no queued work may still use.
func (f *Fold) Free() {
	if f != nil {
		for _, p := range [...]*Pattern{f.slots, f.items, f.lastSlots, f.lastItems} {
			p.Free()
		}
	}
}
