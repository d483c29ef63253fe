package route

import (
	"context"

	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/sched"
)

// bulkWay hands the chunks to the transport, on a tag that the receiver has picked and posted its
// receives for. They are in staging buffers, since MPI must get no host memory of the caller's.
type bulkWay struct {
	// aware is the way that gives MPI device memory.
	aware bool
}

const noStaging = "there is no staging buffer"

func (w bulkWay) receiver(t *Recv) (receiver, remark) {
	r, peer := t.router, t.box.Peer
	b := &bulkReceiver{t: t}
	t.chunk = r.Limits.StagedChunk
	if w.aware {
		if why, fit := b.checkAware(); !fit {
			return nil, why
		}
		t.chunk = r.Limits.AwareChunk
		if t.terms.lendable && t.lendable() {
			t.chunk = r.Limits.Bulk
		}
	}
	if err := b.open(&t.end, w.aware, t.Got.Bytes); err != nil {
		return nil, remark{what: noStaging, cause: err}
	}
	b.tags = &r.peer(peer).tags
	if b.trial != nil {
		return b, remark{otherwise: noIPC}
	}
	return b, remark{otherwise: noStaging}
}

// checkAware reports whether the message may take the aware way.
func (b *bulkReceiver) checkAware() (why remark, fit bool) {
	t, r, peer := b.t, b.t.router, b.t.box.Peer
	switch {
	case t.forced() == Aware:
	case !(t.Class | t.terms.class).Has(gpu.OnDevice):
		return remark{}, false
	case !r.Places[r.Rank].Aware:
		return remark{what: r.Unaware}, false
	case !r.Places[peer].Aware:
		return remark{what: "the sender's MPI is not CUDA-aware"}, false
	case r.sameNode(peer) && !r.sameProcess(peer) && t.Class.OnDevice() && t.terms.class.OnDevice():
		// MPI would use CUDA IPC, and some abort if that fails.
		w, err := r.inbound(peer, trialWindow, t.Class)
		if err != nil {
			return remark{what: noIPC, cause: err}, false
		}
		b.trial = w
	}
	return remark{}, true
}

func (w bulkWay) sender(t *Send, accept *endpoint.Packet, extra []byte) (sender, error) {
	if len(extra) > 0 {
		if _, err := t.outbound(trialWindow, accept, extra); err != nil {
			return nil, err
		}
	}
	b := &bulkSender{t: t}
	if err := b.open(&t.end, w.aware, t.Path.Bytes()); err != nil {
		return nil, err
	}
	return b, nil
}

// bulkEnd is the memory that one end's chunks pass through.
type bulkEnd struct {
	pipeline
	// inPlace says that MPI has the view itself. Otherwise the chunks are in a space of the staging.
	inPlace bool
	space   gpu.Space
	staging *Staging
	own     Staging
	// A long staged message of a GPU is also packed in device memory, span bytes at a time. So one short
	// kernel serves many chunks, and the copy engines take those across the bus. Kernels that crossed it
	// themselves would hold multiprocessors meanwhile, and each would have to get past the solver's.
	span   int
	packed [1]move.Part
}

func (b *bulkEnd) open(t *end, aware bool, bytes int) error {
	b.staging, b.inPlace, b.space = &b.own, aware && t.lendable(), gpu.CHeap
	if t.Staging != nil {
		b.staging = t.Staging
	}
	switch {
	case b.inPlace:
		return nil
	case aware && t.Class.OnDevice():
		b.space = gpu.OnDevice
	case t.Class.Has(gpu.OnDevice):
		b.space = gpu.Pinned
	}
	if err := b.staging.reserve(t.router.Pool, b.space, min(bytes, depth*t.chunk)); err != nil {
		return err
	}
	span := max(1, t.router.Limits.AwareChunk/t.chunk) * t.chunk
	if !aware && t.Class.OnDevice() && bytes > t.chunk && !t.Path.InPlace() && b.staging.reserve(t.router.Pool, gpu.OnDevice, min(bytes, span)) == nil {
		b.span = span // without that memory, kernels cross the bus
	}
	return nil
}

