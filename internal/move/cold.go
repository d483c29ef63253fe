package move

import (
	"github.com/ferrycomm/ferry/internal/elem"
	"github.com/ferrycomm/ferry/internal/sys/cache"
)

// The processor fetches ahead by itself only within a page, and a loop that misses at
// every run keeps few misses going at once. So where an array is too large for the
// caches, these loops copy a few runs at a time while they fetch the next.

// aheadRuns is how many: about the misses that a core can have going.
const aheadRuns = 32

// cold reports whether the walk is scattered over more memory than the caches hold.
func (w *Walk) cold() bool { return w.hi-w.lo >= cache.Share && !w.Contiguous() }

// copyStrided copies evenly spaced runs of two walks, in the way that suits their arrays.
func copyStrided(dst, src *cursor, to, from elem.Cursor, count, unit int) {
	switch {
	case dst.streams && (unit >= longBytes || (int(uintptr(to.At))|to.Step|unit)%cache.Line == 0):
		cache.Stream(to.At, from.At, to.Step, from.Step, count, unit)
	case unit < longBytes && (dst.cold() || src.cold()):
		for i := 0; i < count; i += aheadRuns {
			n := min(aheadRuns, count-i)
			dst.fetch(to.Skip(i), n, min(aheadRuns, count-i-n), unit)
			src.fetch(from.Skip(i), n, min(aheadRuns, count-i-n), unit)
			elem.CopyStrided(to.Skip(i), from.Skip(i), n, unit)
		}
	default:
		elem.CopyStrided(to, from, count, unit)
	}
}

// fetch starts to read count runs of a cold walk, from the first on.
func (w *Walk) fetch(runs elem.Cursor, first, count, unit int) {
	if !w.cold() || runs.Step <= cache.Line {
		return
	}
	at := uintptr(runs.At) + uintptr(first*runs.Step)
	for line := at &^ (cache.Line - 1); line < at+uintptr(unit); line += cache.Line {
		cache.Fetch(max(line, at), runs.Step, count)
	}
}

// copyListedAhead is elem.CopyListed for cold walks.
func copyListedAhead(dst, src *cursor, to, from elem.Cursor, toList, fromList []int, count, unit int) bool {
	side := func(w *Walk, runs elem.Cursor, list []int, i, end int) (elem.Cursor, []int) {
		if list == nil {
			return runs.Skip(i), nil
		}
		if w.cold() {
			cache.FetchListed(uintptr(runs.At), runs.Step, list[end:min(count, end+aheadRuns)])
		}
		return runs, list[i:end]
	}
	for i := 0; i < count; i += aheadRuns {
		end := min(count, i+aheadRuns)
		d, dstList := side(dst.Walk, to, toList, i, end)
		s, srcList := side(src.Walk, from, fromList, i, end)
		if !elem.CopyListed(d, s, dstList, srcList, unit) {
			return false
		}
	}
	return true
}

// fetchAt starts to read the runs of a cold walk that are at some offsets.
func (w *Walk) fetchAt(offsets []int, unit int) {
	for at := 0; w.cold() && unit < longBytes && at < unit; at += cache.Line {
		cache.FetchListed(uintptr(w.Base.Host)+uintptr(at), 1, offsets)
	}
}
