package sched

import (
	"context"
	"sync"
	"time"

	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/sys/cache"
	"github.com/ferrycomm/ferry/internal/sys/spin"
	"github.com/ferrycomm/ferry/internal/trace"
)

// Engine is one rank's lock and polling loop. Whoever
// tests or waits polls the endpoint, and runs every schedule that has been woken.
// Wait and Test take the lock themselves; every other method needs it held.
type Engine struct {
	*endpoint.Endpoint
	// Ctx is the rank's context, which must outlive the engine.
	Ctx *gpu.Context
	// Pool holds all the memory that the rank allocates for itself.
	Pool *gpu.Pool
	// Traffic counts all the rank's messages.
	Traffic Traffic
	// CoalesceFor is how long the GPU's unpacking waits for late peers, so that one launch serves them all.
	CoalesceFor time.Duration
	// AdvanceOthers, if not nil, advances the process's other engines. It is called without the lock.
	AdvanceOthers func()
	// OnWait, if not nil, is called now and then in a wait, with the lock, for work that has no goroutine of its own.
	OnWait func()

	// spinPasses is the number of idle passes after which a waiter starts to yield, and
	// yieldPasses that of the yields after which it parks, where it can.
	spinPasses, yieldPasses int

	mu           sync.Mutex
	ready, spare []*Schedule
	registered   []*Schedule // those that the end of the world has to release
	moved        bool
	parked       int
	unsent       map[int]*Line // of the steps whose packets for a peer have yet to leave
	flushing     []*Line       // those of them that are not empty
	background
	changed chan struct{} // closed to wake the parked
	alarm   *time.Timer   // wakes the parked for the heartbeat
}

// NewEngine returns the engine of a rank. A crowded rank shares its core with others, so spinning would only delay them.
func NewEngine(end *endpoint.Endpoint, ctx *gpu.Context, crowded bool) *Engine {
	trace.Attach()
	e := &Engine{
		Endpoint: end, Ctx: ctx, Pool: gpu.NewPool(ctx), spinPasses: 512, yieldPasses: 1000,
		unsent: map[int]*Line{}, changed: make(chan struct{}), alarm: time.NewTimer(0),
	}
	e.timer = time.AfterFunc(time.Hour, e.progress)
	e.timer.Stop()
	if crowded {
		e.spinPasses, e.yieldPasses = 16, 4
	}
	return e
}

// Lock takes the rank's lock.
func (e *Engine) Lock() { e.mu.Lock() }

// TryLock takes the lock if it is free.
func (e *Engine) TryLock() bool { return e.mu.TryLock() }

// Unlock releases the lock, and has parked waiters look again.
func (e *Engine) Unlock() {
	if !e.armed && e.needsProgress() {
		e.arm()
	}
	e.unpark()
	e.mu.Unlock()
}

func (e *Engine) unpark() {
	if e.parked > 0 {
		close(e.changed)
		e.parked, e.changed = 0, make(chan struct{})
	}
}

// Moved notes that a step got somewhere, so that waiters do not back off.
func (e *Engine) Moved() { e.moved = true }

// Busy reports whether some schedule is awake, or waits for the transport.
func (e *Engine) Busy() bool { return len(e.ready)+len(e.flushing) > 0 }

// Run runs the schedules that are awake, once each.
func (e *Engine) Run() {
	if len(e.ready) == 0 {
		return
	}
	awake := e.ready
	e.ready, e.spare = e.spare[:0], nil
	for i, s := range awake {
		s.awake, awake[i] = false, nil
		if e.inBackground && !s.mayRunInBackground() {
			s.Wake()
		} else {
			s.run()
		}
	}
	e.spare = awake
}

// Advance delivers what has arrived and runs the schedules. It reports whether anything moved.
func (e *Engine) Advance() bool {
	e.passes++
	if e.withoutMPI {
		e.moved = e.PollShared()
	} else {
		e.moved = e.Poll()
	}
	if len(e.flushing) > 0 {
		e.wakeSent()
	}
	e.Run()
	return e.moved
}

// testPasses bounds a Test, which must return even while a long transfer keeps moving.
const testPasses = 8

// Test advances the rank and returns what done, called under the lock, then says.
func (e *Engine) Test(done func() bool) (bool, error) {
	e.advanceOthers()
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
	e.Heartbeat(spin.Now(), e.Busy())
	return false, e.Err()
}

// Wait advances the rank until done, called under the lock, returns true. Its error is an *Expiry, or why the rank has stopped.
func (e *Engine) Wait(ctx context.Context, done func() bool) error {
	e.Lock()
	defer e.Unlock()
	return e.Await(ctx, done)
}

const (
	// clockEvery is the number of passes after which even a waiter that never yields reads the clock.
	clockEvery = 1024
	// unlockEvery is that after which it lets other goroutines have the lock, which costs as much as a pass.
	unlockEvery = 8
)

// Await is Wait for a caller that holds the lock, which it gives up at times.
func (e *Engine) Await(ctx context.Context, done func() bool) error {
	var span trace.Span
	span.Begin(trace.Wait)
	e.waiters++
	err := e.await(ctx, done)
	e.waiters--
	span.End()
	return err
}

func (e *Engine) await(ctx context.Context, done func() bool) error {
	var (
		deadline  spin.Deadline
		untilBeat time.Duration
	)
	for passes, idle := 1, 0; ; passes++ {
		idle++
		if e.Advance() {
			idle = 0
		}
		switch {
		case done():
			return nil
		case e.Err() != nil:
			return e.Err()
		case ctx.Err() != nil:
			return &Expiry{cause: Expired(ctx)}
		case idle > e.spinPasses || passes%clockEvery == 0:
			untilBeat = e.Heartbeat(spin.Now(), e.Busy())
			if e.OnWait != nil {
				e.OnWait()
			}
			if err := deadline.Check(); err != nil {
				return &Expiry{cause: err}
			}
		}
		if idle > e.spinPasses+e.yieldPasses && !e.Busy() && e.Transport.Bell() != nil {
			e.park(ctx, untilBeat)
			continue
		}
		if idle == 0 {
			e.unpark()
		}
		if idle <= e.spinPasses && passes%unlockEvery != 0 {
			if idle > 0 {
				cache.Pause()
			}
			continue
		}
		e.mu.Unlock()
		e.advanceOthers()
		if idle > e.spinPasses {
			spin.Yield()
		}
		e.mu.Lock()
	}
}

func (e *Engine) advanceOthers() {
	if e.AdvanceOthers != nil {
		e.AdvanceOthers()
	}
}

// park sleeps until a packet arrives, another goroutine uses the engine or a heartbeat is due.
func (e *Engine) park(ctx context.Context, untilBeat time.Duration) {
	changed := e.changed
	e.parked++
	e.alarm.Reset(untilBeat)
	e.mu.Unlock()
	rung := true
	select {
	case <-e.alarm.C:
	case <-e.Transport.Bell():
	case <-changed:
		rung = false
	case <-ctx.Done():
		rung = false
	}
	e.mu.Lock()
	if changed == e.changed {
		e.parked--
	}
	if rung { // only one waiter hears the bell, and it may be for another
		e.unpark()
	}
}
