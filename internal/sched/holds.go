package sched

import (
	"sync/atomic"

	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/mem"
)

// Holds keeps what an operation uses until its last reference is released. The zero value has one, and holds nothing.
type Holds struct {
	extra atomic.Int32
	held  []gpu.Releaser
	few   [2]gpu.Releaser
}

// Add takes over a hold.
func (h *Holds) Add(r gpu.Releaser) {
	if h.held == nil {
		h.held = h.few[:0]
	}
	h.held = append(h.held, r)
}

// Stream keeps a stream, or reports that it is closed.
func (h *Holds) Stream(s *gpu.Stream) error {
	err := s.Hold()
	if err == nil {
		h.Add(s)
	}
	return err
}

// View keeps a view, or reports why work in a context cannot use it.
func (h *Holds) View(ctx *gpu.Context, v *mem.View, name string) error {
	err := v.Hold(ctx, name)
	if err == nil {
		h.Add(v.Block)
	}
	return err
}

// Scratch returns a block from a pool, with unspecified contents.
func (h *Holds) Scratch(pool *gpu.Pool, space gpu.Space, bytes int) (*mem.Block, error) {
	return h.scratch(pool.Get, pool, space, bytes)
}

// ExactScratch is Scratch with no room to spare.
func (h *Holds) ExactScratch(pool *gpu.Pool, space gpu.Space, bytes int) (*mem.Block, error) {
	return h.scratch(pool.GetExact, pool, space, bytes)
}

func (h *Holds) scratch(get func(gpu.Space, int) (*gpu.Buffer, error), pool *gpu.Pool, space gpu.Space, bytes int) (*mem.Block, error) {
	buffer, err := get(space, bytes)
	if err != nil {
		return nil, err
	}
	h.Add(buffer)
	return &mem.Block{Addr: buffer.Addr, Space: space, Ctx: pool.Context()}, nil
}

// Retain adds a reference and returns h.
func (h *Holds) Retain() *Holds {
	h.extra.Add(1)
	return h
}

// Release drops a reference. It may be called from any goroutine.
func (h *Holds) Release() {
	if h.extra.Add(-1) != -1 {
		return
	}
	for i := len(h.held) - 1; i >= 0; i-- {
		h.held[i].Release()
	}
	clear(h.few[:])
	clear(h.held)
	h.held = h.held[:0]
}

func (h *Holds) renew() { h.extra.Store(0) }
