package route

import (
	"slices"

	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/sched"
)

// eagerWay has the message ride in its offer, which is faster than any handshake. Device data passes
// through a pinned buffer. The receiver of a bound message chooses it, and the sender of any other.
type eagerWay struct {
	// These limit it to empty messages, to host messages within a process, or to offers that go through shared memory.
	empty, local, shared bool
}

const noPinned = "there is no pinned buffer"

// small reports whether a message that is connecting could be eager.
func (t *Recv) small() bool { return t.connecting && t.Got.Bytes <= t.router.Limits.Inline }

func (w eagerWay) receiver(t *Recv) (receiver, remark) {
	why := remark{otherwise: noPinned}
	switch {
	case !t.small() || w.empty && t.Got.Bytes > 0 || w.shared && !t.router.Transport.Shares(t.box.Peer):
		return nil, remark{}
	case w.local && (!t.router.sameProcess(t.box.Peer) || t.box.Peer == t.router.Rank || (t.Class | t.terms.class).Has(gpu.OnDevice)):
		return nil, remark{}
	case w.local:
		why.what = "the message rides in its header, within one process"
	case w.empty:
		why.what = "the message is empty"
	case w.shared:
		why.what = "the message rides in its header, through shared memory"
	}
	t.chunk = t.Got.Bytes
	if err := t.eager.reserve(&t.end, t.Got.Bytes); err != nil {
		return nil, remark{what: noPinned, cause: err}
	}
	return &t.eager, why
}

func (eagerWay) sender(t *Send, _ *endpoint.Packet, _ []byte) (sender, error) {
	return &t.eager, t.eager.reserve(&t.end, t.Path.Bytes())
}

// isEager decides whether an unbound send is eager.
func (t *Send) isEager() bool {
	r := t.router
	switch {
	case t.Eager || t.total == 0:
		return true
	case t.total > r.Limits.Inline:
		return false
	case t.box.Peer == r.Rank:
		return t.Match != 0
	case t.needsCredit() && !r.HasCredit(t.box.Peer, t.total):
		return false
	case t.forced() == Staged || t.Indirect != "" && t.forced() != Aware:
		return true
	}
	// A pull within the process costs the host no wait for the GPU. A user's
	// small message is eager all the same, so that it never waits for its receive.
	return t.forced() == Auto && (t.Match != 0 || !t.Class.OnDevice() || !r.sameProcess(t.box.Peer))
}

// needsCredit reports whether the receiver might hold the message for long.
func (t *Send) needsCredit() bool { return t.Match == endpoint.Tagged && t.box.Peer != t.router.Rank }

func (t *Send) chooseEager() {
	if err := t.eager.reserve(&t.end, t.total); err != nil {
		t.err, t.total = fault.At(t.rank(), err), 0
		return
	}
	t.way = &t.eager
}

func (t *Recv) chooseEager() {
	if err := t.eager.reserve(&t.end, t.total); err != nil {
		t.reject(fault.At(t.rank(), err))
		return
	}
	t.way, t.chunk = &t.eager, t.total
}

// bounce is where an eager message lies flat: in its packet or, for kernels, in a pinned buffer.
type bounce struct {
	pinned *gpu.Buffer
	flat   []move.Part // a single one
	// moved says that the round's move has been made or queued.
	moved bool
	mark  sched.Mark
}

func (b *bounce) reserve(t *end, bytes int) (err error) {
	if t.Class.Has(gpu.OnDevice) && bytes > 0 {
		b.pinned, err = t.router.Pool.Get(gpu.Pinned, bytes)
	}
	return err
}

func (b *bounce) over(addr gpu.Addr, offset, bytes int) move.Path {
	if b.flat == nil {
		b.flat = make([]move.Part, 1)
	}
	b.flat[0].Walk = move.Flat(addr, offset, bytes)
	return b.flat
}

func (b *bounce) release() {
	if b.pinned != nil {
		b.pinned.Release()
		b.pinned = nil
	}
}

type eagerSender struct {
	bounce
	t *Send
}

func (e *eagerSender) ready() bool {
	t := e.t
	if e.pinned == nil {
		return t.mayTouch()
	}
	if !e.moved && t.mayTouch() {
		e.moved, e.mark = true, t.queue.Move(e.over(e.pinned.Addr, 0, t.total), t.Path, 0, t.total)
	}
	return e.moved && t.queue.Done(e.mark)
}

func (e *eagerSender) fill(p *endpoint.Packet) {
	t, h := e.t, endpoint.HeaderOf(p)
	h.Flags |= carriesData
	if t.Synchronous || t.Throttled && h.Seq%endpoint.RunAhead == 0 {
		h.Flags |= wantsDone
	}
	if t.needsCredit() && !t.router.Spend(t.box.Peer, t.total) {
		h.Flags |= wantsDone
	} else if t.needsCredit() {
		h.Flags |= endpoint.OnCredit
	}
	t.begun = t.total
	e.pack(p, t.total)
}

