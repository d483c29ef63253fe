package route

import (
	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/sched"
)

// Recv is the step that receives a message.
type Recv struct {
	end
	// Got describes the message that it matched.
	Got Envelope

	way      receiver // nil until it is chosen
	eager    eagerReceiver
	decision decision
	// terms is what the sender has said of its memory, and advert what the ways have added.
	terms  offerTerms
	advert []byte

	// These start afresh with each round.
	offer             *endpoint.Packet
	matched, accepted bool
	unconfirmed       bool
	state             sched.State
	held              *held // if the message goes on without its receive
}

// Envelope describes a message that has been offered. Its Peer is a rank of the world.
type Envelope struct {
	Peer, Tag, Bytes int
	Format           endpoint.Format
}

// EnvelopeOf returns the envelope of a tagged offer.
func EnvelopeOf(p *endpoint.Packet) Envelope {
	h := endpoint.HeaderOf(p)
	e := Envelope{p.From, int(h.Seq), len(endpoint.PayloadOf(p)), h.Format}
	if h.Flags&carriesData == 0 {
		e.Bytes = 0
	}
	if h.Flags&(carriesData|carriesError) == 0 {
		terms, _ := endpoint.Get[offerTerms](endpoint.PayloadOf(p))
		e.Bytes = terms.bytes
	}
	return e
}

// NewRecv returns the step that receives.
func (r *Router) NewRecv(spec Spec) *Recv {
	t := new(Recv)
	t.init(r, &spec, endpoint.Receiving)
	t.eager.t = t
	return t
}

// Start implements sched.Step.
func (t *Recv) Start(s *sched.Schedule) sched.State {
	t.begin(s, &s.In)
	t.matched, t.accepted, t.state = false, false, sched.Running
	t.box.Owes = t.Match != endpoint.Tagged
	t.box.SetWaiting(true)
	if t.bound {
		t.total = t.Path.Bytes()
		t.way.start()
		if t.way != &t.eager && t.mayTouch() {
			t.way.poll() // so that the accept leaves before this rank starts to pack
		}
		return sched.Running
	}
	tag := endpoint.Any
	if t.Match == endpoint.Tagged {
		tag = t.Tag
	}
	t.box.Peer, t.box.Rank = t.Peer, t.Rank
	s.Call.Expect(&t.box, s.Call.Step+t.Hop, tag)
	return sched.Running
}

// Poll implements sched.Step.
func (t *Recv) Poll() sched.State {
	if p := t.box.Peek(); t.fastPath && p != nil && t.receiveAtOnce(p) {
		return sched.Ended
	} else if t.fastPath && p == nil && !t.matched && t.closedBy == nil && t.box.Verdict == nil || !t.mayTouch() {
		return sched.Running
	}
	// An offer that follows this round's belongs to the next.
	for p := t.box.Peek(); p != nil && (!t.matched || endpoint.HeaderOf(p).Kind != endpoint.Offer); p = t.box.Peek() {
		t.take(t.box.Pop())
	}
	switch {
	case t.matched:
	case t.closedBy != nil:
		t.fail(t.closedBy)
	case t.box.Verdict != nil && t.Match != endpoint.Tagged: // the user may mean to cancel that
		t.Withdraw(t.box.Verdict)
	case t.way == nil || t.way == &t.eager:
		return sched.Running
	}
	t.state = sched.Ended
	if t.way != nil && !t.connecting {
		t.state = t.way.poll()
	}
	switch {
	case !t.matched || t.unconfirmed:
		t.state = sched.Running
	case t.state != sched.Ended:
	case !t.flushed():
		t.state = sched.Issued
	default:
		t.complete()
	}
	if t.state == sched.Issued && t.err != nil { // later stages must see the error, which is reported at the end
		return sched.Running
	}
	return t.state
}

func (t *Recv) complete() {
	if t.offer != nil {
		endpoint.Discard(t.offer)
		t.offer, t.advert = nil, nil
	}
	t.held.end(t.err)
	if t.finish() {
		t.closeWay(nil)
	}
	t.fastPath = t.alwaysEager(t.way == &t.eager)
}

