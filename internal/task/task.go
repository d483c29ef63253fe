package task

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/ncclcomm"
	"github.com/ferrycomm/ferry/internal/sched"
	"github.com/ferrycomm/ferry/internal/transport"
)

// Task is the user's handle on a member.
type Task struct {
	m     *member
	watch group.Watch
}

// member is one rank's part of a task.
type member struct {
	*sched.Round
	rank *Rank
	// comm has the task's ranks, and its ID. It carries nothing, but keeps the world open.
	comm    *group.Comm
	id      uint64
	stream  *stream
	meeting *meeting
	team    *team
	links   []*link
	// nccl, if not nil, moves the data of some links.
	nccl      *ncclcomm.Comm
	transfers int           // in a round
	failedAt  time.Duration // when nccl was first seen to have failed
	// messages is all of the round's, in order of their phases.
	messages []*message
	page     page
	// flags is the device memory in which its kernels wait. Exposed says that peers may have mapped that, and the page.
	flags   uintptr
	exposed bool
	own     sched.Holds

	// The stream's callMu guards these.
	closed     bool
	graphs     map[*gpu.Graph]bool // those that keep it
	started    bool
	startedIn  capture
	puttingOff atomic.Bool // it has the context put off its waits, while a round is open
	fork, join uintptr     // events

	// users counts the handle and Ferry's graphs. Those of other libraries are foreign.
	users    int
	foreign  []gpu.Gone
	replayed atomic.Bool // a foreign graph has captured it
	// queued is the last round that the host has queued, not counting those of foreign graphs.
	queued atomic.Uint32
	report report
	early  transport.Queue // notices that have come while it was being made
	seat   seat
	stage  stage

	// The rank's tidyMu guards these.
	tail    *gpu.Fence // after its last round
	closing bool       // its Comms are closed, or about to be
}

func (m *member) lastQueued() round { return round(m.queued.Load()) }

// Part is what a call queues of a round.
type Part uint8

// The parts.
const (
	Start Part = 1 << iota
	Wait
	Whole = Start | Wait
)

var errNil = fault.Invalid("the task is nil")

func (t *Task) isNil() bool { return t == nil || t.m == nil }

// Queue queues a part of a round. The name goes before its errors.
func (t *Task) Queue(ctx context.Context, name string, part Part) error {
	if t.isNil() {
		return fault.In(name, errNil)
	}
	defer runtime.KeepAlive(t)
	m, s := t.m, t.m.stream
	s.callMu.Lock()
	defer s.callMu.Unlock()
	if m.OnHost != nil {
		return m.runOnHost(ctx, name, part)
	}
	if m.closed {
		return fault.In(name, fault.Closed("task"))
	}
	defer m.rank.startedProxy.Load().runInline()
	return m.blame(name, m.queueOrCapture(ctx, part))
}

// blame readies an error, whose rank counts in the world, to leave a public call.
func (m *member) blame(name string, err error) error {
	if err == nil {
		return nil
	}
	return m.comm.Blame(name, m.comm.Adopt(err))
}

// checkPart reports whether a part of a round can come next.
func (m *member) checkPart(part Part) error {
	switch {
	case m.stream.Closed():
		return fault.Closed("stream")
	case m.started && part != Wait:
		return fault.Invalid("a round has been started: call EnqueueWait first")
	case !m.started && part == Wait:
		return fault.Invalid("no round has been started: call EnqueueStart first")
	}
	return nil
}

// runOnHost is Queue on the CPU.
func (m *member) runOnHost(ctx context.Context, name string, part Part) error {
	s, g := m.stream, m.stream.Launching()
	if m.closed && g == nil || !m.keepFor(g) {
		return fault.In(name, fault.Closed("task"))
	}
	if err := s.Failure(); err != nil {
		return m.blame(name, err)
	}
	if err := m.checkPart(part); err != nil {
		return fault.In(name, err)
	}
	open, err := m.OnHost.Run(ctx, name, part&Start != 0, part&Wait != 0)
	m.started = open || part == Start && err == nil
	if err != nil && !open {
		m.rank.mu.Lock()
		defer m.rank.mu.Unlock()
		s.fail(fault.ForWorld(err))
		_ = s.takeFailure()
	}
	return err
}

// keepFor has a graph, which may be nil, keep the task. It reports whether that has users left.
func (m *member) keepFor(g *gpu.Graph) bool {
	if m.graphs[g] {
		return true
	}
	m.rank.mu.Lock()
	defer m.rank.mu.Unlock()
	if g != nil && m.users > 0 {
		m.users++
		m.graphs[g] = true
		g.Keep(graphUse{m, g})
	}
	return m.users > 0
}

// graphUse is a graph's hold on a task.
type graphUse struct {
	m *member
	g *gpu.Graph
}

func (u graphUse) End() {
	u.m.stream.callMu.Lock()
	delete(u.m.graphs, u.g)
	u.m.stream.callMu.Unlock()
	u.m.drop()
}

func (graphUse) Release() {}

// Err returns the failure of the task's stream.
func (t *Task) Err(name string) error {
	if t.isNil() {
		return fault.In(name, errNil)
	}
	return t.m.blame(name, t.m.stream.Failure())
}

// Close gives up the handle.
func (t *Task) Close() error {
	if t.isNil() {
		return nil
	}
	t.watch.Stop()
	return t.m.close()
}

func (m *member) close() (err error) {
	s := m.stream
	s.callMu.Lock()
	was := m.closed
	m.closed = true
	if m.started && m.OnHost == nil {
		err = m.abandon()
	}
	s.callMu.Unlock()
	if was {
		return nil
	}
	s.KeepForGraphs(func() gpu.Releaser {
		m.rank.mu.Lock()
		defer m.rank.mu.Unlock()
		m.users++
		return gpu.ReleaseFunc(m.drop)
	})
	m.drop()
	m.rank.startedProxy.Load().runInline()
	return err
}

// String describes the rank's messages.
func (t *Task) String() string {
	if t.isNil() {
		return "no task"
	}
	if t.m.OnHost != nil {
		return "task on the CPU" + t.m.OnHost.String()
	}
	text := "task, " + t.m.team.summary
	for _, sending := range [...]bool{true, false} {
		for _, x := range t.m.messages {
			if x.sending == sending {
				text += sched.Describe(sending, x.Rank, x.Path.Bytes(), x.way.String(), x.reason)
			}
		}
	}
	return text
}
