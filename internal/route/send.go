package route

import (
	"errors"

	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/sched"
)

// Send is the step that sends a message.
type Send struct {
	end
	way    sender // nil until the receiver has chosen
	eager  eagerSender
	source *source // nil unless a rank of this process may pull

	// These start afresh with each round.
	offered bool
	// unanswered says that the offer needs an answer and has none; accepted says that it was an accept.
	unanswered, accepted bool
	tag                  int  // of the accept
	delayed              bool // it is among the router's delayed
	cut                  bool // the receiver has yet to hear that the message is cut short
}

// NewSend returns the step that sends.
func (r *Router) NewSend(spec Spec) *Send {
	t := new(Send)
	t.init(r, &spec, endpoint.Sending)
	t.eager.t = t
	return t
}

// Start implements sched.Step.
func (t *Send) Start(s *sched.Schedule) sched.State {
	t.begin(s, &s.Out)
	t.offered, t.unanswered, t.accepted, t.box.Owes = false, false, false, true
	if t.fastPath && t.sendAtOnce() {
		if t.ticket != 0 {
			t.passedOn = false
			return sched.Running
		}
		t.active = false
		t.count(t.total)
		return sched.Ended
	}
	t.err = t.fault()
	t.passedOn = t.err != nil
	if t.err == nil && !t.connecting {
		t.total = t.Path.Bytes()
		if !t.bound && t.isEager() {
			t.chooseEager()
		}
	}
	if t.way == &t.eager && !t.Class.Has(gpu.OnDevice) || t.Match == endpoint.Tagged {
		return t.Poll()
	}
	return sched.Running
}

// Poll implements sched.Step.
func (t *Send) Poll() sched.State {
	if t.box.Peek() != nil {
		t.readAnswers()
	}
	if t.closedBy != nil && !t.accepted && (!t.offered || t.unanswered) {
		t.fail(t.closedBy)
	} else if t.unanswered && t.box.Verdict != nil {
		// As with a wrong view, a plan that is closed is an error only for those that expect data.
		t.passedOn = t.Throttled && !t.bound && !t.connecting && errors.Is(t.box.Verdict, fault.ErrClosed)
		t.fail(t.box.Verdict)
	}
	if !t.offered {
		t.offer()
	}
	pushed := t.way == nil || t.connecting || t.way.push()
	if !pushed || !t.offered || t.unanswered || !t.flushed() {
		return sched.Running
	}
	t.source.reset()
	if t.finish() {
		t.closeWay()
	}
	t.fastPath = t.alwaysEager(t.way == &t.eager)
	return sched.Ended
}

// fail ends the round's data with an error that the receiver knows of, or has no use for.
func (t *Send) fail(err error) {
	t.source.withdraw(err)
	t.err, t.total, t.offered, t.unanswered, t.box.Owes = err, 0, true, false, false
	t.box.SetWaiting(false)
}

func (t *Send) closeWay() {
	if t.way != nil {
		t.way.close()
		t.way = nil
	}
}

// offer posts the round's offer, if it can leave.
func (t *Send) offer() {
	ready := t.err != nil || t.way == nil && (!t.router.sameProcess(t.box.Peer) || t.mayTouch()) || t.way != nil && t.way.ready()
	if t.Match == endpoint.Tagged && !t.router.inTurn(t, ready) || !ready {
		return
	}
	call := t.s.Call
	p := t.packet(endpoint.Offer)
	h := endpoint.HeaderOf(p)
	h.Flags, h.Name, h.Format = t.Match, call.Name, t.Format
	h.Channel, h.Seq, h.Step = call.Channel.ID, call.Seq, call.Step+t.Hop
	if t.Match == endpoint.Tagged {
		h.Seq = uint64(t.Tag)
	}
	switch {
	case t.err != nil:
		h.Flags |= carriesError
		p.Data = fault.Append(p.Data, t.err)
	case t.way != nil:
		t.way.fill(p)
	default:
		t.advertise(p)
	}
	h = endpoint.HeaderOf(p)
	t.offered, t.box.Owes = true, false
	if needsAnswer(h.Flags) {
		h.Reply = t.router.Listen(&t.box)
		t.unanswered = !t.accepted
		t.box.SetWaiting(t.unanswered)
	}
	t.post(p)
}

func (t *Send) advertise(p *endpoint.Packet) {
	endpoint.Put(p, offerTerms{bytes: t.Path.Bytes(), class: t.Class, lendable: t.lendable()})
	for _, row := range table {
		if a, ok := row.way.(advertiser); ok && t.ruledOut(row.route) == "" {
			a.advertise(t, p)
		}
	}
}

