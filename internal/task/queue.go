package task

import (
	"cmp"
	"context"
	"slices"

	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/ncclcomm"
)

// All of this needs the stream's callMu. A stream's rounds run one after another, in the order of their
// starts, which is the same on all ranks: on the stream itself or, while one is open, on its side stream.

// capture says who is capturing a stream. The zero value is nobody.
type capture struct {
	own     *gpu.Graph
	foreign bool
}

func (m *member) queueOrCapture(ctx context.Context, part Part) error {
	s := m.stream
	in := capture{own: s.Stream.Captured()}
	in.foreign = in.own == nil && s.Uncaptured() != nil
	if err := m.checkPart(part); err != nil {
		return cmp.Or(m.refusal(in), err)
	}
	switch {
	case len(s.open) > 0 && s.open[0].startedIn != in:
		return fault.Invalid("a round on this stream has been started on the other side of a capture's edge: call its EnqueueWait first")
	case in.foreign && !m.alone():
		return fault.Invalid("ranks of one process launch their rounds together, which another library's graph cannot do: use Stream.Capture")
	case in.own != nil:
		return m.capture(ctx, part, in)
	case part != Wait && !in.foreign:
		if err := cmp.Or(s.Pace(ctx), s.paceNCCL(ctx)); err != nil {
			return cmp.Or(m.refusal(in), err)
		}
	}
	return m.queue(ctx, part, in)
}

func (m *member) alone() bool { return len(m.meeting.members) == 1 }

func (m *member) queue(ctx context.Context, part Part, in capture) error {
	s := m.stream
	if part == Whole && len(s.open) == 0 {
		return m.run(ctx, s.Stream, in)
	}
	if part&Start != 0 {
		if err := m.start(ctx, in); err != nil {
			return err
		}
	}
	if part&Wait != 0 {
		return m.wait(ctx)
	}
	return nil
}

// start launches the round unless that would take a meeting, which is left to wait. The GPU overlaps it all the same.
func (m *member) start(ctx context.Context, in capture) error {
	s := m.stream
	if err := m.refusal(in); err != nil {
		return err
	}
	if err := m.check(s.Context().Record(m.fork, s.Handle())); err != nil {
		return err
	}
	m.open(in)
	if m.alone() && m.team.linked && in == (capture{}) { // its peers need not start before the rank's next calls
		m.puttingOff.Store(true)
		s.Context().PutOffWaits()
	}
	s.unlaunched = append(s.unlaunched, m)
	if !m.alone() || len(s.unlaunched) > 1 {
		return nil
	}
	err := s.launchUpTo(ctx, m)
	if err != nil {
		m.forget()
	}
	return err
}

func (m *member) open(in capture) {
	m.started, m.startedIn, m.stream.open = true, in, append(m.stream.open, m)
	ncclcomm.Of(m.comm).Unwaited.Add(1)
}

// forget ends the host's record of a round that has been started.
func (m *member) forget() {
	s, is := m.stream, func(other *member) bool { return other == m }
	if m.started {
		ncclcomm.Of(m.comm).Unwaited.Add(-1)
	}
	m.started, s.open, s.unlaunched = false, slices.DeleteFunc(s.open, is), slices.DeleteFunc(s.unlaunched, is)
	m.resumeWaits()
}

func (m *member) resumeWaits() {
	if m.puttingOff.Swap(false) {
		_ = m.stream.Context().ResumeWaits() // the frees have returned, so there is nobody to tell
	}
}

func (s *stream) launchUpTo(ctx context.Context, last *member) error {
	c, side := s.Context(), s.side.Handle()
	for slices.Contains(s.unlaunched, last) {
		m := s.unlaunched[0]
		if err := m.check(c.Await(side, m.fork)); err != nil {
			return err
		}
		if err := m.run(ctx, s.side, m.startedIn); err != nil {
			return err
		}
		s.unlaunched = slices.Delete(s.unlaunched, 0, 1)
		if err := m.check(c.Record(m.join, side)); err != nil {
			return err
		}
	}
	return nil
}

func (m *member) wait(ctx context.Context) error {
	s := m.stream
	if err := s.launchUpTo(ctx, m); err != nil {
		return err
	}
	m.forget()
	return m.check(s.Context().Await(s.Handle(), m.join))
}

// abandon is for a task that is closed in mid-round. A round that has been launched is joined, and any other dropped.
func (m *member) abandon() error {
	s := m.stream
	launched := !slices.Contains(s.unlaunched, m) && m.startedIn == capture{}
	m.forget()
	m.rank.mu.Lock()
	launched = launched && m.stage == live
	m.rank.mu.Unlock()
	if !launched {
		return nil
	}
	if s.Uncaptured() != nil { // the side stream cannot join a capture, so the task's tail has to follow it later
		s.stray.Store(true)
		return nil
	}
	return s.Context().Await(s.Handle(), m.join)
}

// run queues a round on a stream.
func (m *member) run(ctx context.Context, on *gpu.Stream, in capture) (err error) {
	switch {
	case in.foreign:
		err = m.keepForForeign(on)
	case in.own != nil: // each launch counts it
	case m.alone():
		err = m.rank.admit(m)
	default:
		_, err = m.meet(ctx, on, nil)
		return err
	}
	if err != nil {
		return err
	}
	return m.check(m.team.launch(on, in.foreign))
}

func (m *member) keepForForeign(on *gpu.Stream) error {
	if err := m.refusal(capture{foreign: true}); err != nil {
		return err
	}
	gone, err := on.Outlive()
	if err != nil {
		return err
	}
	m.rank.mu.Lock()
	defer m.rank.mu.Unlock()
	m.foreign = append(m.foreign, gone)
	m.replayed.Store(true)
	m.dropOrder()
	m.rank.startedProxy.Load().wake()
	return nil
}

// admit counts rounds that the rank is about to queue, unless one of them can never come.
func (r *Rank) admit(rounds ...*member) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range rounds {
		if err := m.checkNextRound(); err != nil {
			return err
		}
	}
	for _, m := range rounds {
		m.count()
	}
	return nil
}

// refusal is checkNextRound for a caller without the lock. A round that is only captured may never be asked for, so it need not be able to come.
func (m *member) refusal(in capture) error {
	m.rank.mu.Lock()
	defer m.rank.mu.Unlock()
	if in != (capture{}) && !m.report.Stopped {
		return nil
	}
	return m.checkNextRound()
}

// checkNextRound returns why the member's next round can never come, which fails its stream.
func (m *member) checkNextRound() error {
	s := m.stream
	if s.err == nil && m.stage == live {
		m.checkPeers(m.lastQueued() + 1)
		if stopped := m.meeting.stopped; stopped != nil && !m.report.Stopped {
			s.fail(stopped)
		}
	}
	if s.err == nil && m.report.Stopped {
		return m.report.cause
	}
	return s.takeFailure()
}

func (m *member) count() {
	m.queued.Add(1)
	for _, l := range m.links {
		l.note(m.id)
	}
	if m.team.proxied {
		m.rank.startedProxy.Load().wake()
	}
}

// check aborts the stream after an error of the driver's, since peers may be waiting for what was not queued. It needs the lock free.
func (m *member) check(err error) error {
	if err != nil {
		m.stream.stray.Store(true) // the call may have been the one to join a round
		m.rank.mu.Lock()
		defer m.rank.mu.Unlock()
		m.stream.abort(m.rank.blameSelf(err))
		_ = m.stream.takeFailure()
	}
	return err
}
