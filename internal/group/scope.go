package group

import (
	"cmp"

	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/sched"
)

// Scope is a blocking public call of several schedules, such as a constructor. It takes one
// place in its Comm's sequence, and the calls on its own Comm are its steps.
type Scope struct {
	// Comm is for the steps.
	Comm *Comm

	comm Comm
	call endpoint.Call
	// outer, if not nil, is the scope that this one is only a part of.
	outer    *Scope
	children uint64
	audited  bool
	final    bool // giving up ends the Comm's collective calls for good
	// expiry is the error of the wait that was given up, and gaveUp what the other ranks are told.
	expiry, gaveUp error
	// running says that a step is under way; ended says that the caller has left.
	running, ended bool
}

// Begin starts a scope. Within another, it only goes on with that.
func (c *Comm) Begin(name endpoint.Name) (*Scope, error) {
	if c.scope != nil {
		return &Scope{Comm: c, outer: c.scope}, nil
	}
	if err := c.stream.Uncaptured(); err != nil {
		return nil, err
	}
	c.m.home.CloseLost()
	c.Engine().Lock()
	defer c.Engine().Unlock()
	s := new(Scope)
	return s, s.begin(c, name, c.Channel().Begin)
}

// BeginBarrier starts s afresh, as the call that puts ranks back in step. Giving that up is final. It reports
// whether some rank is known to be out of step. It needs the engine's lock.
func (s *Scope) BeginBarrier(c *Comm, name endpoint.Name) (recovers bool, err error) {
	*s = Scope{final: true}
	if c.Channel().OutOfStep() != nil {
		return true, s.begin(c, name, c.Channel().BeginRecovery)
	}
	return false, s.begin(c, name, c.Channel().Begin)
}

func (s *Scope) begin(c *Comm, name endpoint.Name, begin func(*endpoint.Call, endpoint.Name) error) error {
	if err := c.Engine().Err(); err != nil {
		return c.Adopt(err)
	}
	s.Comm, s.comm, s.call.More = &s.comm, Comm{m: c.m, stream: c.stream, scope: s}, true
	return begin(&s.call, name)
}

// InScope reports whether c's calls are the steps of a scope.
func (c *Comm) InScope() bool { return c.scope != nil }

// Child returns a new Comm of the same ranks, whose calls never meet those of any other. Every rank
// derives the same one, with no communication. The caller closes it, or else the collector does.
func (s *Scope) Child(thing string) *Comm {
	c, top := s.Comm, s.Comm.scope
	m, h := c.m, c.m.home
	top.children++
	h.open.Add(1)
	c.Engine().Lock()
	child := h.newMembers(Mix(Mix(m.channel.ID, top.call.Seq), top.children), thing, m.rank, m.size, m.ranks)
	c.Engine().Unlock()
	held := child.resources // which, unlike child, the cleanup may keep alive
	child.watch = CloseIfLost(h, child, held.closeLost)
	return &Comm{m: child, stream: c.stream, owner: true}
}

// Excuse returns what to tell the other ranks of an error that they may not share, since the scope may have
// succeeded there. For an error that all ranks have it returns nil.
func (s *Scope) Excuse(err error) error {
	s.Comm.Engine().Lock()
	defer s.Comm.Engine().Unlock()
	if fault.SeverityOf(err) != fault.Ordinary {
		return err
	}
	return s.Comm.scope.giveUp(err)
}

// Discard closes a child that the scope will not return, and returns the scope's error.
func (s *Scope) Discard(child *Comm, err error) error {
	return cmp.Or(err, child.m.close(s.Excuse(err)))
}

// giveUp puts the rank out of step if err is that of a wait that has expired. It returns what the other ranks are told.
func (s *Scope) giveUp(err error) error {
	if s.gaveUp == nil && sched.IsExpiry(err) {
		s.expiry, s.gaveUp = err, s.call.GiveUp(s.final)
	}
	return s.gaveUp
}

// End ends the scope with its error, which it returns. A step that was given up still goes on.
func (s *Scope) End(err error) error {
	if s.outer != nil {
		return err
	}
	e := s.Comm.Engine()
	e.Lock()
	defer e.Unlock()
	return s.EndLocked(err)
}

// EndLocked is End for an outermost scope whose caller holds the engine's lock.
func (s *Scope) EndLocked(err error) error {
	s.ended, s.call.More = true, false
	switch {
	case s.giveUp(err) == nil:
		s.call.End(err)
	case !s.running:
		s.call.End(s.gaveUp)
	}
	return err
}
