package route

import (
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/sched"
	"github.com/ferrycomm/ferry/internal/transport"
)

// depth is the number of chunks that a message has in flight, and so of the slots in a window.
const depth = 4

// chunk is a range of a message on its way through a buffer.
type chunk struct {
	part [1]move.Part // where it is
	mark sched.Mark   // after its packing or unpacking
	slot int          // of a window
	op   transport.Op // of a bulk transfer
}

func (c *chunk) lo() int        { return c.part[0].At }
func (c *chunk) hi() int        { return c.part[0].End() }
func (c *chunk) addr() gpu.Addr { return c.part[0].Addr() }

// pipeline is the chunks of a message that are in flight. They are numbered from 0 in each round.
type pipeline [depth]chunk

func (p *pipeline) at(i int) *chunk { return &p[i%depth] }

// place puts chunk i of an end's message at an offset from base.
func (p *pipeline) place(t *end, i int, base gpu.Addr, offset int) *chunk {
	c := p.at(i)
	*c = chunk{part: [1]move.Part{{Walk: move.Flat(base, offset, min(t.chunk, t.total-i*t.chunk)), At: i * t.chunk}}}
	t.router.Moved()
	return c
}

// chunks returns their number in this round. It shrinks if the message is cut short.
func (t *end) chunks() int { return (t.total + t.chunk - 1) / t.chunk }

// progress returns the state of a receiver, given how many chunks it has begun to unpack, and finished.
func (t *Recv) progress(unpacked, finished int) sched.State {
	switch n := t.chunks(); {
	case unpacked < n:
		return sched.Running
	case finished < unpacked:
		return sched.Issued
	}
	return sched.Ended
}

// Staging is the buffers through which bulk messages are packed, by space. The zero value has none.
type Staging struct {
	buffers [gpu.CHeap + 1]*gpu.Buffer
	bytes   [gpu.CHeap + 1]int
}

// reserve makes sure of so many bytes. No message is under way.
func (s *Staging) reserve(pool *gpu.Pool, space gpu.Space, bytes int) error {
	if bytes <= s.bytes[space] {
		return nil
	}
	buffer, err := pool.Get(space, bytes)
	if err == nil {
		s.buffers[space].Release()
		s.buffers[space], s.bytes[space] = buffer, bytes
	}
	return err
}

// Release gives the buffers back.
func (s *Staging) Release() {
	for _, b := range s.buffers {
		b.Release()
	}
	*s = Staging{}
}
