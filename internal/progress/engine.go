// Package progress drives a rank's operations. There is no progress goroutine:
// whoever tests or waits polls the transport and steps every job that can move.
package progress

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/ferrycomm/ferry/internal/spin"
	"github.com/ferrycomm/ferry/internal/transport"
)

// Job is a state machine that the engine steps whenever it has been woken.
type Job struct {
	// Step does what can be done without waiting. A job that waits for the GPU
	// or for MPI wakes itself; one that waits for a packet is woken by that.
	Step func()

	queued bool
}

// Engine is one rank's lock and polling loop. Wait and Test take the lock
// themselves; every other method needs it held.
type Engine struct {
	// Others, if not nil, advances the process's other engines. It is called without the lock.
	Others func()

	transport transport.Transport
	deliver   func(*transport.Packet)
	// patience is the number of yields after which a waiter parks, where it can.
	patience int

	mu           sync.Mutex
	ready, spare []*Job
	moved        bool
	err          error
	parked       int
	changed      chan struct{} // closed to wake the parked
}

// pollBurst keeps a flood of packets from starving the jobs that would consume them.
const pollBurst = 64

// NewEngine returns an engine that hands arriving packets to deliver. A crowded
// rank shares its core with others, so spinning would only delay them.
func NewEngine(t transport.Transport, deliver func(*transport.Packet), crowded bool) *Engine {
	e := &Engine{transport: t, deliver: deliver, patience: 1000, changed: make(chan struct{})}
	if crowded {
		e.patience = 4
	}
	return e
}

// Lock takes the rank's lock.
func (e *Engine) Lock() { e.mu.Lock() }

// TryLock takes the lock if it is free.
func (e *Engine) TryLock() bool { return e.mu.TryLock() }

// Unlock releases the lock, and has parked waiters look again.
func (e *Engine) Unlock() {
	e.unpark()
	e.mu.Unlock()
}

func (e *Engine) unpark() {
	if e.parked > 0 {
		close(e.changed)
		e.parked, e.changed = 0, make(chan struct{})
	}
}

// Wake has a job stepped in the next pass.
func (e *Engine) Wake(j *Job) {
	if !j.queued {
		j.queued = true
		e.ready = append(e.ready, j)
	}
}

// Moved notes that a job got somewhere, so that waiters do not back off.
func (e *Engine) Moved() { e.moved = true }

// Busy reports whether some job is awake.
func (e *Engine) Busy() bool { return len(e.ready) > 0 }

// Err returns why the engine has stopped, or nil.
func (e *Engine) Err() error { return e.err }

// Stop ends all progress: every wait that is not over returns err.
func (e *Engine) Stop(err error) {
	if e.err == nil {
		e.err = err
	}
}

// Check stops the engine, and the other ranks where possible, if the driver or
// the transport has failed in mid-transfer. It reports whether err is nil.
func (e *Engine) Check(err error) bool {
	if err != nil && e.err == nil {
		e.err = err
		e.transport.Abort(err)
	}
	return err == nil
}

// Run steps the jobs that are awake, once each.
func (e *Engine) Run() {
	jobs := e.ready
	e.ready, e.spare = e.spare[:0], nil
	for i, j := range jobs {
		if j.queued, jobs[i] = false, nil; e.err == nil {
			j.Step()
		}
	}
	e.spare = jobs
}

// Advance delivers what has arrived and runs the jobs. It reports whether anything moved.
func (e *Engine) Advance() bool {
	e.moved = false
	for i := 0; i < pollBurst && e.err == nil; i++ {
		p, err := e.transport.Poll()
		if e.Check(err); p == nil {
			break
		}
		e.moved = true
		e.deliver(p)
	}
	e.Run()
	return e.moved
}

// testPasses bounds a Test, which must return even while a long transfer keeps moving.
const testPasses = 8

// Test advances the rank and returns what done, called under the lock, then says.
func (e *Engine) Test(done func() bool) (bool, error) {
	e.others()
	e.Lock()
	defer e.Unlock()
	for i := 0; i < testPasses && e.Advance(); i++ {
		if done() {
			return true, nil
		}
	}
	if done() {
		return true, nil
	}
	return false, e.err
}

// Wait advances the rank until done, called under the lock, returns true.
func (e *Engine) Wait(ctx context.Context, done func() bool) error {
	var backoff spin.Backoff
	e.Lock()
	defer e.Unlock()
	for first := true; ; first = false {
		if !first && done() { // another goroutine got there while the lock was free
			return nil
		}
		moved := e.Advance()
		switch {
		case done():
			return nil
		case e.err != nil:
			return e.err
		case ctx.Err() != nil:
			return Expired(ctx)
		case moved:
			backoff = 0
			e.Unlock()
			e.others()
			e.Lock()
		case !e.Busy() && backoff.Yields() >= e.patience && e.transport.Bell() != nil:
			e.park(ctx)
		default:
			e.mu.Unlock()
			e.others()
			backoff.Pause()
			e.mu.Lock()
		}
	}
}

func (e *Engine) others() {
	if e.Others != nil {
		e.Others()
	}
}

// park sleeps until a packet arrives or another goroutine uses the engine.
func (e *Engine) park(ctx context.Context) {
	changed := e.changed
	e.parked++
	e.mu.Unlock()
	rung := false
	select {
	case <-e.transport.Bell():
		rung = true
	case <-changed:
	case <-ctx.Done():
	}
	e.mu.Lock()
	if changed == e.changed {
		e.parked--
	}
	if rung { // only one waiter hears the bell, and it may be for another
		e.unpark()
	}
}

// Expired returns the error of a context that has ended, with its cause if it has one.
func Expired(ctx context.Context) error {
	err, cause := ctx.Err(), context.Cause(ctx)
	if errors.Is(cause, err) {
		return cause
	}
	return fmt.Errorf("%w: %w", err, cause)
}
