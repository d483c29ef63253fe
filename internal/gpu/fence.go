package gpu

import (
	"cmp"
	"context"
	"sync/atomic"
)

// Fence is a point in a stream. It is recorded once and counted, so ranks of one
// process can pass it to each other. A nil Fence has always been reached.
type Fence struct {
	ctx   *Context
	event uintptr
	refs  atomic.Int32
	done  atomic.Bool
}

// drained returns the error of a call that was to order work or to tell of its end,
// once all work has ended. So after such an error whatever that work used may be
// released or reused at once. If the context has died, nothing runs anyway.
func (c *Context) drained(err error) error {
	if err != nil {
		_ = c.Sync() // its error would only be a sequel
	}
	return err
}

// Record returns a fence after the work queued so far on a GPU stream.
func (s *Stream) Record() (*Fence, error) {
	if err := s.Uncaptured(); err != nil {
		return nil, err
	}
	f, err := s.ctx.fence()
	if err != nil {
		return nil, s.ctx.drained(err)
	}
	f.refs.Store(1)
	f.done.Store(false)
	if err := s.ctx.Record(f.event, s.handle); err != nil {
		f.Release()
		return nil, s.ctx.drained(err)
	}
	return f, nil
}

func (c *Context) fence() (*Fence, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if n := len(c.fences) - 1; n >= 0 {
		f := c.fences[n]
		c.fences = c.fences[:n]
		return f, nil
	}
	event, err := c.NewEvent(false)
	if err != nil {
		return nil, err
	}
	c.events = append(c.events, event)
	return &Fence{ctx: c, event: event}, nil
}

// Retain adds a reference and returns f.
func (f *Fence) Retain() *Fence {
	if f != nil {
		f.refs.Add(1)
	}
	return f
}

// Release drops a reference.
func (f *Fence) Release() {
	if f != nil && f.refs.Add(-1) == 0 {
		f.ctx.mu.Lock()
		f.ctx.fences = append(f.ctx.fences, f)
		f.ctx.mu.Unlock()
	}
}

// Done reports whether the stream has reached the fence.
func (f *Fence) Done() (bool, error) {
	if f == nil || f.done.Load() {
		return true, nil
	}
	done, err := f.ctx.EventDone(f.event)
	if done {
		f.done.Store(true)
	}
	return done, f.ctx.drained(err)
}

// Wait waits until the stream has reached the fence.
func (f *Fence) Wait(ctx context.Context) error { return Poll(ctx, f.Done) }

// Follow makes the work that is queued from now on wait for what another stream has so far. If that stream is being
// captured, s joins the capture.
func (s *Stream) Follow(other *Stream) (err error) {
	if other.Uncaptured() == nil {
		f, err := other.Mark()
		defer f.Release()
		return cmp.Or(err, s.Await(f))
	}
	s.ctx.Relaxed(func() {
		var f *Fence
		f, err = s.ctx.fence()
		if err != nil {
			return
		}
		defer f.Retain().Release()
		err = s.ctx.Record(f.event, other.handle)
		if err == nil {
			err = s.ctx.Await(s.handle, f.event)
		}
	})
	return err
}

// Releaser is a resource that queued work may still use.
type Releaser interface{ Release() }

type deferral struct {
	fence *Fence
	what  Releaser
}

// reapEvery bounds the deferrals that pile up when nothing else reaps them.
const reapEvery = 16

// Defer releases what once f is reached, without waiting for that.
func (c *Context) Defer(f *Fence, what Releaser) {
	if f == nil || f.done.Load() {
		what.Release()
		return
	}
	c.mu.Lock()
	c.deferred = append(c.deferred, deferral{f.Retain(), what})
	due := len(c.deferred)%reapEvery == 0
	c.mu.Unlock()
	if due {
		c.Reap()
	}
}

// ReleaseLater releases what after the work queued so far, without waiting for that.
func (s *Stream) ReleaseLater(what Releaser) {
	if s.Uncaptured() != nil {
		s.ReleaseAfterCapture(what)
		return
	}
	f, _ := s.Mark() // after an error nothing runs any more
	s.ctx.Defer(f, what)
	f.Release()
}

// Reap carries out the deferred releases that are due.
func (c *Context) Reap() {
	if c == nil {
		return
	}
	c.reapGraphs()
	for i := 0; ; {
		f := c.deferredFence(i)
		if f == nil {
			return
		}
		// The driver is asked without the lock, which all ranks of the context need for their fences.
		if done, err := f.Done(); !done && err == nil { // after an error nothing runs any more
			i++
		} else if what := c.undefer(i, f); what != nil {
			f.Release()
			what.Release()
		}
		f.Release()
	}
}

// deferredFence returns a reference to the fence of a deferral, or nil if there are no more.
func (c *Context) deferredFence(i int) *Fence {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i >= len(c.deferred) {
		return nil
	}
	return c.deferred[i].fence.Retain()
}

// undefer takes out a deferral, unless another goroutine has put one with another fence in its place.
func (c *Context) undefer(i int, f *Fence) Releaser {
	c.mu.Lock()
	defer c.mu.Unlock()
	last := len(c.deferred) - 1
	if i > last || c.deferred[i].fence != f {
		return nil
	}
	what := c.deferred[i].what
	c.deferred[i], c.deferred[last] = c.deferred[last], deferral{}
	c.deferred = c.deferred[:last]
	return what
}

// Settle waits for the whole context and reaps. It is for tearing down, never for an exchange.
func (c *Context) Settle() error {
	if c == nil {
		return nil
	}
	err := c.Sync()
	c.Reap()
	return err
}

// ReleaseAll releases the fences, and returns the list emptied.
func ReleaseAll(fences []*Fence) []*Fence {
	for _, f := range fences {
		f.Release()
	}
	clear(fences)
	return fences[:0]
}