func (b *bulkEnd) next(t *end, i int) *chunk {
	if b.inPlace {
		return b.place(t, i, t.Path[0].Base, t.Path[0].Offset+i*t.chunk)
	}
	return b.place(t, i, b.staging.buffers[b.space].Addr, i%depth*t.chunk)
}

// spanOf returns the packed device memory that a chunk passes through, and whether the chunk is its first.
func (b *bulkEnd) spanOf(t *end, c *chunk) (span move.Path, first bool) {
	first = c.lo()%b.span == 0
	if first {
		t.queue.Separate()
		b.packed[0] = move.Part{Walk: move.Flat(b.staging.buffers[gpu.OnDevice].Addr, 0, min(b.span, t.total-c.lo())), At: c.lo()}
	}
	return b.packed[:], first
}

// transferred reports whether the transport has finished with a chunk, and has the step polled again if not.
func (t *end) transferred(c *chunk) bool {
	if c.op == nil {
		return t.router.Err() == nil
	}
	ended, err := c.op.Test()
	if ended {
		c.op = nil
		t.router.Moved()
	}
	t.s.Wake()
	return t.router.Check(err) && ended
}

type bulkSender struct {
	bulkEnd
	t                        *Send
	filled, posted, finished int
}

func (*bulkSender) ready() bool           { return true }
func (*bulkSender) fill(*endpoint.Packet) {}
func (b *bulkSender) close()              { b.own.Release() }

// push does not wait for the accept before it packs, so a bound message packs beside the solver's kernels.
func (b *bulkSender) push() bool {
	t := b.t
	if t.router.WithoutMPI() {
		t.s.Wake()
		return false
	}
	b.postSends()
	if b.filled < min(t.chunks(), b.finished+depth) && t.mayTouch() && (!b.inPlace || t.queue.Ready()) {
		c := b.next(&t.end, b.filled)
		if !b.inPlace {
			b.pack(c)
		}
		b.filled, t.begun = b.filled+1, c.hi()
		t.s.Wake()
		b.postSends()
	}
	if b.finished < t.chunks() || b.filled > 0 && !t.queue.Done(b.at(b.filled-1).mark) || !t.flushed() {
		return false
	}
	b.filled, b.posted, b.finished = 0, 0, 0
	return true
}

func (b *bulkSender) pack(c *chunk) {
	t, src := b.t, b.t.Path
	if b.span > 0 {
		span, first := b.spanOf(&t.end, c)
		if first {
			t.queue.Move(span, t.Path, c.lo(), span.Bytes())
			t.queue.Separate()
		}
		src = span
	}
	c.mark = t.queue.Move(c.part[:], src, c.lo(), c.hi())
}

func (b *bulkSender) postSends() {
	t := b.t
	for ; t.accepted && t.offered && b.posted < min(b.filled, t.chunks()) && t.queue.Done(b.at(b.posted).mark); b.posted++ {
		c := b.at(b.posted)
		var err error
		c.op, err = t.router.Transport.Send(t.box.Peer, t.tag, c.addr(), c.hi()-c.lo())
		if !t.router.Check(err) {
			return
		}
	}
	for b.finished < b.posted && t.transferred(b.at(b.finished)) {
		b.finished++
	}
}

type bulkReceiver struct {
	bulkEnd
	t     *Recv
	trial *window // that the sender must be able to map, or nil
	tags  *tags
	tag   int
	turn  sched.Place // among those that wait for one
	// tagged says that it has the tag.
	tagged                              bool
	posted, arrived, unpacked, finished int
}

func (b *bulkReceiver) start() { b.posted, b.arrived, b.unpacked, b.finished = 0, 0, 0, 0 }

func (b *bulkReceiver) awaiting() bool { return b.arrived == 0 }

func (b *bulkReceiver) describe(accept *endpoint.Packet) {
	if b.trial != nil {
		b.trial.describe(b.t.router, accept)
	}
}

