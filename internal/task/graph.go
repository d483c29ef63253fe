package task

import (
	"context"
	"errors"
	"slices"

	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
)

// replay is the rounds that a graph of Ferry's has on a stream. It is also the graph's first gpu.Cue: host work between its pieces.
//
// The only rank of a process captures its rounds like any kernel, and the cue counts them. Other ranks have to
// meet. So their graphs are cut at each call of a task, and joined into one when they first meet with them.
type replay struct {
	s      *stream
	g      *gpu.Graph
	rounds []*member // in the order of their starts
	cut    bool
	// playing says that a launch has got past this cue.
	playing bool
	// joints holds those of which it is the lowest rank's part, and over says that its graph is closed. The lock guards both.
	joints []*joint
	over   bool
}

// call is a call of a task, as a cue.
type call struct {
	m    *member
	part Part
}

// capture adds a part of a round to a graph of Ferry's that is being captured. It needs the stream's callMu.
func (m *member) capture(ctx context.Context, part Part, in capture) error {
	s, g := m.stream, in.own
	if err := m.refusal(in); err != nil {
		return err
	}
	m.keepFor(g)
	if s.recording == nil {
		s.recording = &replay{s: s, g: g, cut: len(m.rank.ranks) > 1}
		g.Note(s.recording)
		g.Keep(s.recording)
	}
	r := s.recording
	if part != Wait {
		r.rounds = append(r.rounds, m)
	}
	if !r.cut {
		return m.queue(ctx, part, in)
	}
	if !m.alone() {
		g.Join(func(ctx context.Context) (bool, error) { return r.launchJointly(ctx, m) })
	}
	if part == Start {
		m.open(in)
	} else {
		m.forget()
	}
	return g.Cut(call{m, part})
}

// Captured implements gpu.Watcher.
func (s *stream) Captured(g *gpu.Graph) (err error) {
	s.callMu.Lock()
	defer s.callMu.Unlock()
	s.recording = nil
	for len(s.open) > 0 && s.open[0].startedIn.own == g {
		s.open[0].forget()
		err = fault.Invalid("a task's round was started in the capture, but not waited for")
	}
	return err
}

var errOpen = fault.Invalid("a round on this stream has been started: call its EnqueueWait first")

// Play implements gpu.Cue.
func (r *replay) Play(ctx context.Context) error {
	r.s.callMu.Lock()
	defer r.s.callMu.Unlock()
	r.playing = false
	if len(r.s.open) > 0 {
		return errOpen
	}
	if !r.cut {
		if err := r.s.paceNCCL(ctx, r.rounds...); err != nil {
			return err
		}
		if err := r.s.rank.admit(r.rounds...); err != nil {
			return err
		}
		r.s.noteLaunch(r.rounds)
	}
	r.playing = true
	return nil
}

// Missed implements gpu.Cue. The rank is now somewhere within the graph, and its peers cannot know where.
func (r *replay) Missed(cause error) {
	s := r.s
	s.callMu.Lock()
	defer s.callMu.Unlock()
	for r.playing && len(s.open) > 0 {
		_ = s.open[0].abandon() // the cause says more
	}
	s.rank.mu.Lock()
	defer s.rank.mu.Unlock()
	switch cause := s.rank.blameSelf(cause); {
	case !r.playing:
		return
	case r.cut:
		s.fail(cause)
	default:
		s.abort(cause)
	}
	_ = s.takeFailure()
}

// Play implements gpu.Cue.
func (c call) Play(ctx context.Context) error {
	s := c.m.stream
	s.callMu.Lock()
	defer s.callMu.Unlock()
	if c.part != Wait {
		if err := s.Pace(ctx); err != nil {
			return err
		}
	}
	return c.m.queue(ctx, c.part, capture{})
}

// Missed implements gpu.Cue.
func (call) Missed(error) {}

// launchJointly goes with the whole graph to the meeting of the first task that has one.
func (r *replay) launchJointly(ctx context.Context, first *member) (bool, error) {
	r.s.callMu.Lock()
	defer r.s.callMu.Unlock()
	if len(r.s.open) > 0 {
		return false, errOpen
	}
	return first.meet(ctx, r.s.Stream, r)
}

// End implements gpu.Ender.
func (r *replay) End() {
	r.s.rank.mu.Lock()
	joints := r.joints
	r.joints, r.over = nil, true
	r.s.rank.mu.Unlock()
	for _, j := range joints {
		_ = j.free() // launches that are queued still run, and a dead context has said so already
	}
}

// Release implements gpu.Releaser.
func (*replay) Release() {}

// joint returns the graph of all the members' graphs, or nil if they do not fit together.
func (t *meeting) joint() (*joint, error) {
	if slices.ContainsFunc(t.members, func(m *member) bool { return m.seat.graph == nil }) {
		return nil, nil //nolint:nilnil // that is no failure
	}
	owner := t.members[0].seat.graph
	j, stale := owner.find(t)
	var err error
	for _, old := range stale {
		err = errors.Join(err, old.free())
	}
	if j == nil && err == nil {
		j = t.join()
		owner.s.rank.mu.Lock()
		owner.joints = append(owner.joints, j)
		owner.s.rank.mu.Unlock()
	}
	if err != nil || j.executables == nil {
		return nil, err
	}
	return j, nil
}

// find returns the joint of the graphs in a meeting, if there is one, and takes out those with a part that is closed.
func (r *replay) find(t *meeting) (found *joint, stale []*joint) {
	r.s.rank.mu.Lock()
	defer r.s.rank.mu.Unlock()
	r.joints = slices.DeleteFunc(r.joints, func(j *joint) bool {
		if slices.EqualFunc(j.parts, t.members, func(part *replay, m *member) bool { return part == m.seat.graph }) {
			found = j
		}
		over := slices.ContainsFunc(j.parts, func(part *replay) bool { return part.over })
		if over {
			stale = append(stale, j)
		}
		return over
	})
	return found, stale
}
