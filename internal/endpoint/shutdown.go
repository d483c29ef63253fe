package endpoint

import (
	"errors"

	"github.com/ferrycomm/ferry/internal/transport"
)

// Holder is what a rank has besides its endpoint.
type Holder interface {
	// Busy reports whether some of its work polls.
	Busy() bool
	// Detach stops using the memory of other ranks.
	Detach() error
	// Free releases the rest, once all ranks have detached.
	Free() error
}

// Shutdown is the collective end of a world. It waits until no rank has anything left
// to do and no packet is on its way, so operations that go on without their callers
// still finish. Then all ranks detach, and only then do they free.
type Shutdown struct {
	endpoint    *Endpoint
	holder      Holder
	wave        transport.Op
	tally, last transport.Tally
	detached    bool
	over        bool
	err         error
}

// A wave is one sum of these counts over all ranks, as in Mattern's four-counter detection of termination.
const (
	posted = iota
	delivered
	busy
)

// Shutdown says that the rank starts nothing more, and returns its shutdown.
func (e *Endpoint) Shutdown(h Holder) *Shutdown {
	e.left, e.neighbors = true, nil
	here := e.Places[e.Rank]
	for peer, p := range e.Places {
		if p.Node == here.Node && p.Process != here.Process {
			e.neighbors = append(e.neighbors, peer)
		}
	}
	return &Shutdown{endpoint: e, holder: h, last: transport.Tally{-1}}
}

// Test moves the shutdown on, and reports whether it is over.
func (s *Shutdown) Test() bool {
	e := s.endpoint
	if s.wave == nil && !s.over && e.err == nil {
		s.startWave()
	}
	for !s.over && e.err == nil {
		if ended, err := s.wave.Test(); !e.Check(err) || !ended {
			return false
		}
		e.allLeft = true
		// One wave can miss a packet that crosses it, but two equal waves cannot.
		quiet := s.tally[posted] == s.tally[delivered] && s.tally[busy] == 0
		switch {
		case s.detached:
			s.over, s.err = true, errors.Join(s.holder.Free(), e.Transport.Close())
		case !quiet || s.tally != s.last:
			s.last = s.tally
			s.startWave()
			if !quiet {
				return false
			}
		case e.Check(s.holder.Detach()): // or else nobody may free what this rank still reaches
			s.detached = true
			s.startWave()
		}
	}
	return s.over
}

func (s *Shutdown) startWave() {
	e := s.endpoint
	s.tally = transport.Tally{posted: e.posted, delivered: e.delivered}
	if s.holder.Busy() {
		s.tally[busy] = 1
	}
	var err error
	s.wave, err = e.Transport.Sum(&s.tally)
	e.Check(err)
}

// Err returns what went wrong in releasing the rank's resources.
func (s *Shutdown) Err() error { return s.err }
