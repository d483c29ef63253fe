package group

import (
	"sync/atomic"

	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/mem"
	"github.com/ferrycomm/ferry/internal/route"
)

// Holds keeps what an operation uses until its last reference is released.
type Holds struct {
	comm *Comm
	refs atomic.Int32
	held []gpu.Releaser
	few  [4]gpu.Releaser
}

// NewHolds returns empty holds, with no reference yet.
func (c *Comm) NewHolds() *Holds {
	h := &Holds{comm: c}
	h.held = h.few[:0]
	return h
}

// Stream keeps the Comm's stream, or reports that it is closed.
func (h *Holds) Stream() error {
	err := h.comm.stream.Hold()
	if err == nil {
		h.Add(h.comm.stream)
	}
	return err
}

// Add takes over a hold.
func (h *Holds) Add(r gpu.Releaser) { h.held = append(h.held, r) }

// View keeps a view, or reports why the Comm cannot use it.
func (h *Holds) View(v *mem.View, name string) error {
	err := v.Hold(h.comm.Router().Ctx, name)
	if err == nil {
		h.Add(v.Block)
	}
	return err
}

// Scratch returns a block of the rank's own memory, with unspecified contents.
func (h *Holds) Scratch(space gpu.Space, bytes int) (*mem.Block, error) {
	r := h.comm.Router()
	buffer, err := r.Pool.Get(space, bytes)
	if err != nil {
		return nil, err
	}
	h.Add(buffer)
	return &mem.Block{Addr: buffer.Addr, Space: space, Ctx: r.Ctx}, nil
}

// Retain adds a reference and returns h.
func (h *Holds) Retain() *Holds {
	h.refs.Add(1)
	return h
}

// Release drops a reference. It may be called from any goroutine.
func (h *Holds) Release() {
	if h.refs.Add(-1) <= 0 {
		for i := len(h.held) - 1; i >= 0; i-- {
			h.held[i].Release()
		}
		h.held = nil
	}
}

// ClassOf returns the class of a message in a view.
func ClassOf(v *mem.View) route.Class { return route.ClassOf(v.Block.Space) }
