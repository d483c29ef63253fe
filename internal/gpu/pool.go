package gpu

import (
	"errors"
	"math/bits"
	"sync"

	"github.com/ferrycomm/ferry/internal/fault"
)

// Pool reuses buffers, because freeing GPU memory waits for the whole device.
// It frees only when asked to, or when the driver runs out.
type Pool struct {
	ctx *Context

	mu     sync.Mutex
	idle   map[class][]*Buffer
	all    map[*Buffer]struct{} // those that need freeing
	spare  int                  // bytes in idle
	closed bool
}

type class struct {
	space Space
	bytes int
}

// Buffer is one whole allocation from a Pool. Its contents are unspecified.
type Buffer struct {
	Addr
	class class
	pool  *Pool
}

// NewPool returns an empty pool. That of the CPU holds only Host and CHeap memory.
func NewPool(c *Context) *Pool {
	return &Pool{ctx: c, idle: map[class][]*Buffer{}, all: map[*Buffer]struct{}{}}
}

// Context returns the pool's context.
func (p *Pool) Context() *Context { return p.ctx }

// roundUp gives four sizes to each doubling, so that at most a fifth is wasted.
func roundUp(bytes int) int {
	step := 1 << max(9, bits.Len(uint(bytes))-3)
	return max(bytes, (max(bytes, 1)+step-1)&-step)
}

// Get returns a buffer of at least the given size.
func (p *Pool) Get(space Space, bytes int) (*Buffer, error) {
	return p.GetExact(space, roundUp(bytes))
}

// GetExact is Get with no room to spare, for a size that will be asked for again.
func (p *Pool) GetExact(space Space, bytes int) (*Buffer, error) {
	c := class{space, bytes}
	if b, err := p.reuse(c); b != nil || err != nil {
		return b, err
	}
	p.ctx.Reap()
	if b, err := p.reuse(c); b != nil || err != nil {
		return b, err
	}
	addr, err := p.ctx.Allocate(space, c.bytes)
	if outOfMemory(err) && p.Trim(0) == nil {
		addr, err = p.ctx.Allocate(space, c.bytes)
	}
	if err != nil {
		return nil, err
	}
	b := &Buffer{addr, c, p}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.all[b] = struct{}{}
	return b, nil
}

func (p *Pool) reuse(c class) (*Buffer, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, fault.Closed("pool")
	}
	idle := p.idle[c]
	if len(idle) == 0 {
		return nil, nil
	}
	p.idle[c] = idle[:len(idle)-1]
	p.spare -= c.bytes
	return idle[len(idle)-1], nil
}

// Release gives the buffer back, if it is not nil. The next user may write it at once.
func (b *Buffer) Release() {
	if b == nil {
		return
	}
	p := b.pool
	p.mu.Lock()
	_, live := p.all[b]
	if live {
		p.idle[b.class] = append(p.idle[b.class], b)
		p.spare += b.class.bytes
	}
	closed := p.closed
	p.mu.Unlock()
	if live && closed {
		_ = p.Trim(0) // Close has returned, so there is nobody to tell
	}
}

// Trim frees the idle buffers if they hold more than limit bytes.
func (p *Pool) Trim(limit int) error {
	var unused []*Buffer
	p.mu.Lock()
	if p.spare > limit {
		for _, idle := range p.idle {
			unused = append(unused, idle...)
		}
		clear(p.idle)
		p.spare = 0
	}
	for _, b := range unused {
		delete(p.all, b)
	}
	p.mu.Unlock()
	var errs []error
	for _, b := range unused {
		errs = append(errs, p.ctx.Deallocate(b.class.space, b.Addr))
	}
	return errors.Join(errs...)
}

// Close frees the idle buffers now, and the others as they are released.
func (p *Pool) Close() error {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	return p.Trim(0)
}

// Destroy frees every buffer. Releasing one afterwards does nothing.
func (p *Pool) Destroy() error {
	p.mu.Lock()
	all := p.all
	p.closed, p.all, p.spare = true, map[*Buffer]struct{}{}, 0
	clear(p.idle)
	p.mu.Unlock()
	var errs []error
	for b := range all {
		errs = append(errs, p.ctx.Deallocate(b.class.space, b.Addr))
	}
	return errors.Join(errs...)
}
