package buffers

import (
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
type Pool mem.Pool

// NewPool returns an empty pool of memory on s's device.
func NewPool(s *device.Stream) (*Pool, error) {
	stream := (*gpu.Stream)(s)
	if err := stream.Hold(); err != nil {
		return nil, fault.In("buffers: NewPool", err)
	}
	defer stream.Release()
	return (*Pool)(mem.NewPool(stream.Context())), nil
}

// Get returns a row-major view with unspecified contents. No shape gives a
// scalar. Its Free gives it back to the pool.
func Get[T any](p *Pool, shape ...int) (View[T], error) {
	return build[T]("buffers: Get", shape, (*mem.Pool)(p).Borrow)
}

// Close frees the pool's idle memory. Views that are out stay usable until their own Free.
func (p *Pool) Close() error { return fault.In("buffers: Close", (*mem.Pool)(p).Close()) }
