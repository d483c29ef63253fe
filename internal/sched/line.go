package sched

import (
	"slices"

	"github.com/ferrycomm/ferry/internal/transport"
)

// Line is a wait queue of steps, for a scarce thing such as a tag or a window's slot.
// They are woken one at a time, so a pass costs nothing for the rest.
type Line struct{ first, last *Place }

// Place is a step's place in a Line. The zero value is in none.
type Place struct {
	s      *Schedule
	line   *Line
	next   *Place
	ticket transport.Ticket
}

// Join has a step woken in its turn. If it is still in the line, it keeps its place.
func (l *Line) Join(p *Place, s *Schedule) {
	p.s = s
	switch {
	case p.line != nil:
		return
	case l.first == nil:
		l.first = p
	default:
		l.last.next = p
	}
	p.line, l.last = l, p
}

// Leave is for a step that no longer waits.
func (p *Place) Leave() { p.s = nil }

// Wake wakes the first step that still waits. If that step leaves some of the thing for others, it has to call Wake in turn.
// It implements endpoint.Owner.
func (l *Line) Wake() (alone bool) {
	for woken := false; l.first != nil && !woken; {
		woken = l.pop()
	}
	return false
}

// pop removes the first place, and reports whether it has woken its step.
func (l *Line) pop() bool {
	p, s := l.first, l.first.s
	l.first, *p = p.next, Place{}
	if l.first == nil {
		l.last = nil
	}
	if s != nil {
		s.Wake()
	}
	return s != nil
}

// WakeWhenSent has a step woken once a packet for a peer needs nothing more from this rank.
func (s *Schedule) WakeWhenSent(p *Place, peer int, t transport.Ticket) {
	e := s.Engine
	if e.unsent[peer] == nil {
		e.unsent[peer] = new(Line)
	}
	l := e.unsent[peer]
	if p.line != nil && p.line != l { // its last message's, which it leaves in its turn
		s.Wake()
		return
	}
	if l.first == nil && p.line == nil {
		e.flushing = append(e.flushing, l)
	}
	p.ticket = t
	l.Join(p, s)
}

func (e *Engine) wakeSent() {
	e.flushing = slices.DeleteFunc(e.flushing, func(l *Line) bool {
		for l.first != nil && e.Transport.Sent(l.first.ticket) {
			l.pop()
		}
		return l.first == nil
	})
}
