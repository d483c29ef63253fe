package buffers

import (
	"errors"

	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/mem"
)

// Pool reuses the memory of short-lived views on one stream, sparing the
// driver's allocator and the wait of a Free.
//
// A freed view may be handed out again while kernels that use it are still
// queued. That is safe for work on the pool's stream, which runs in order; work
// on another stream must be ordered before the pool's stream when Free is called.
type Pool struct {
	pool  *gpu.Pool
	space gpu.Space
	life  gpu.Life
}

// NewPool returns an empty pool of memory on s's device.
func NewPool(s *device.Stream) (*Pool, error) {
	stream := (*gpu.Stream)(s)
	if err := stream.Hold(); err != nil {
		return nil, fault.In("buffers: NewPool", err)
	}
	defer stream.Release()
	p := &Pool{pool: gpu.NewPool(stream.Context())}
	if stream.Context() != nil {
		p.space = gpu.OnDevice
	}
	stream.Context().Retain()
	return p, nil
}

// Get returns a row-major view with unspecified contents. No shape gives a
// scalar. Its Free gives it back to the pool.
func Get[T any](p *Pool, shape ...int) (View[T], error) {
	return build[T]("buffers: Get", shape, func(bytes int) (*mem.Block, error) {
		if p == nil || p.pool == nil {
			return nil, fault.Invalid("the pool did not come from NewPool")
		}
		return mem.Borrow(p.pool, p.space, bytes)
	})
}

// Close frees the pool's idle memory. Views that are out stay usable until their own Free.
func (p *Pool) Close() error {
	if p == nil || p.pool == nil || !p.life.Close() {
		return nil
	}
	return fault.In("buffers: Close", errors.Join(p.pool.Close(), p.pool.Context().Release()))
}
