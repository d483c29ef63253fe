package move

import (
	"math"

	"github.com/ferrycomm/ferry/internal/elem"
	"github.com/ferrycomm/ferry/internal/sys/cache"
	"github.com/ferrycomm/ferry/op"
)

const (
	// hostBatch is the number of offsets that are worked out at a time.
	hostBatch = 256
	// longBytes is the run from which a division for each run costs next to nothing.
	longBytes = 512
)

// hostScratch is the working memory of moves on the host.
type hostScratch struct {
	runs     elem.Runs
	dst, src [hostBatch]int
	unsorted unsortedFold
	copies   Part // of a Share
	buffer   Part // over wide
	wide     [wideValues]float64
	swept    []piece // wait for sweep
}

// cursor is a position in a walk.
type cursor struct {
	*Walk
	pos, hint int
	// streams says that what is written here goes past the caches.
	streams bool
}

func (p *piece) cursors() (dst, src cursor) {
	return cursor{Walk: &p.dst.Walk, pos: p.dstPos, streams: p.streams}, cursor{Walk: p.src, pos: p.srcPos}
}

// copyAtOnce copies a piece that on each side is contiguous, or else all of some runs that
// are listed or evenly spaced. That is a small message's usual case, and needs no scratch.
func (p *piece) copyAtOnce() bool {
	if !p.replaces() { // first, as the positions of a narrow side are not its offsets
		return false
	}
	dst, src := p.cursors()
	unit := dst.run
	if dst.Contiguous() {
		unit = src.run
	}
	to, whole := dst.wholeRuns(p.bytes, unit)
	from, also := src.wholeRuns(p.bytes, unit)
	switch {
	case !whole || !also || dst.Contiguous() && src.Contiguous():
		return false
	case dst.list != nil || src.list != nil:
		return copyListed(&dst, &src, unit, p.bytes/unit)
	}
	copyStrided(&dst, &src, to, from, p.bytes/unit, unit)
	return true
}

// wholeRuns reports whether the next bytes are contiguous, or are all of a walk with
// one dim and runs of that unit. Unless there is a list, it also says where the units lie.
func (c *cursor) wholeRuns(bytes, unit int) (elem.Cursor, bool) {
	switch {
	case c.Contiguous():
		return elem.Cursor{At: c.Base.Add(c.Offset + c.pos).Host, Step: unit}, true
	case len(c.dims) != 1 || c.run != unit || bytes != c.Bytes:
		return elem.Cursor{}, false
	}
	return elem.Cursor{At: c.Addr().Host, Step: c.dims[0].Stride}, true
}

// move combines a piece on the host. Items that meet in a slot go in order.
func (h *hostScratch) move(p piece) {
	switch {
	case p.converts():
		h.convert(p)
	case p.isShare():
		h.share(p)
	case p.isFold():
		h.moveInOrder(h.unsorted.of(p))
		h.unsorted = unsortedFold{}
	default:
		p.split(func(b block) bool {
			h.moveTiles(p, &b, b.count-1, b.dst, b.src)
			return true
		}, h.moveInOrder)
	}
	h.runs.Dst, h.runs.Src = nil, nil
}

func (h *hostScratch) moveInOrder(p piece) {
	dst, src := p.cursors()
	h.runs.Dst, h.runs.Src = dst.Base.Host, src.Base.Host
	left := p.bytes
	if unit, head := commonUnit(dst, src); unit > 0 && head < left {
		h.runByRun(p.dst, &dst, &src, head)
		left -= head
		switch {
		case p.dst.Op == op.Sum:
			addUnits(p.dst.Kind, &dst, &src, unit, left/unit)
			left %= unit
		case p.replaces() && dst.list == nil && src.list == nil:
			copyStrips(&dst, &src, unit, left/unit)
			left %= unit
		case p.replaces() && copyListed(&dst, &src, unit, left/unit):
			left %= unit
		}
		for h.runs.Bytes = unit; left >= unit; {
			n := min(hostBatch, left/unit)
			h.runs.DstAt, h.runs.SrcAt = dst.fill(h.dst[:n], unit), src.fill(h.src[:n], unit)
			dst.fetchAt(h.runs.DstAt, unit)
			src.fetchAt(h.runs.SrcAt, unit)
			h.runs.Combine(p.dst.Kind, p.dst.Op)
			left -= n * unit
		}
	}
	h.runByRun(p.dst, &dst, &src, left)
}

// commonUnit returns the longest stretch that never crosses a run's end on either
// side, and the bytes before the first whole one. A unit of zero means that the
// runs are long enough to be taken one by one.
func commonUnit(a, b cursor) (unit, head int) {
	if a.Contiguous() {
		a, b = b, a
	}
	if a.Contiguous() || a.ragged() || b.ragged() {
		return 0, 0
	}
	unit, shortest := a.run, a.run
	if !b.Contiguous() {
		unit, shortest = gcd(gcd(a.run, b.run), a.pos-b.pos), min(a.run, b.run)
	}
	if shortest >= longBytes && (unit < shortest || !a.streams && !b.streams) || shortest > 16*unit {
		return 0, 0
	}
	return unit, (unit - a.pos%unit) % unit
}