func (t *Recv) closeWay(cause error) {
	if t.way != nil {
		t.way.close(cause)
		t.way = nil
	}
}

// fail ends the round's data with an error.
func (t *Recv) fail(err error) {
	t.err, t.total, t.matched, t.unconfirmed = err, 0, true, false
	t.box.SetWaiting(false)
}

// Withdraw fails a receive that has not matched, and reports whether it was one.
func (t *Recv) Withdraw(err error) bool {
	if !t.active || t.matched || t.box.Peek() != nil {
		return false
	}
	t.router.Withdraw(&t.box)
	t.fail(err)
	t.s.Wake()
	return true
}

func (t *Recv) take(p *endpoint.Packet) {
	switch kind := endpoint.HeaderOf(p).Kind; {
	case kind == endpoint.Offer:
		t.takeOffer(p)
		return
	case kind == confirm:
		t.unconfirmed = false
	case kind == unreachable && t.way != nil && !t.bound:
		err := t.errorIn(p)
		t.closeWay(err)
		t.decision.decline(remark{what: t.decision.reason.otherwise, cause: err})
		t.decide()
	case kind == cutShort:
		left, rest := endpoint.Get[int](endpoint.PayloadOf(p))
		t.total, t.err = min(t.total, max(left, 0)), fault.Parse(rest)
	case kind == closed:
		t.closedBy = t.errorIn(p)
	default:
		if l, ok := t.way.(taker); ok {
			l.take(p)
		} else {
			t.router.Check(endpoint.ErrMalformed)
		}
	}
	p.Release()
}

func (t *Recv) takeOffer(p *endpoint.Packet) {
	h := endpoint.HeaderOf(p)
	t.offer, t.matched = p, true
	t.box.SetWaiting(false)
	if t.bound {
		if h.Flags&carriesError != 0 {
			t.fail(t.errorIn(p))
		}
		return
	}
	t.peerPort, t.Got = h.Reply, EnvelopeOf(p)
	if t.box.Rank == endpoint.Any {
		t.box.Rank = t.s.Call.Channel.RankOf(p.From)
	}
	if err := t.checkOffer(p); err != nil {
		t.reject(err)
		return
	}
	if t.Sink != nil {
		t.Path = t.Sink(t.Got.Bytes)
	}
	if !t.connecting {
		t.total = t.Got.Bytes
	}
	if h.Flags&carriesData != 0 {
		t.chooseEager()
		return
	}
	t.terms, t.advert = endpoint.Get[offerTerms](endpoint.PayloadOf(p))
	t.decision = decision{}
	t.decide()
}

// checkOffer checks an offer against the receive.
func (t *Recv) checkOffer(p *endpoint.Packet) error {
	h, mine, room, bytes := endpoint.HeaderOf(p), t.s.Call.Name, t.Path.Bytes(), t.Got.Bytes
	var err error
	switch tagged := t.Match == endpoint.Tagged; {
	case h.Name.Row() != mine.Row() && !t.Unnamed:
		err = endpoint.Mismatch(t.box.Rank, h.Name, t.rank(), mine)
	case h.Flags&carriesError != 0:
		err = t.errorIn(p)
	case t.fault() != nil:
		err = t.fault()
	case bytes < 0 || t.Eager && h.Flags&carriesData == 0 && h.Format == t.Format && bytes == room:
		err = endpoint.ErrMalformed
	case h.Format.Type == t.Format.Type && h.Format.Single && !t.Format.Single:
		err = fault.New(fault.ErrMismatch, "its blocks have one element each, but those of rank %d do not", t.rank())
	case h.Format.Type == t.Format.Type && t.Format.Single && !h.Format.Single:
		err = fault.New(fault.ErrMismatch, "its blocks do not have one element each, but those of rank %d do", t.rank())
	case h.Format != t.Format:
		err = fault.New(fault.ErrMismatch, "sent %v, but rank %d expects %v", h.Format, t.rank(), t.Format)
	case t.Sink != nil:
	case bytes > room && tagged:
		err = fault.New(fault.ErrTruncated, "sent %d bytes, but the view of rank %d holds only %d", bytes, t.rank(), room)
	case bytes != room && !tagged:
		err = fault.New(fault.ErrMismatch, "sent %d bytes, but rank %d expects %d", bytes, t.rank(), room)
	}
	if err == nil {
		return nil
	}
	return fault.At(t.box.Rank, err)
}

