package move

import (
	"cmp"
	"slices"

	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/kernels"
	"github.com/ferrycomm/ferry/op"
)

// Table is the moves of one launch of a task's kernel, which must reach all their memory.
type Table struct {
	// Pool takes the lists.
	Pool *gpu.Pool
	// Err is the first failure.
	Err error

	program
}

// Mailbox is where a message travels as words. It has twice the message's bytes for even rounds and, Half bytes on, for odd ones.
type Mailbox struct {
	Addr uintptr
	Half int
}

// MailboxHalf returns the Half of a message's mailbox.
func MailboxHalf(bytes int) int { return (2*bytes + 127) &^ 127 }

// Wordwise reports whether a kernel can move the path in units of at least 4 bytes, as words need.
func (p Path) Wordwise() bool {
	return !slices.ContainsFunc(p, func(part Part) bool {
		return (part.alignment(0)|part.At|part.Bytes)%4 != 0 || part.Op != op.Replace && part.Kind.Size() < 4
	})
}

func pieces(dst, src Path) []piece {
	b := Batch{Ordered: true}
	b.Add(dst, src, 0, dst.Bytes())
	return b.queued
}

// Add moves the bytes that both paths hold.
func (t *Table) Add(dst, src Path) {
	first := len(t.segments)
	add := func(p piece) { t.Err = cmp.Or(t.Err, t.add(p, t.Pool)) }
	for _, p := range pieces(dst, src) {
		if p.replaces() {
			p.split(func(box block) bool { return t.addTiles(p, &box) }, add)
		} else {
			add(p)
		}
	}
	t.sweep(first)
}

// Put sends a wordwise path to a mailbox. No Get may come before it.
func (t *Table) Put(to Mailbox, src Path) {
	t.addWords(kernels.Put, to, pieces(FlatPath(gpu.Addr{Dev: to.Addr}, 0, src.Bytes()), src))
}

// Get waits for the words of a wordwise path.
func (t *Table) Get(dst Path, from Mailbox) {
	t.addWords(kernels.Get, from, pieces(dst, FlatPath(gpu.Addr{Dev: from.Addr}, 0, dst.Bytes())))
}

// addWords takes pieces that treat the mailbox as a plain buffer, and spreads that side out.
func (t *Table) addWords(mode kernels.Mode, box Mailbox, flat []piece) {
	first, end := len(t.segments), t.blocks()
	for _, p := range flat {
		t.Err = cmp.Or(t.Err, t.add(p, t.Pool))
	}
	for i := first; i < len(t.segments); i++ {
		s := &t.segments[i]
		end += (s.Units + kernels.Threads - 1) / kernels.Threads
		s.Mode, s.EndBlock = mode, end
		w := &s.Src
		if mode == kernels.Put {
			w = &s.Dst
		}
		w.Base, w.Stride, w.List = 2*w.Base-uint64(box.Addr), 2*w.Stride, uint64(box.Half)
	}
}

// Has reports whether some segment has a mode.
func (t *Table) Has(mode kernels.Mode) bool {
	return slices.ContainsFunc(t.segments, func(s kernels.Segment) bool { return s.Mode == mode })
}

// Tiles returns the number of tiles, each of which is the work of one thread block at a time.
func (t *Table) Tiles() int { return int(t.blocks()) }

// Encode returns the segments and their dims, padded to 16 bytes, and the number of segments.
func (t *Table) Encode() (words []byte, segments int) {
	words = t.encode(nil, 0, len(t.segments))
	return append(words, make([]byte, -len(words)&15)...), len(t.segments)
}
