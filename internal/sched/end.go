package sched

import (
	"errors"
	"sync"

	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/sys/spin"
)

// A schedule ends with Release. One that runs once gets there from its Finish, and one of many rounds by way of
// Close. Before that, LetGo may take the caller's memory from it. Whatever is left is released by Engine.Free.

// Register has the end of the world release the schedule, unless that has happened by then.
func (s *Schedule) Register() {
	e := s.Engine
	e.registered = append(e.registered, s)
	s.registered = len(e.registered)
}

func (s *Schedule) unregister() {
	if s.registered == 0 {
		return
	}
	e, last := s.Engine, len(s.Engine.registered)-1
	e.registered[last].registered, e.registered[s.registered-1] = s.registered, e.registered[last]
	e.registered[last], e.registered, s.registered = nil, e.registered[:last], 0
}

// Renew lets a schedule that has been released, and holds nothing for queued work, hold things and run again. It needs no lock.
func (s *Schedule) Renew(stream *gpu.Stream) {
	s.Stream, s.Blocking, s.released = stream, false, false
	s.Views.renew()
	s.Own.renew()
}

// LetGo has the round go on without the caller's memory, which is free on return, in the
// order of the caller's stream. Steps that need it fail with the cause. It waits for no other rank.
func (s *Schedule) LetGo(cause error) error {
	e := s.Engine
	s.GaveUp = cause
	for backoff := spin.Backoff(0); !s.stepsLetGo() && e.Err() == nil; backoff.Pause() {
		e.Advance()
	}
	err := s.Join()
	if !s.released && e.Err() == nil { // or else a peer's kernel may be left reading, until the world ends
		s.viewsReleased = true
		s.releaseAfterKernels(&s.Views)
	}
	s.run()
	return err
}

func (s *Schedule) stepsLetGo() bool {
	free := true
	for _, a := range s.active {
		if b, ok := a.Step.(Borrower); ok && !b.LetGo() {
			free = false
		}
	}
	return free
}

// KeepUntil has all that the schedule holds last until a fence is reached, too. It needs no lock.
func (s *Schedule) KeepUntil(f *gpu.Fence) {
	if f != nil {
		s.Views.Retain()
		s.Own.Retain()
		s.Engine.Ctx.Defer(f, (*allHolds)(s))
	}
}

type allHolds Schedule

func (s *allHolds) Release() {
	s.Views.Release()
	s.Own.Release()
}

// users visits the fences after all work that may use what the schedule holds.
func (s *Schedule) users(visit func(*gpu.Fence)) {
	s.kernels(visit)
	// The prior work includes the last round's kernels, or a copy that the call has queued on the caller's stream.
	if !s.In.afterPrior && (s.In.prior != s.Out.prior || !s.Out.afterPrior) {
		visit(s.In.prior)
	}
	if !s.Out.afterPrior && s.In.prior != s.Out.prior {
		visit(s.Out.prior)
	}
}

func (s *Schedule) releaseAfterKernels(h *Holds) {
	if ctx := s.Engine.Ctx; ctx != nil {
		s.users(func(f *gpu.Fence) { ctx.Defer(f, h.Retain()) })
	}
	h.Release()
}

// Release lets go of all that the schedule holds, once its kernels have run. No round is open.
// It can still be joined. A schedule that has never begun needs no lock.
func (s *Schedule) Release() {
	s.unregister()
	if s.released {
		return
	}
	s.released = true
	if s.In.stream != nil {
		s.Own.Add(&s.In.batch)
		s.Own.Add(&s.Out.batch)
	}
	if s.Engine.Ctx != nil {
		s.kernels(s.last.add)
		s.Own.Add(&s.last)
		defer s.dropFences()
	}
	if !s.viewsReleased {
		s.Own.Add(&s.Views)
	}
	s.releaseAfterKernels(&s.Own)
}

// lastFences are those of a released schedule. They are kept until they have been reached.
type lastFences struct {
	mu     sync.Mutex
	fences []*gpu.Fence
}

func (l *lastFences) add(f *gpu.Fence) {
	if f != nil {
		l.fences = append(l.fences, f.Retain())
	}
}

func (l *lastFences) Release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fences = gpu.ReleaseAll(l.fences)
}

// Join orders the caller's stream after the schedule's kernels so far.
func (s *Schedule) Join() (err error) {
	if s.Engine.Ctx == nil {
		return nil
	}
	join := func(f *gpu.Fence) {
		if f != nil && err == nil {
			err = s.Stream.Join(f.Retain())
		}
	}
	if !s.released {
		s.kernels(join)
		return err
	}
	s.last.mu.Lock()
	kept := s.last.fences
	s.last.fences = nil
	s.last.mu.Unlock()
	return s.Stream.Join(kept...)
}

// Close ends a schedule of many rounds, telling its peers the cause. What has been posted of an open round still finishes.
func (s *Schedule) Close(cause error) {
	if s.closing != nil || s.released {
		return
	}
	s.closing, s.stageDue = cause, true
	for i := range s.stages {
		g := &s.stages[i]
		g.dropped = !s.open || g.sides&^s.posted != 0
		for _, j := range g.after {
			g.dropped = g.dropped || j != None && s.stages[j].dropped
		}
	}
	s.run()
}

func (s *Schedule) closeSteps() {
	closed := !s.open
	for i := range s.stages {
		if g := &s.stages[i]; g.dropped || !s.open {
			for _, step := range g.steps {
				if c, ok := step.(Closer); ok && !c.Close(s, s.closing) {
					closed = false
				}
			}
		}
	}
	if closed && !s.released && s.mayUseStream() {
		s.Engine.Check(s.Join()) // no Wait will
		s.Release()
	}
}

// Detach stops all schedules from using the memory of other ranks.
func (e *Engine) Detach() error {
	errs := []error{e.Ctx.Settle()}
	for _, s := range e.registered {
		for i := range s.stages {
			for _, step := range s.stages[i].steps {
				if d, ok := step.(Detacher); ok {
					errs = append(errs, d.Detach())
				}
			}
		}
	}
	return errors.Join(errs...)
}

// Free stops the engine and releases all schedules. Every rank has detached, so no kernel runs.
func (e *Engine) Free() {
	e.Stop(fault.Closed("communicator"))
	for len(e.registered) > 0 {
		e.registered[0].Release()
	}
	e.Ctx.Reap()
}
