package patch

import (
	"github.com/ferrycomm/ferry/internal/boxes"
)

// owners cuts the points that an array's blocks hold into disjoint regions, each with the first cells that hold its points.
type owners struct {
	regions boxes.List
	holders []holder // by region
	tree    boxes.Tree
}

// holder is a block's rank, and its place for coordinates within the array.
type holder struct {
	rank int
	place
}

func newOwners(a *array) *owners {
	held := &owners{regions: boxes.List{Axes: len(a.Shape)}}
	b, w := make(boxes.Box, len(a.Shape)), a.newWrapper()
	for block, rank := range a.Ranks {
		a.box(b, block, false)
		for axis, period := range a.periods {
			if period > 0 { // further cells repeat the points of these
				b[axis].Hi = min(b[axis].Hi, b[axis].Lo+period)
			}
		}
		w.each(b, func() { held.add(w.part, holder{rank, a.shifted(block, &w.shift)}) })
	}
	held.tree.Build(held.regions)
	return held.disjoint()
}

func (o *owners) add(region boxes.Box, h holder) {
	o.regions.Append(region)
	o.holders = append(o.holders, h)
}

// disjoint cuts all earlier regions out of each.
func (o *owners) disjoint() *owners {
	var (
		found []int
		holes []boxes.Box
	)
	first, overlaps := &owners{regions: boxes.List{Axes: o.regions.Axes}}, false
	for i, h := range o.holders {
		found, holes = o.tree.Search(found[:0], o.regions.At(i)), holes[:0]
		for _, other := range found {
			if other < i {
				holes, overlaps = append(holes, o.regions.At(other)), true
			}
		}
		o.regions.At(i).Subtract(holes, func(rest boxes.Box) { first.add(rest, h) })
	}
	if !overlaps {
		return o
	}
	first.tree.Build(first.regions)
	return first
}
