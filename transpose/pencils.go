package transpose

import (
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/grid"
	"github.com/ferrycomm/ferry/layout"
)

// Pencils returns the three layouts of a 3-D FFT on a grid of rows x columns ranks.
// It is local. Element i has axis i whole, and fastest in memory:
//
//	element  Parts             Order
//	0        1, rows, columns  1, 2, 0
//	1        rows, 1, columns  2, 0, 1
//	2        rows, columns, 1  0, 1, 2
//
// Rank r is in row r/columns and column r%columns. Between elements 0 and 1 it talks
// only within its column, and between 1 and 2 only within its row. One row or one
// column gives slabs, for which one of those transposes is a local copy.
func Pencils(shape [3]int, rows, columns int) ([3]layout.Layout, error) {
	all, err := pencils(shape, rows, columns)
	return all, fault.In("transpose: Pencils", err)
}

func pencils(shape [3]int, rows, columns int) (all [3]layout.Layout, err error) {
	if rows < 1 || columns < 1 {
		return all, fault.Invalid("the grid is %d x %d, but needs at least one row and one column", rows, columns)
	}
	for i, parts := range [3][]int{{1, rows, columns}, {rows, 1, columns}, {rows, columns, 1}} {
		own := shape
		all[i] = layout.Layout{Shape: own[:], Parts: parts, Order: []int{(i + 1) % 3, (i + 2) % 3, i}}
	}
	if err := all[0].Validate(); err != nil {
		return [3]layout.Layout{}, grid.Cause(err)
	}
	return all, nil
}
