package move

import "github.com/ferrycomm/ferry/internal/elem"

// addUnits adds and passes so many units of src to those of dst, in order.
func addUnits(k elem.Kind, dst, src *cursor, unit, units int) {
	for units > 0 {
		to, toCount := dst.side(unit)
		from, fromCount := src.side(unit)
		n := min(units, toCount, fromCount)
		elem.Add(k, to, from, n, unit)
		dst.pos, src.pos, units = dst.pos+n*unit, src.pos+n*unit, units-n
	}
}

// side returns the longest stretch of units from here that are listed or evenly spaced.
func (c *cursor) side(unit int) (s elem.Side, count int) {
	if c.plainList(unit) {
		list := c.list.values[c.pos/unit:]
		return elem.Side{Cursor: elem.Cursor{At: c.Addr().Host, Step: c.dims[0].Stride}, List: list}, len(list)
	}
	offset, count, step := c.strip(unit)
	return elem.Side{Cursor: elem.Cursor{At: c.Base.Add(offset).Host, Step: step}}, count
}
