package sched

import (
	"time"

	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/sys/spin"
	"github.com/ferrycomm/ferry/internal/trace"
)

// Begin opens a round, as the next schedule of a call. Nothing starts before Post.
func (s *Schedule) Begin(c *endpoint.Call) {
	c.Step += endpoint.Hops
	c.Work, s.Call = s, c
	s.open, s.posted, s.first, s.Traffic = true, 0, 0, Traffic{}
	for i := range s.stages {
		s.stages[i].started = false
	}
	if s.Engine.Ctx != nil {
		s.dropFences()
	}
}

// Post starts sides of the round, which touch no view on a stream before the caller's prior work has run.
func (s *Schedule) Post(sides Sides, prior *gpu.Fence) {
	if sides&Recvs != 0 {
		s.In.prior = prior.Retain()
	}
	if sides&Sends != 0 {
		s.Out.prior = prior.Retain()
		s.sending.Begin(trace.Send)
	}
	s.posted |= sides
	s.stageDue = true
	s.run()
}

// Wake has the schedule run in the engine's next pass. It implements endpoint.Owner.
func (s *Schedule) Wake() (alone bool) {
	if !s.awake {
		s.awake = true
		s.Engine.ready = append(s.Engine.ready, s)
	}
	return len(s.active) == 1
}

// Posted returns the sides of the latest round that have been posted.
func (s *Schedule) Posted() Sides { return s.posted }

// Ended reports whether the given sides of the round have ended.
func (s *Schedule) Ended(sides Sides) bool {
	if !s.open || sides == Both {
		return !s.open
	}
	for _, a := range s.active {
		if s.stages[a.stage].sides&sides != 0 {
			return false
		}
	}
	for i := s.first; i < len(s.stages); i++ {
		if g := &s.stages[i]; g.sides&sides != 0 && !g.started {
			return false
		}
	}
	return true
}

// run is the host's runner. It takes the round as far as it goes without waiting.
func (s *Schedule) run() {
	e := s.Engine
	for s.open && e.Err() == nil {
		if s.stageDue {
			s.startStages()
		}
		s.fenced = false
		s.pollSteps()
		if s.stageDue { // what the next stage queues then shares the fence
			continue
		}
		if e.Ctx != nil {
			s.Out.record()
			s.In.record()
		}
		if !s.fenced || len(s.active) == 0 {
			break
		}
	}
	s.In.span.End()
	s.Out.span.End()
	if e.Err() != nil {
		return
	}
	if s.open && len(s.active) == 0 && s.first == len(s.stages) {
		s.open, e.moved = false, true
		s.sending.End()
		if last := len(e.ready) - 1; s.awake && last >= 0 && e.ready[last] == s { // or it would keep its views until the next pass
			s.awake, e.ready[last], e.ready = false, nil, e.ready[:last]
		}
		if s.Finish != nil {
			s.Finish()
		}
	}
	if s.closing != nil {
		s.closeSteps()
	}
}

func (s *Schedule) startStages() {
	for i := s.first; i < len(s.stages); i++ {
		if g := &s.stages[i]; !g.started && !g.dropped {
			if g.sides&^s.posted != 0 || !s.issued(g.after) {
				continue
			}
			s.start(i)
		}
		if i == s.first {
			s.first++
		}
	}
	s.stageDue = false
}

func (s *Schedule) issued(stages []int) bool {
	for _, i := range stages {
		if i != None && (!s.stages[i].started || s.stages[i].unissued > 0) {
			return false
		}
	}
	return true
}

func (s *Schedule) start(i int) {
	g := &s.stages[i]
	g.started, g.unissued, s.Engine.moved = true, 0, true
	if s.Engine.Ctx != nil && len(g.after) > 0 {
		s.Order()
	}
	for _, step := range g.steps { // which may add stages, and so move g
		state := step.Start(s)
		if state == Running {
			s.stages[i].unissued++
		}
		if state != Ended {
			s.active = append(s.active, activity{step, int32(i), state == Issued})
		}
	}
}

func (s *Schedule) pollSteps() {
	s.coalescing = undecided
	s.Engine.Looks += len(s.active)
	left := 0
	for i := range s.active {
		a := &s.active[i]
		state := Running
		if s.Engine.Err() == nil {
			state = a.Poll()
		}
		if state != Running && !a.issued {
			g := &s.stages[a.stage]
			g.unissued--
			a.issued, s.stageDue = true, s.stageDue || g.unissued == 0 && s.first < len(s.stages)
		}
		if state == Ended {
			s.Engine.moved = true
			continue
		}
		if left < i {
			s.active[left] = *a
		}
		left++
	}
	s.active = s.active[:left]
}

// coalescing is what a pass has decided about late peers.
type coalescing uint8

const (
	undecided coalescing = iota
	coalesced
	waiting
)

// Coalesced reports whether the GPU should unpack what has come, or wait a little for the
// steps that are late. The wait must end, because one of their peers may be waiting for this launch.
func (s *Schedule) Coalesced() bool {
	if s.coalescing == undecided {
		s.coalescing = coalesced
		if s.Engine.CoalesceFor > 0 && s.anyLate() && s.mayWait(spin.Now()) {
			s.coalescing = waiting
			s.Wake()
		} else {
			s.coalesceUntil = 0
		}
	}
	return s.coalescing == coalesced
}

func (s *Schedule) anyLate() bool {
	for _, a := range s.active {
		if t, ok := a.Step.(Straggler); ok && t.Late() {
			return true
		}
	}
	return false
}

func (s *Schedule) mayWait(now time.Duration) bool {
	if s.coalesceUntil == 0 {
		s.coalesceUntil = now + s.Engine.CoalesceFor
	}
	return now < s.coalesceUntil
}
