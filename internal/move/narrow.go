package move

import (
	"unsafe"

	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/kernels"
	"github.com/ferrycomm/ferry/internal/mem"
)

// Narrowed returns the walk of a dense array of float32s that stand for float64s.
// So it has twice the bytes of its memory. It is only for moves within a rank, of whole values.
func Narrowed(v *mem.View) Walk {
	w := Whole(v)
	w.Bytes, w.narrow = 2*w.Bytes, true
	return w
}

func (p *piece) converts() bool { return p.dst.narrow || p.src.narrow }

// wideValues is how many float64s the host converts at a time.
const wideValues = 512

// convert moves a piece with a narrow side, through a buffer of float64s.
func (h *hostScratch) convert(p piece) {
	floats := func(w *Walk, pos int) []float32 {
		return unsafe.Slice((*float32)(w.Base.Add(w.Offset+pos/2).Host), p.bytes/8)
	}
	h.buffer = Part{Walk: Flat(gpu.AddrOf(h.wide[:]), 0, 8*wideValues)}
	for done := 0; done < p.bytes; done += 8 * wideValues {
		wide := h.wide[:min(wideValues, (p.bytes-done)/8)]
		if p.dst.narrow {
			h.moveInOrder(piece{dst: &h.buffer, src: p.src, srcPos: p.srcPos + done, bytes: 8 * len(wide)})
			narrow := floats(&p.dst.Walk, p.dstPos)[done/8:][:len(wide)]
			for i, x := range wide {
				narrow[i] = float32(x)
			}
			continue
		}
		for i, x := range floats(p.src, p.srcPos)[done/8:][:len(wide)] {
			wide[i] = float64(x)
		}
		h.moveInOrder(piece{dst: p.dst, src: &h.buffer.Walk, dstPos: p.dstPos + done, bytes: 8 * len(wide)})
	}
}

// addConverting adds the segment of a piece with a narrow side. Its units are single values.
func (g *program) addConverting(p piece, pool *gpu.Pool) error {
	if p.dst.narrow {
		return g.addSegment(p, kernels.Narrowing, 8, pool)
	}
	return g.addSegment(p, kernels.Widening, p.dst.Kind.Size(), pool)
}
