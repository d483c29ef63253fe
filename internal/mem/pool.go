package mem

import (
	"errors"

	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
)

// Pool is the representation of buffers.Pool. Work on its stream may still use the buffers that it hands out.
type Pool struct {
	pool  *gpu.Pool
	space gpu.Space
	life  gpu.Life
}

var errNoPool = fault.Invalid("the pool did not come from NewPool")

// NewPool returns an empty pool of a context's memory, or with nil of the host's.
func NewPool(ctx *gpu.Context) *Pool {
	p := &Pool{pool: gpu.NewPool(ctx)}
	if ctx != nil {
		p.space = gpu.OnDevice
	}
	ctx.Retain()
	return p
}

// Borrow returns a block with unspecified contents.
func (p *Pool) Borrow(bytes int) (*Block, error) {
	if p == nil || p.pool == nil {
		return nil, errNoPool
	}
	buffer, err := p.pool.Get(p.space, bytes)
	if err != nil {
		return nil, err
	}
	ctx := p.pool.Context()
	ctx.Retain()
	return &Block{Addr: buffer.Addr, Space: p.space, Ctx: ctx, free: func() error {
		buffer.Release()
		return ctx.Release()
	}}, nil
}

// Buffers returns the pool's own, for work on a stream.
func (p *Pool) Buffers(s *gpu.Stream) (*gpu.Pool, error) {
	switch {
	case p.pool == nil:
		return nil, errNoPool
	case p.life.Closed():
		return nil, fault.Closed("pool")
	case !p.pool.Context().Same(s.Context()):
		return nil, fault.Invalid("the pool is not one of the Comm's stream")
	}
	return p.pool, nil
}

// Close frees the idle memory.
func (p *Pool) Close() error {
	if p == nil || p.pool == nil || !p.life.Close() {
		return nil
	}
	return errors.Join(p.pool.Close(), p.pool.Context().Release())
}