func (b *bulkReceiver) poll() sched.State {
	t := b.t
	if t.router.WithoutMPI() {
		t.s.Wake()
		return sched.Running
	}
	if !t.router.Check(b.cancelRecvs(t.chunks())) {
		return sched.Running
	}
	b.turn.Leave()
	b.postRecvs()
	if b.tags.spare(t.router.Limits.Tags) {
		b.tags.line.Wake()
	}
	for t.matched && b.arrived < b.posted && t.transferred(b.at(b.arrived)) { // data follows the offer, so until then there is no need to poll
		b.arrived++
	}
	for ; b.unpacked < b.arrived && (b.inPlace || t.due()); b.unpacked++ {
		if !b.inPlace {
			b.unpack(b.at(b.unpacked))
		}
		t.begun = b.at(b.unpacked).hi()
	}
	for b.finished < b.unpacked && t.queue.Done(b.at(b.finished).mark) {
		b.finished++
		t.s.Wake() // to post the next receive
	}
	state := t.progress(b.unpacked, b.finished)
	if state == sched.Ended {
		b.returnTag()
	}
	return state
}

// postRecvs posts the receives that there is room for, and tells the sender of the first.
func (b *bulkReceiver) postRecvs() {
	t, r := b.t, b.t.router
	if b.posted == t.chunks() || b.inPlace && !t.queue.Ready() {
		return
	}
	if !b.tagged {
		b.tag, b.tagged = b.tags.take(r.Limits.Tags, !t.matched)
	}
	if !b.tagged {
		if t.matched {
			b.tags.line.Join(&b.turn, t.s)
		}
		return
	}
	for ; b.posted < min(t.chunks(), b.finished+depth); b.posted++ {
		c := b.next(&t.end, b.posted)
		var err error
		c.op, err = r.Transport.Recv(t.box.Peer, b.tag, c.addr(), c.hi()-c.lo())
		if !r.Check(err) {
			return
		}
	}
	if !t.accepted {
		t.accept(b.tag)
	}
}

func (b *bulkReceiver) unpack(c *chunk) {
	t := b.t
	if b.span == 0 {
		c.mark = t.queue.Move(t.Path, c.part[:], c.lo(), c.hi())
		return
	}
	span, _ := b.spanOf(&t.end, c)
	c.mark = t.queue.Move(span, c.part[:], c.lo(), c.hi())
	if c.hi() == span.Bytes() {
		t.queue.Separate()
		c.mark = max(c.mark, t.queue.Move(t.Path, span, span[0].At, c.hi()))
	}
}

// cancelRecvs takes back the receives from chunk n on, which the sender will never match. After
// an error the transport may still write them, so the rank must stop.
func (b *bulkReceiver) cancelRecvs(n int) error {
	for ; b.posted > max(n, b.arrived); b.posted-- {
		c := b.at(b.posted - 1)
		op := c.op
		c.op = nil
		if op == nil {
			continue
		}
		if err := op.Cancel(); err != nil {
			return err
		}
		if err := gpu.Poll(context.Background(), op.Test); err != nil {
			return err
		}
	}
	return nil
}

func (b *bulkReceiver) returnTag() {
	if b.tagged {
		b.tags.free, b.tagged = append(b.tags.free, b.tag), false
		b.tags.line.Wake()
	}
}

func (b *bulkReceiver) close(cause error) {
	b.turn.Leave()
	if cause != nil && b.trial != nil {
		b.trial.err = cause
	}
	if b.t.router.Check(b.cancelRecvs(0)) {
		b.returnTag()
		b.own.Release()
	}
	if b.tags.spare(b.t.router.Limits.Tags) { // it may have been woken for one
		b.tags.line.Wake()
	}
}

// Detach implements sched.Detacher.
func (b *bulkReceiver) Detach() error {
	if b.t.router.Err() != nil {
		return nil
	}
	return b.cancelRecvs(0)
}

// tags is the bulk tags for receives from one peer: those in free, and all from unused on.
type tags struct {
	unused int
	free   []int
	line   sched.Line
}

func (g *tags) spare(limit int) bool { return g.unused-len(g.free) < limit }

// take returns a free tag. A receive whose sender may be far off takes
// one only from the first half, so that matched messages can always go on.
func (g *tags) take(limit int, early bool) (int, bool) {
	if early {
		limit /= 2
	}
	if !g.spare(limit) {
		return 0, false
	}
	if n := len(g.free) - 1; n >= 0 {
		tag := g.free[n]
		g.free = g.free[:n]
		return tag, true
	}
	g.unused++
	return g.unused - 1, true
}
