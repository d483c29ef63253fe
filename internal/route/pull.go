package route

import (
	"sync"

	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/sched"
)

// pullWay has a receiver in the same process copy straight from the sender's view. The two
// pass each other fences, so the host never waits for the GPU.
type pullWay struct{}

// source is a sender's view, as its offer shows it to a rank of the same process. A nil source is none.
type source struct {
	ctx *gpu.Context

	mu     sync.Mutex
	path   move.Path
	fences []*gpu.Fence // that kernels must wait for
	pulled bool
	// withdrawn, if not nil, is why the view must not be read; undecided says that it may yet come back as a copy.
	withdrawn error
	undecided bool
}

// show puts the round's view into the sender's source.
func (t *Send) show() *source {
	if t.source == nil {
		t.source = &source{ctx: t.router.Ctx}
	}
	s := t.source
	s.mu.Lock()
	defer s.mu.Unlock()
	s.path, s.pulled, s.withdrawn, s.undecided = t.Path, false, nil, false
	if t.Class.OnDevice() {
		s.fences = t.queue.Prerequisites(gpu.ReleaseAll(s.fences))
	}
	return s
}

// withdraw keeps the receiver away until settle or reset, and reports whether that was in time.
func (s *source) withdraw(cause error) bool {
	if s == nil {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.pulled {
		s.withdrawn, s.undecided = cause, true
	}
	return !s.pulled
}

// settle follows withdraw, once the sender has either failed or moved its data.
func (s *source) settle(t *Send) {
	switch {
	case s == nil:
	case t.err == nil:
		t.show()
	default:
		s.reset()
	}
}

// reset ends a round.
func (s *source) reset() {
	if s != nil {
		s.mu.Lock()
		s.fences, s.pulled, s.undecided = gpu.ReleaseAll(s.fences), false, false
		s.mu.Unlock()
	}
}

func (pullWay) advertise(t *Send, offer *endpoint.Packet) {
	if t.router.sameProcess(t.box.Peer) {
		offer.Ref = t.show()
	}
}

func (pullWay) receiver(t *Recv) (receiver, remark) {
	r, theirs := t.router, t.terms.class
	s, shown := t.offer.Ref.(*source)
	switch onDevice := t.Class.OnDevice() && theirs.OnDevice(); {
	case !shown || !onDevice && (t.Class|theirs).Has(gpu.OnDevice):
		return nil, remark{}
	case onDevice && theirs&sched.Mapped != 0 && !r.Ctx.Same(s.ctx):
		return nil, remark{what: "peer access does not cover the sender's memory"}
	case onDevice:
		if err := r.Ctx.Reach(s.ctx); err != nil {
			return nil, remark{what: "there is no peer access between the GPUs", cause: err}
		}
	}
	if t.connecting {
		s.mu.Lock()
		defer s.mu.Unlock()
		if err := s.path.Prepare(r.Pool); err != nil {
			return nil, remark{what: "there is no room for the sender's lists", cause: err}
		}
	}
	t.chunk = t.Got.Bytes
	return &pullReceiver{t: t, source: s}, remark{what: "the ranks are in one process"}
}

func (pullWay) sender(t *Send, _ *endpoint.Packet, _ []byte) (sender, error) {
	return pullSender{t}, nil
}

// pullSender is the sending end, which only shows its view.
type pullSender struct{ t *Send }

func (p pullSender) ready() bool                 { return p.t.mayTouch() }
func (p pullSender) fill(offer *endpoint.Packet) { offer.Ref = p.t.show() }
func (pullSender) push() bool                    { return true }
func (pullSender) close()                        {}

type pullReceiver struct {
	t               *Recv
	source          *source
	moved, answered bool
	mark            sched.Mark
}

func (p *pullReceiver) start()    { p.moved, p.answered, p.mark = false, false, 0 }
func (*pullReceiver) close(error) {}

func (p *pullReceiver) poll() sched.State {
	t := p.t
	switch {
	case p.answered || t.offer == nil || !needsAnswer(endpoint.HeaderOf(t.offer).Flags):
		return sched.Ended
	case !p.moved && (!t.due() || !p.pull()):
		return sched.Running
	case !t.queue.Recorded(p.mark):
		return sched.Issued
	}
	answer := t.packet(done)
	if f := t.queue.Fence(p.mark); f != nil {
		answer.Ref = f.Retain()
	}
	t.post(answer)
	p.answered = true
	return sched.Ended
}

func (p *pullReceiver) pull() bool {
	t, s := p.t, p.source
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.undecided:
		t.s.Wake()
		return false
	case s.withdrawn != nil:
		t.fail(s.withdrawn)
	default:
		t.queue.Await(s.fences...)
		s.pulled, p.mark = true, t.queue.Move(t.Path, s.path, 0, t.total)
	}
	p.moved = true
	return true
}