func (t *Send) readAnswers() {
	// An accept that follows this round's belongs to the next.
	for p := t.box.Peek(); p != nil && (!t.accepted || endpoint.HeaderOf(p).Kind != accept); p = t.box.Peek() {
		switch endpoint.HeaderOf(t.box.Pop()).Kind {
		case accept:
			t.takeAccept(p)
		case done:
			if f, ok := p.Ref.(*gpu.Fence); ok {
				t.s.AddReader(f)
			}
			t.unanswered = false
			t.box.SetWaiting(false)
		case refuse:
			t.fail(t.errorIn(p))
		case closed:
			t.closedBy = t.errorIn(p)
		default:
			t.router.Check(endpoint.ErrMalformed)
		}
		p.Release()
	}
}

func (t *Send) takeAccept(p *endpoint.Packet) {
	terms, rest := endpoint.Get[acceptTerms](endpoint.PayloadOf(p))
	if uint(terms.row) >= uint(len(table)) || uint(terms.reasonBytes) > uint(len(rest)) || terms.chunk <= 0 || t.way == &t.eager {
		t.router.Check(endpoint.ErrMalformed)
		return
	}
	t.peerPort, t.tag = endpoint.HeaderOf(p).Reply, terms.tag
	if !t.bound && t.err == nil {
		t.row, t.chunk, t.reason = int(terms.row), terms.chunk, string(rest[:terms.reasonBytes])
		way, err := table[t.row].sender(t, p, rest[terms.reasonBytes:])
		if err != nil {
			t.postError(unreachable, fault.At(t.rank(), err))
			t.box.SetWaiting(true)
			return
		}
		t.way = way
	}
	t.accepted, t.unanswered = true, false
	t.box.SetWaiting(false)
	if t.connecting {
		t.post(t.packet(confirm))
	}
	t.tellCut()
}

// LetGo implements sched.Borrower. A tagged message goes on from a copy, and any other is cut short.
func (t *Send) LetGo() bool {
	switch {
	case t.Own || t.connecting || t.err != nil || t.offered && t.begun == t.total:
		return true
	case t.Match == endpoint.Tagged && t.router.Err() == nil && !t.mayTouch():
		return false
	case !t.source.withdraw(t.s.GaveUp): // it has been pulled, and the fence after that is on its way
		return !t.unanswered || !t.Class.Has(gpu.OnDevice)
	case t.Match == endpoint.Tagged && t.router.Err() == nil && t.spill():
	default:
		t.err, t.total, t.cut = t.s.GaveUp, t.begun, t.offered
		if !t.offered {
			t.total = 0
		}
		t.tellCut()
	}
	t.source.settle(t)
	return true
}

func (t *Send) tellCut() {
	if t.cut && t.accepted {
		t.cut = false
		p := t.packet(cutShort)
		endpoint.Put(p, t.total)
		p.Data = fault.Append(p.Data, t.err)
		t.post(p)
	}
}

// Prepare leaves alone a path that only another process reads.
func (t *Send) Prepare(pool *gpu.Pool) error {
	if _, exported := t.way.(ipcSender); exported {
		return nil
	}
	return t.end.Prepare(pool)
}

// Close implements sched.Closer. Views that another process has mapped are free only once that has closed too.
func (t *Send) Close(s *sched.Schedule, cause error) bool {
	if t.active || !t.bound {
		return !t.active
	}
	t.hangUp(s, cause)
	if _, exported := t.way.(ipcSender); exported && t.closedBy == nil {
		return false
	}
	t.bound = false
	t.router.Unlisten(&t.box)
	t.closeWay()
	return true
}

// sendQueue is the tagged messages of one Comm to one peer, whose offers leave in order.
type sendQueue struct {
	channel uint64
	peer    int
}

// inTurn reports whether a tagged message's offer leaves now. If not, it keeps its place.
func (r *Router) inTurn(t *Send, ready bool) bool {
	key := sendQueue{t.s.Call.Channel.ID, t.box.Peer}
	waiting := r.delayed[key]
	switch {
	case ready && len(waiting) == 0:
		return true
	case ready && waiting[0] == t && len(waiting) == 1:
		t.delayed = false
		delete(r.delayed, key)
		return true
	case ready && waiting[0] == t:
		t.delayed, r.delayed[key] = false, waiting[1:]
		waiting[1].s.Wake()
		return true
	case !t.delayed:
		t.delayed = true
		r.delayed[key] = append(waiting, t)
	}
	return false
}
