package sched

import (
	"time"

	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/sys/spin"
)

// While calls are open and nobody advances them, a timer's goroutine does. All that the polling
// path pays is a counter, and a test in Unlock. With nothing open, the timer is not set.

const (
	// progressAfter is how long open calls may go without a pass.
	progressAfter = 3 * time.Millisecond
	// linger is how long the goroutine goes on polling after something has moved. It does not
	// yield meanwhile: on one core, a caller that computes would give the core back only after 10 ms.
	linger = 500 * time.Microsecond
)

// background is an engine's state for progress behind the caller.
type background struct {
	// MayCallMPI reports whether a goroutine of Ferry's may call MPI now. If it is nil, the engine makes no progress in the background.
	MayCallMPI func() bool

	timer        *time.Timer
	armed        bool
	passes, seen uint
	waiters      int
	inBackground bool // the timer's goroutine is making this pass
	withoutMPI   bool // and it must not call MPI
}

// WithoutMPI reports whether steps must leave MPI alone in this pass.
func (e *Engine) WithoutMPI() bool { return e.withoutMPI }

// Passes counts the times that the rank has been advanced.
func (e *Engine) Passes() uint { return e.passes }

func (e *Engine) arm() {
	e.armed, e.seen = true, e.passes
	e.timer.Reset(progressAfter)
}

func (e *Engine) needsProgress() bool {
	return e.Calling() && e.MayCallMPI != nil && e.waiters == 0 && e.Err() == nil
}

// progress runs when the timer fires. It never waits for the lock: if that is taken, it only sets the timer again.
func (e *Engine) progress() {
	if !e.mu.TryLock() {
		e.timer.Reset(progressAfter)
		return
	}
	switch {
	case e.passes != e.seen || !e.needsProgress():
	case e.Ctx != nil:
		e.Ctx.Relaxed(e.advanceInBackground)
	default:
		e.advanceInBackground()
	}
	e.armed = false
	if e.needsProgress() {
		e.arm()
	}
	e.mu.Unlock()
}

func (e *Engine) advanceInBackground() {
	for until := time.Duration(0); ; {
		e.inBackground, e.withoutMPI = true, !e.MayCallMPI()
		moved := e.Advance()
		e.inBackground, e.withoutMPI = false, false
		now, passes := spin.Now(), e.passes
		if moved {
			until = now + linger
		}
		if now >= until {
			return
		}
		e.unpark()
		e.mu.Unlock()
		spin.YieldThread()
		e.mu.Lock()
		if passes != e.passes || !e.needsProgress() {
			return
		}
	}
}

// mayRunInBackground reports whether the schedule can do without its caller in this pass.
func (s *Schedule) mayRunInBackground() bool {
	e := s.Engine
	if s.Foreground || s.closing != nil && e.Ctx != nil { // which joins the caller's stream
		return false
	}
	if !e.withoutMPI {
		return true
	}
	near := !s.UsesMPI && !s.Growing()
	s.Mailboxes(func(box *endpoint.Mailbox, _ bool) {
		near = near && (box.Peer == endpoint.Any || box.Peer == e.Rank || e.Transport.Shares(box.Peer))
	})
	return near
}

// mayUseStream reports whether work may go on the caller's stream: within one of the rank's own calls, and outside
// a capture, during which a call on another stream may advance the rank. If not, it has the schedule run again.
func (s *Schedule) mayUseStream() bool {
	may := s.Engine.Ctx == nil || !s.Engine.inBackground && s.Stream.Uncaptured() == nil
	if !may {
		s.Wake()
	}
	return may
}

// InCall is a step that ends once what follows it may queue work on the caller's stream, or the caller has given up.
type InCall struct{ s *Schedule }

// Start implements Step.
func (c *InCall) Start(s *Schedule) State {
	c.s = s
	return c.Poll()
}

// Poll implements Step.
func (c *InCall) Poll() State {
	if c.s.GaveUp == nil && !c.s.mayUseStream() {
		return Running
	}
	return Ended
}