// reject fails the receive and lets the sender go. The sender gets an error only if it is in another call, or is connecting.
func (t *Recv) reject(err error) {
	t.fail(err)
	switch h := endpoint.HeaderOf(t.offer); {
	case !needsAnswer(h.Flags) || t.peerPort == 0:
	case t.connecting || fault.SeverityOf(err) == fault.Absent:
		t.postError(refuse, err)
	default:
		t.post(t.packet(done))
	}
}

// decide picks the way for an offer, or for one whose sender cannot take the last.
func (t *Recv) decide() {
	t.accepted = false
	if err := t.choose(); err != nil {
		t.fail(err)
		t.postError(refuse, err)
	} else if t.connecting {
		t.unconfirmed = true
		t.accept(0)
	}
}

// accept tells the sender to go on.
func (t *Recv) accept(tag int) {
	t.accepted = true
	t.router.Listen(&t.box)
	p, terms := t.packet(accept), acceptTerms{row: int32(t.row), chunk: max(1, t.chunk), tag: tag}
	if t.bound {
		endpoint.Put(p, terms)
		t.post(p)
		return
	}
	terms.reasonBytes = int32(len(t.reason))
	endpoint.Put(p, terms)
	p.Data = append(p.Data, t.reason...)
	if d, ok := t.way.(describer); ok {
		d.describe(p)
	}
	t.post(p)
}

// due reports whether what has arrived is to be unpacked now. A pipeline must not stall, and a single chunk may wait for other peers'.
func (t *Recv) due() bool { return !t.Class.Has(gpu.OnDevice) || t.total > t.chunk || t.s.Coalesced() }

// Late implements sched.Straggler.
func (t *Recv) Late() bool {
	if !t.active || !t.Class.Has(gpu.OnDevice) || t.state != sched.Running || t.box.Peek() != nil || t.box.Peer == endpoint.Any || !t.router.sameNode(t.box.Peer) {
		return false
	}
	w, pushed := t.way.(awaiter)
	return !t.matched || pushed && w.awaiting()
}

// Arriving reports whether the receive has matched, and still lacks some of its data.
func (t *Recv) Arriving() bool {
	return t.active && t.state == sched.Running && (t.matched || t.box.Peek() != nil)
}

// Delivered reports whether the whole message is in the caller's memory, in the order of the queue.
func (t *Recv) Delivered() bool {
	return t.matched && t.state != sched.Running && t.err == nil && t.held == nil
}

// LetGo implements sched.Borrower. A tagged message is kept for the next receive, and the rest of any other is dropped.
func (t *Recv) LetGo() bool {
	switch {
	case t.Own || t.connecting || t.state != sched.Running:
	case t.Match == endpoint.Tagged && t.router.Err() == nil:
		return t.keep()
	case t.matched:
		t.Path, t.err = nil, fault.Graver(t.err, t.s.GaveUp)
	}
	return true
}

// Close implements sched.Closer.
func (t *Recv) Close(s *sched.Schedule, cause error) bool {
	if t.bound && !t.active {
		t.closeWay(nil)
		if _, mapped := table[t.row].way.(ipcWay); mapped && !t.router.Ctx.Unmapped() {
			s.Wake()
			return false
		}
		t.hangUp(s, cause)
		t.bound = false
		t.router.Unlisten(&t.box)
	}
	return !t.active
}

// Detach implements sched.Detacher.
func (t *Recv) Detach() error {
	if d, ok := t.way.(sched.Detacher); ok {
		return d.Detach()
	}
	return nil
}
