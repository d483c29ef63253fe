package sparse

import (
	"fmt"
	"io"
	"math"
)

// clashWatch notices, in constant memory, whether entries that are each valid
// could clash: as mirror images in a symmetric file, or by overflowing when
// summed. It sees every entry, so all parts come to the same answer.
type clashWatch struct {
	above, below bool    // a symmetric file has entries on that side of the diagonal
	magnitude    float64 // bounds the sum at every position
	line         int     // where a clash first became possible, or 0
}

// see takes note of e, the entry that d has just read.
func (w *clashWatch) see(d *decoder, e entry) {
	if d.symmetry != general {
		w.above = w.above || e.row < e.col
		w.below = w.below || e.row > e.col
	}
	w.magnitude += math.Abs(e.val)
	if w.line == 0 && ((w.above && w.below) || math.IsInf(w.magnitude, 0)) {
		w.line = d.number
	}
}

// check returns the first clash in the file. Only if one is possible does it
// read the file again, this time remembering every position.
func (w *clashWatch) check(name string, r io.ReadSeeker) error {
	if w.line == 0 {
		return nil
	}
	if _, err := r.Seek(0, io.SeekStart); err != nil {
		cause := "has values so large that repeated ones may overflow"
		if w.above && w.below {
			cause = "is symmetric but has entries in both triangles"
		}
		return fmt.Errorf("%s:%d: the file %s, and can't be read again to check them: %w", name, w.line, cause, err)
	}
	d, err := newDecoder(name, r, values)
	if err != nil {
		return err
	}
	type position struct{ row, col int }
	type total struct {
		sum  float64
		line int
	}
	seen := make(map[position]total)
	return d.each(func(e entry) error {
		if d.symmetry != general && e.row != e.col {
			if mirror, ok := seen[position{e.col, e.row}]; ok {
				return fmt.Errorf("entry (%d, %d) mirrors the one on line %d, which is ambiguous: "+
					"list one triangle, or call the matrix general in the banner", e.row+1, e.col+1, mirror.line)
			}
		}
		at := position{e.row, e.col}
		sum := seen[at].sum + e.val
		if math.IsInf(sum, 0) {
			return fmt.Errorf("the sum of the entries at (%d, %d) is too large for a float64", e.row+1, e.col+1)
		}
		seen[at] = total{sum, d.number}
		return nil
	})
}
