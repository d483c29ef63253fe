package move

import (
	"cmp"
	"sort"
	"sync"

	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/sys/cache"
	"github.com/ferrycomm/ferry/op"
)

// Batch moves ranges of messages. What the host can reach on both sides moves at
// once; the rest waits for Launch, and there no two ranges may write one byte.
//
// A Batch is used with one stream, and allocates nothing once it has seen its
// work. The zero value is ready.
type Batch struct {
	// Ordered sends even pinned-to-pinned moves through the stream.
	Ordered bool

	queued   []piece
	programs *[3]program // for each kernel, from the first launch on
}

// piece is a range within one part on each side.
type piece struct {
	dst            *Part
	src            *Walk
	dstPos, srcPos int
	bytes          int
	// streams says that the host replaces too much of the destination for its caches to keep.
	streams bool
}

var scratches = sync.Pool{New: func() any { return new(hostScratch) }}

// Add moves the bytes from lo up to hi that both paths hold. The paths must not
// change before Launch. If one side is on the device, kernels must reach the other.
func (b *Batch) Add(dst, src Path, lo, hi int) {
	long := len(dst) > 0 && dst.Bytes()-dst[0].At >= cache.Share
	dst, src = dst.from(lo), src.from(lo)
	var host *hostScratch
	for len(dst) > 0 && len(src) > 0 && lo < hi {
		d, s := &dst[0], &src[0]
		start, end := max(lo, d.At, s.At), min(hi, d.End(), s.End())
		p := piece{d, &s.Walk, start - d.At, start - s.At, end - start, long && d.Op == op.Replace}
		switch {
		case start >= end:
		case d.OnDevice() || s.OnDevice() || b.Ordered && d.Base.Dev != 0 && s.Base.Dev != 0:
			b.queued = append(b.queued, p)
		case d.Contiguous() && s.Contiguous() && p.replaces() && (!p.streams || d.bounds().meets(s.bounds())):
			copy(d.Base.Add(d.Offset+p.dstPos).Bytes(p.bytes), s.Base.Add(s.Offset+p.srcPos).Bytes(p.bytes))
		case p.copyAtOnce():
		default:
			if host == nil {
				host = scratches.Get().(*hostScratch)
			}
			if long && p.sweeps() {
				host.swept = append(host.swept, p)
			} else {
				host.move(p)
			}
		}
		lo = max(lo, end)
		if d.End() == end {
			dst = dst[1:]
		}
		if s.End() == end {
			src = src[1:]
		}
	}
	if host != nil {
		host.sweep()
		scratches.Put(host)
	}
	if long {
		cache.Fence()
	}
}

// from drops the parts that end at or before a byte.
func (p Path) from(at int) Path {
	if at == 0 {
		return p
	}
	return p[sort.Search(len(p), func(i int) bool { return p[i].End() > at }):]
}

// Len returns the number of pieces that wait for Launch.
func (b *Batch) Len() int { return len(b.queued) }

// Pending reports whether anything waits for Launch.
func (b *Batch) Pending() bool { return len(b.queued) > 0 }

// Launch queues the waiting moves on s: one kernel for all that copy, one for all
// that combine, and one for all that transpose. Lists and long programs take their
// memory from pool.
func (b *Batch) Launch(s *gpu.Stream, pool *gpu.Pool) error {
	if !b.Pending() {
		return nil
	}
	if b.programs == nil {
		b.programs = new([3]program)
	}
	copies, combines, transposes := &b.programs[0], &b.programs[1], &b.programs[2]
	for i := range b.programs {
		b.programs[i].reset()
	}
	defer func() {
		clear(b.queued)
		b.queued = b.queued[:0]
	}()
	for _, p := range b.queued {
		var err error
		switch {
		case p.suitsCopyEngine():
			err = p.copyOn(s)
		case p.replaces():
			p.split(func(box block) bool { return transposes.addTiles(p, &box) }, func(rest piece) {
				err = cmp.Or(err, copies.add(rest, pool))
			})
		default:
			err = combines.add(p, pool)
		}
		if err != nil {
			return err
		}
	}
	copies.sweep(0)
	for i, kernel := range [...]uintptr{s.Context().Copy, s.Context().Combine, s.Context().Transpose} {
		if err := b.programs[i].launch(s, kernel, pool); err != nil {
			return err
		}
	}
	return nil
}

// Release frees the batch's device memory, which no queued work may still use.
func (b *Batch) Release() {
	for i := 0; b.programs != nil && i < len(b.programs); i++ {
		b.programs[i].release()
	}
}

// Prepare copies the path's lists to the GPU now, so that no launch waits for that.
func (p Path) Prepare(pool *gpu.Pool) error {
	for i := range p {
		if w := &p[i].Walk; w.list != nil && w.OnDevice() {
			if _, err := w.list.on(pool); err != nil {
				return err
			}
		}
	}
	return nil
}