func (h *hostScratch) runByRun(part *Part, dst, src *cursor, left int) {
	h.runs.DstAt, h.runs.SrcAt = h.dst[:1], h.src[:1]
	for left > 0 {
		var dstRun, srcRun int
		h.dst[0], dstRun = dst.locate(dst.pos, &dst.hint)
		h.src[0], srcRun = src.locate(src.pos, &src.hint)
		n := min(left, dstRun, srcRun)
		h.runs.Bytes = n
		if dst.streams && n >= longBytes {
			cache.Stream(dst.Base.Add(h.dst[0]).Host, src.Base.Add(h.src[0]).Host, 0, 0, 1, n)
		} else {
			h.runs.Combine(part.Kind, part.Op)
		}
		dst.pos, src.pos, left = dst.pos+n, src.pos+n, left-n
	}
}

// strip returns the longest stretch of units from here whose offsets are evenly spaced.
func (c *cursor) strip(unit int) (offset, count, step int) {
	offset, contiguous := c.locate(c.pos, &c.hint)
	if c.run == unit && !c.Contiguous() && (c.inner > 0 || c.list == nil) {
		return offset, c.dims[0].Extent - c.pos/unit%c.dims[0].Extent, c.dims[0].Stride
	}
	return offset, contiguous / unit, unit
}

// sheet returns how many strips of n units are evenly spaced from here, and their distance. The first must fit.
func (c *cursor) sheet(unit, n int) (count, step int) {
	switch {
	case c.Contiguous():
		return math.MaxInt, n * unit
	case c.run != unit || len(c.dims) < 2 || c.list != nil && c.inner < 2 || n != c.dims[0].Extent:
		return 1, 0
	}
	return c.dims[1].Extent - c.pos/(n*unit)%c.dims[1].Extent, c.dims[1].Stride
}

// copyStrips copies and passes so many units, with no offsets written out. It locates once for each sheet, such as a face of a halo.
func copyStrips(dst, src *cursor, unit, units int) {
	for units > 0 {
		toAt, toCount, toStep := dst.strip(unit)
		fromAt, fromCount, fromStep := src.strip(unit)
		n := min(units, toCount, fromCount)
		toStrips, toNext := dst.sheet(unit, n)
		fromStrips, fromNext := src.sheet(unit, n)
		strips := min(units/n, toStrips, fromStrips)
		for i := range strips {
			to, from := dst.Base.Add(toAt+i*toNext).Host, src.Base.Add(fromAt+i*fromNext).Host
			copyStrided(dst, src, elem.Cursor{At: to, Step: toStep}, elem.Cursor{At: from, Step: fromStep}, n, unit)
		}
		n *= strips
		dst.pos, src.pos, units = dst.pos+n*unit, src.pos+n*unit, units-n
	}
}

// plainList reports whether each unit is one number of a list, times a stride.
func (c *cursor) plainList(unit int) bool {
	return c.run == unit && c.list != nil && c.list.ends == nil && len(c.dims) == 1
}

// copyListed is copyStrips where each side is a plain list or contiguous, and reports whether that is so.
func copyListed(dst, src *cursor, unit, units int) bool {
	side := func(c *cursor) (at elem.Cursor, list []int) {
		if c.plainList(unit) {
			return elem.Cursor{At: c.Addr().Host, Step: c.dims[0].Stride}, c.list.values[c.pos/unit:][:units]
		}
		return elem.Cursor{At: c.Base.Add(c.Offset + c.pos).Host, Step: unit}, nil
	}
	if !dst.plainList(unit) && !dst.Contiguous() || !src.plainList(unit) && !src.Contiguous() {
		return false
	}
	to, toList := side(dst)
	from, fromList := side(src)
	if dst.cold() || src.cold() {
		if !copyListedAhead(dst, src, to, from, toList, fromList, units, unit) {
			return false
		}
	} else if !elem.CopyListed(to, from, toList, fromList, unit) {
		return false
	}
	dst.pos, src.pos = dst.pos+units*unit, src.pos+units*unit
	return true
}

// fill writes the offsets of the next units into out, and passes them.
func (c *cursor) fill(out []int, unit int) []int {
	if c.plainList(unit) {
		offset, stride := c.Offset, c.dims[0].Stride
		for i, number := range c.list.values[c.pos/unit:][:len(out)] {
			out[i] = offset + number*stride
		}
		c.pos += len(out) * unit
		return out
	}
	for rest := out; len(rest) > 0; {
		offset, count, step := c.strip(unit)
		count = min(count, len(rest))
		strips, next := c.sheet(unit, count)
		for ; strips > 0 && len(rest) >= count; strips-- {
			for i := range rest[:count] {
				rest[i] = offset + i*step
			}
			rest, offset, c.pos = rest[count:], offset+next, c.pos+count*unit
		}
	}
	return out
}
