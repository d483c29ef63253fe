package sched

import (
	"time"

	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/trace"
)

// Sides is a set of the two sides of a round, its receives and its sends, which can be posted and waited for apart.
type Sides uint8

// The sides.
const (
	Recvs Sides = 1 << iota
	Sends
	Both = Recvs | Sends
)

// Schedule is stages of steps, which run once or in many rounds. Building one needs no lock.
type Schedule struct {
	Engine *Engine
	// Stream is the caller's. Views holds the caller's memory, and Own all else that the steps use.
	Stream     *gpu.Stream
	Views, Own Holds
	// Blocking says that the caller's memory must be free at once if the caller gives up.
	Blocking bool
	// Foreground says that it runs a function of the user's, and so only within the rank's own calls. UsesMPI says that it has a step of MPI's own.
	Foreground, UsesMPI bool
	// Finish, if not nil, is called at the end of each round.
	Finish func()

	// In is the queue that writes the views, and Out the one that reads them.
	In, Out Queue
	// Call is the call that the round is a part of, and Traffic counts the round's messages.
	Call    *endpoint.Call
	Traffic Traffic
	// GaveUp, if not nil, says that the round goes on without the caller and its memory.
	GaveUp error

	stages []stage
	later  int // the number of calls of Later that have yet to run

	open     bool // a round has begun and not ended
	posted   Sides
	first    int  // all stages before this have started
	stageDue bool // a stage may have become ready to start
	fenced   bool // a queue has a new fence, which steps may be waiting for
	active   []activity
	awake    bool
	sending  trace.Span

	// readers are other ranks' kernels that read the views, of which later stages wait for the first readersBefore.
	readers       []*gpu.Fence
	readersBefore int
	coalescing    coalescing
	coalesceUntil time.Duration

	closing                 error
	registered              int // its place in the engine's registered, from 1
	released, viewsReleased bool
	last                    lastFences
}

type stage struct {
	steps []Step
	sides Sides // which must be posted before it starts, and do not end before it does
	after []int
	// unissued counts the steps that later stages wait for.
	unissued         int
	started, dropped bool
}

// activity is a step that has started and not ended.
type activity struct {
	Step
	stage  int32
	issued bool
}

// Init makes the zero Schedule an empty one.
func (s *Schedule) Init(e *Engine, stream *gpu.Stream) {
	s.Engine, s.Stream = e, stream
	s.In.schedule, s.In.other, s.In.phase = s, &s.Out, trace.Unpack
	s.Out.schedule, s.Out.other, s.Out.phase = s, &s.In, trace.Pack
}

// None stands for no stage.
const None = -1

// Add adds a stage, and returns its number. Its steps start, in order, once its sides
// are posted and all steps of the earlier stages that it names are Issued.
func (s *Schedule) Add(sides Sides, after []int, steps ...Step) int {
	s.stages = append(s.stages, stage{steps: steps, sides: sides, after: after})
	return s.Last()
}

// Last returns the number of the last stage, or None.
func (s *Schedule) Last() int { return len(s.stages) - 1 }

// Then adds a stage after the last one, and of the same sides.
func (s *Schedule) Then(steps ...Step) int {
	if len(s.stages) == 0 {
		return s.Add(Both, nil, steps...)
	}
	return s.Add(s.stages[s.Last()].sides, []int{s.Last()}, steps...)
}

// Later has compile add the rest of a schedule that runs once, when the last stage so far has run.
func (s *Schedule) Later(compile func()) {
	s.later++
	s.Then(Func(func() {
		compile()
		s.later--
	}))
}

// Empty takes the steps out of a stage that has not started.
func (s *Schedule) Empty(stage int) { s.stages[stage].steps = nil }

// Growing implements endpoint.Work.
func (s *Schedule) Growing() bool { return s.later > 0 }

// unfinished visits the steps of the round that have not ended.
func (s *Schedule) unfinished(visit func(step Step, started bool)) {
	for _, a := range s.active {
		visit(a.Step, true)
	}
	for i := s.first; s.open && i < len(s.stages); i++ {
		if g := &s.stages[i]; !g.started && !g.dropped {
			for _, step := range g.steps {
				visit(step, false)
			}
		}
	}
}

// Mailboxes implements endpoint.Work.
func (s *Schedule) Mailboxes(visit func(box *endpoint.Mailbox, started bool)) {
	s.unfinished(func(step Step, started bool) {
		if t, ok := step.(Talker); ok {
			visit(t.Mailbox(), started)
		}
	})
}

// Awaited returns the ranks, in the Comm, that the round is waiting for.
func (s *Schedule) Awaited() (ranks []int) {
	s.Mailboxes(func(box *endpoint.Mailbox, started bool) {
		if started && box.Rank != endpoint.Any && box.Peer != s.Engine.Rank {
			ranks = append(ranks, box.Rank)
		}
	})
	return ranks
}

// Count adds a message to the traffic.
func (s *Schedule) Count(bytes int, sent bool) {
	s.Traffic.Count(bytes, sent)
	s.Engine.Traffic.Count(bytes, sent)
}
