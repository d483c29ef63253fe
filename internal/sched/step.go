// Package sched runs schedules. A schedule is what a message, a collective or a round of a
// plan has been compiled into: stages of steps, each with the stages that it waits for.
// Unless it says otherwise, a call needs the engine's lock.
package sched

import "github.com/ferrycomm/ferry/internal/endpoint"

// State is how far a step has got.
type State uint8

const (
	// Running is a step that needs more polls.
	Running State = iota
	// Issued is one that does too, but whose effect on this rank's memory is in its queue. So later
	// stages can start. A step that has an error to report is never Issued.
	Issued
	// Ended is one that has nothing more to do in this round.
	Ended
)

// Step is one thing to do in each round. Neither method waits. A step that needs a
// packet is polled when that comes; for anything else it calls the schedule's Wake.
type Step interface {
	// Start begins the round. It is quick, as the other steps wait for it.
	Start(s *Schedule) State
	Poll() State
}

// A Step may also be any of these.
type (
	// Talker is a step with a peer.
	Talker interface{ Mailbox() *endpoint.Mailbox }

	// Borrower is a step that uses the caller's memory. When the caller gives up, LetGo is
	// called until it reports that the memory is free, in the order of the queue.
	Borrower interface{ LetGo() bool }

	// Straggler is a step that knows whether its data is worth waiting for: see Schedule.Coalesced.
	Straggler interface{ Late() bool }

	// Closer is a step that keeps something between rounds. Close is called until it reports true.
	Closer interface {
		Close(s *Schedule, cause error) bool
	}

	// Detacher is a step that may still reach other ranks' memory when the world ends.
	Detacher interface{ Detach() error }
)

// Func is a step that ends at once.
type Func func()

// Start implements Step.
func (f Func) Start(*Schedule) State {
	f()
	return Ended
}

// Poll implements Step.
func (Func) Poll() State { return Ended }

// Sync is a step that ends when the host sees the work before it: that of the caller's stream, and of earlier stages.
type Sync struct{ queue *Queue }

// Start implements Step.
func (w *Sync) Start(s *Schedule) State {
	w.queue = &s.Out
	return w.Poll()
}

// Poll implements Step.
func (w *Sync) Poll() State {
	if w.queue.Ready() {
		return Ended
	}
	return Running
}

// Traffic counts data messages to and from other ranks.
type Traffic struct {
	Sent, Received           int
	SentBytes, ReceivedBytes int
}

// Add adds other counts.
func (t *Traffic) Add(o Traffic) {
	*t = Traffic{t.Sent + o.Sent, t.Received + o.Received, t.SentBytes + o.SentBytes, t.ReceivedBytes + o.ReceivedBytes}
}

// Count adds a message.
func (t *Traffic) Count(bytes int, sent bool) {
	if sent {
		t.Sent, t.SentBytes = t.Sent+1, t.SentBytes+bytes
	} else {
		t.Received, t.ReceivedBytes = t.Received+1, t.ReceivedBytes+bytes
	}
}