func (e *eagerSender) pack(p *endpoint.Packet, bytes int) {
	switch t := e.t; {
	case bytes == 0:
	case e.pinned != nil:
		p.Data = append(p.Data, e.pinned.Bytes(bytes)...)
	case t.Path.InPlace():
		t.queue.Touch()
		p.Data = append(p.Data, t.Path[0].Addr().Bytes(bytes)...)
	default:
		p.Data = slices.Grow(p.Data, bytes)[:endpoint.HeaderBytes+bytes]
		t.queue.Move(e.over(gpu.AddrOf(p.Data), endpoint.HeaderBytes, bytes), t.Path, 0, bytes)
	}
}

func (e *eagerSender) push() bool {
	if e.moved && e.t.offered && e.t.queue.Done(e.mark) { // after a failure it may not be
		e.moved = false
	}
	return !e.moved
}

func (e *eagerSender) close() { e.release() }

type eagerReceiver struct {
	bounce
	t *Recv
}

func (e *eagerReceiver) poll() sched.State {
	t := e.t
	if !e.moved && t.offer != nil && endpoint.HeaderOf(t.offer).Flags&carriesData != 0 {
		if !t.due() {
			return sched.Running
		}
		e.moved, e.mark = true, 0
		if data := endpoint.PayloadOf(t.offer); len(data) != t.total {
			t.router.Check(endpoint.ErrMalformed)
		} else if t.total > 0 && t.Path != nil {
			e.unpack(data)
		}
		if endpoint.HeaderOf(t.offer).Flags&wantsDone != 0 {
			t.post(t.packet(done))
		}
	}
	if e.mark != 0 && !t.queue.Done(e.mark) {
		return sched.Issued
	}
	return sched.Ended
}

func (e *eagerReceiver) unpack(data []byte) {
	switch t := e.t; {
	case t.Take != nil:
		t.Take(data)
	case e.pinned != nil:
		copy(e.pinned.Bytes(len(data)), data)
		e.mark = t.queue.Move(t.Path, e.over(e.pinned.Addr, 0, len(data)), 0, len(data))
	case t.Path.InPlace():
		t.queue.Touch()
		copy(t.Path[0].Addr().Bytes(len(data)), data)
	default:
		t.queue.Move(t.Path, e.over(gpu.AddrOf(data), 0, len(data)), 0, len(data))
	}
}

func (e *eagerReceiver) start() { e.moved, e.mark = false, 0 }

func (e *eagerReceiver) close(error) {
	e.start()
	e.release()
}

// A scalar reduction or a small bound round on the host takes under a microsecond, and taking
// each message through all its states would be half of that. So an end whose messages are always
// eager, and on the host, does its usual round in one go. The packets are the same.

// alwaysEager reports whether the end can take that fast path.
func (t *end) alwaysEager(connectedEager bool) bool {
	switch {
	case t.Class != sched.ClassIn(gpu.Host) || len(t.Path) == 0 || t.Match == endpoint.Unannounced || t.Synchronous || t.Sink != nil:
		return false
	case t.bound:
		return connectedEager
	}
	return t.Eager || t.Path.Bytes() <= t.router.Limits.Inline && t.box.Peer != t.router.Rank && t.forced() == Auto
}

// sendAtOnce is the fast path of a send. It reports whether it has posted the offer, which may still have to leave the transport.
func (t *Send) sendAtOnce() bool {
	call := t.s.Call
	if t.box.Peek() != nil || t.closedBy != nil || t.fault() != nil || t.Throttled && call.Seq%endpoint.RunAhead == 0 {
		return false
	}
	bytes, flags, seq := t.Path.Bytes(), carriesData, call.Seq
	if t.Match == endpoint.Tagged {
		if len(t.router.delayed) > 0 || !t.router.Spend(t.box.Peer, bytes) {
			return false
		}
		flags, seq = flags|endpoint.Tagged|endpoint.OnCredit, uint64(t.Tag)
	}
	p := t.router.NewPacket(endpoint.Offer)
	h := endpoint.HeaderOf(p)
	h.Flags, h.Name, h.Step, h.Channel, h.Seq = flags, call.Name, call.Step+t.Hop, call.Channel.ID, seq
	h.Port, h.Format = t.peerPort, t.Format
	t.eager.pack(p, bytes)
	t.total, t.begun, t.offered, t.box.Owes = bytes, bytes, true, false
	t.ticket = t.router.Post(t.box.Peer, p)
	return true
}

// receiveAtOnce is the fast path of a receive. If the oldest packet is just the offer that it expects, it ends the round and reports true.
func (t *Recv) receiveAtOnce(p *endpoint.Packet) bool {
	h, data := endpoint.HeaderOf(p), endpoint.PayloadOf(p)
	room := t.Path.Bytes()
	fits := len(data) == room || t.Match == endpoint.Tagged && len(data) > 0 && len(data) < room
	if h.Kind != endpoint.Offer || h.Flags != carriesData|t.Match || t.matched || !fits ||
		!t.bound && (h.Format != t.Format || h.Name.Row() != t.s.Call.Name.Row() || t.fault() != nil) {
		return false
	}
	if t.Match == endpoint.Tagged {
		t.Got = Envelope{p.From, int(h.Seq), len(data), h.Format}
	}
	t.eager.unpack(data)
	t.router.Recycle(t.box.Pop())
	t.active = false
	t.count(len(data))
	return true
}
