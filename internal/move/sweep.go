package move

import (
	"slices"

	"github.com/ferrycomm/ferry/internal/kernels"
)

// The faces, edges and corners of many blocks are a segment each, and each crosses the whole array.
// One after another, they would fetch the cache lines that they share again and again. So a long
// move takes a slice of every segment in turn, and crosses the array once.

const (
	// sliceBlocks is the fewest blocks in a turn: a few MiB, which the GPU's cache holds.
	sliceBlocks = 256
	// maxSlices bounds the length of the program.
	maxSlices = 256
	// turnBytes is what the host moves in a turn. The lines that it touches are several times as much.
	turnBytes = 128 << 10
)

// repeatsBox reports whether a segment moves one box at many places.
func repeatsBox(s kernels.Segment) bool {
	repeats := func(w kernels.Walk) bool { return w.Lookup != kernels.Affine && w.Inner > 1 }
	return repeats(s.Dst) || repeats(s.Src)
}

// indivisible reports whether a segment's blocks are not simply its units in order.
func indivisible(s kernels.Segment) bool { return s.Mode != kernels.Plain || s.Fold != 0 }

// sweep cuts the segments from the first on into slices that take turns, if that pays. Slices share their segment's dims.
func (g *program) sweep(first int) {
	segments, end := g.segments[first:], g.blocksBefore(first)
	if len(segments) < 2 {
		return
	}
	turns := min((g.blocks()-end)/sliceBlocks, uint64(maxSlices/len(segments)))
	if turns < 2 || !slices.ContainsFunc(segments, repeatsBox) || slices.ContainsFunc(segments, indivisible) {
		return
	}
	g.whole = append(g.whole[:0], segments...)
	g.segments = g.segments[:first]
	for turn := range turns {
		for _, s := range g.whole {
			blocks := (s.Units + kernels.BlockUnits - 1) / kernels.BlockUnits
			lo, hi := blocks*turn/turns, blocks*(turn+1)/turns
			if lo == hi {
				continue
			}
			skipped := lo * kernels.BlockUnits
			end += hi - lo
			s.EndBlock, s.Units = end, min(s.Units, hi*kernels.BlockUnits)-skipped
			s.Dst.First += skipped
			s.Src.First += skipped
			g.segments = append(g.segments, s)
		}
	}
}

// sweeps reports whether a piece is all of a destination that repeats a box. Its items then meet those of no other piece.
func (p *piece) sweeps() bool {
	d := p.dst
	return d.list != nil && d.list.ends == nil && d.inner > 0 && p.bytes == d.Bytes && !p.converts() && !p.isShare() && !p.isFold()
}

// sweep moves the pieces that wait for it, a few boxes of each in turn.
func (h *hostScratch) sweep() {
	total := 0
	for _, p := range h.swept {
		total += p.bytes
	}
	turns := (total + turnBytes - 1) / turnBytes
	for turn := range turns {
		for _, p := range h.swept {
			boxes := len(p.dst.list.values)
			lo, hi, box := boxes*turn/turns, boxes*(turn+1)/turns, p.bytes/boxes
			if lo < hi {
				p.dstPos, p.srcPos, p.bytes = lo*box, p.srcPos+lo*box, (hi-lo)*box
				h.moveInOrder(p)
			}
		}
	}
	clear(h.swept)
	h.swept = h.swept[:0]
}
