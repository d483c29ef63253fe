package route

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/sched"
	"github.com/ferrycomm/ferry/internal/sys/shm"
)

// windowWay has the sender pack each chunk into a free slot of a window, and post filled.
// The receiver unpacks the slot, and posts drained.
type windowWay struct{ kind windowKind }

const noIPC = "CUDA IPC failed"

type windowKind uint8

const (
	hostWindow windowKind = iota
	deviceWindow
	// wideWindow is for a message that fills it, between processes on one GPU. There each refill costs both of them a time slice.
	wideWindow
	// trialWindow is a tiny one on the device, which only shows whether CUDA IPC works.
	trialWindow
	windowKinds
)

// window is one end of the fixed buffer through which one rank sends to another
// on its node. The receiver owns the memory, and the sender the slots.
type window struct {
	addr gpu.Addr
	name windowName
	// err says why the window cannot be used. That is tried only once.
	err error

	segment *shm.Segment
	buffer  *gpu.Buffer
	mapping *gpu.Import

	busy [depth]bool
	box  endpoint.Mailbox // for the sender's drained
	line sched.Line       // of the messages that wait for a slot
}

type windowName struct {
	segment shm.Name
	export  gpu.Export
}

// widening is how many times as large as a device window a wide one is.
const widening = 4

func (r *Router) slotBytes(kind windowKind) int {
	return [...]int{r.Limits.HostSlot, r.Limits.DeviceSlot, widening * r.Limits.DeviceSlot, 1}[kind]
}

// inbound returns the window from a peer, making it at first use.
func (r *Router) inbound(from int, kind windowKind, class sched.Class) (*window, error) {
	w, bytes := &r.peer(from).in[kind], depth*r.slotBytes(kind)
	switch {
	case w.err != nil || w.addr != gpu.Addr{}:
	case kind == hostWindow:
		w.segment, w.err = r.shared.Create(bytes)
		if w.err == nil {
			w.addr, w.name.segment = gpu.AddrOf(w.segment.Data), w.segment.Name
		}
	default:
		w.buffer, w.err = r.Pool.Get(gpu.OnDevice, bytes)
		if w.err == nil {
			w.addr = w.buffer.Addr
		}
		if w.err == nil && !r.sameProcess(from) {
			w.name.export, _, w.err = r.Ctx.Export(w.addr.Dev)
		}
	}
	return w, w.ready(r, class)
}

// describe names the window in an accept.
func (w *window) describe(r *Router, accept *endpoint.Packet) {
	endpoint.Put(accept, w.name)
	accept.Ref = deviceMemory{r.Ctx, w.addr.Dev}
}

// deviceMemory is a window as a rank of the same process sees it.
type deviceMemory struct {
	ctx  *gpu.Context
	addr uintptr
}

// outbound returns the window that an accept names, mapping it at first use.
func (t *Send) outbound(kind windowKind, accept *endpoint.Packet, extra []byte) (*window, error) {
	r := t.router
	w := &r.peer(t.box.Peer).out[kind]
	w.name, _ = endpoint.Get[windowName](extra)
	switch theirs, shown := accept.Ref.(deviceMemory); {
	case w.err != nil || w.addr != gpu.Addr{}:
	case kind == hostWindow:
		w.segment, w.err = r.shared.Open(w.name.segment)
		if w.err == nil {
			w.addr = gpu.AddrOf(w.segment.Data)
		}
	case shown && r.sameProcess(t.box.Peer):
		w.addr.Dev, w.err = theirs.addr, r.Ctx.Reach(theirs.ctx)
	default:
		w.mapping, w.err = r.Ctx.Import(w.name.export)
		if w.err == nil {
			w.addr.Dev = w.mapping.Dev
		}
	}
	return w, w.ready(r, t.Class)
}

// ready reports whether a message of the class can use the window. For kernels, it pins a host window.
func (w *window) ready(r *Router, class sched.Class) error {
	if w.err != nil || w.addr.Dev != 0 || !class.Has(gpu.OnDevice) {
		return w.err
	}
	dev, err := r.Ctx.Register(w.addr.Host, len(w.segment.Data))
	if err != nil {
		return fmt.Errorf("pinning shared memory: %w", err)
	}
	w.addr.Dev = dev
	return nil
}

// close unmaps the window. Device memory that it owns goes with the pool.
func (w *window) close(r *Router) error {
	var errs []error
	if w.segment != nil && w.addr.Dev != 0 {
		errs = append(errs, r.Ctx.Unregister(w.addr.Host))
	}
	if w.segment != nil {
		errs = append(errs, w.segment.Close())
	}
	if w.mapping != nil {
		errs = append(errs, w.mapping.Close())
	}
	w.segment, w.mapping = nil, nil
	return errors.Join(errs...)
}

func (way windowWay) receiver(t *Recv) (receiver, remark) {
	r, peer := t.router, t.box.Peer
	works, fails := "a window in shared memory", "shared memory failed"
	switch {
	case way.kind != hostWindow && (!t.Class.OnDevice() || !t.terms.class.OnDevice()):
		return nil, remark{}
	case way.kind == wideWindow && (t.connecting || !r.takesTurnsWith(peer) || t.Got.Bytes < depth*r.slotBytes(wideWindow)):
		return nil, remark{}
	case way.kind == deviceWindow && r.sameProcess(peer):
		works, fails = "a window in the receiver's GPU", "peer access failed"
	case way.kind != hostWindow:
		works, fails = "a window over CUDA IPC", noIPC
	case t.small() && t.forced() == Auto && peer != r.Rank:
		return nil, remark{what: "the message is small enough to ride in its header"}
	}
	w, err := r.inbound(peer, way.kind, t.Class)
	if err != nil {
		return nil, remark{what: fails, cause: err}
	}
	t.chunk = r.slotBytes(way.kind)
	return &windowReceiver{t: t, window: w}, remark{what: works, otherwise: fails}
}

func (way windowWay) sender(t *Send, accept *endpoint.Packet, extra []byte) (sender, error) {
	w, err := t.outbound(way.kind, accept, extra)
	if err != nil {
		return nil, err
	}
	t.router.Listen(&w.box)
	w.box.Owner = &w.line
	return &windowSender{t: t, window: w}, nil
}

type windowSender struct {
	t      *Send
	window *window
	pipeline
	packed, filled int
	turn           sched.Place
}

func (*windowSender) ready() bool           { return true }
func (*windowSender) fill(*endpoint.Packet) {}
func (s *windowSender) close()              { s.turn.Leave() }

func (s *windowSender) push() bool {
	t, w := s.t, s.window
	for p := w.box.Pop(); p != nil; p = w.box.Pop() {
		w.busy[endpoint.HeaderOf(p).Step%depth] = false
		p.Release()
	}
	s.turn.Leave()
	switch slot := slices.Index(w.busy[:], false); {
	case !t.accepted || !t.offered || s.packed >= t.chunks() || !t.mayTouch():
	case slot < 0:
		w.line.Join(&s.turn, t.s)
	default:
		w.busy[slot] = true
		c := s.place(&t.end, s.packed, w.addr, slot*t.chunk)
		c.slot, c.mark = slot, t.queue.Move(c.part[:], t.Path, c.lo(), c.hi())
		s.packed, t.begun = s.packed+1, c.hi()
		t.s.Wake()
	}
	if slices.Contains(w.busy[:], false) {
		w.line.Wake()
	}
	for ; s.filled < s.packed && t.queue.Done(s.at(s.filled).mark); s.filled++ {
		p := t.packet(filled)
		h := endpoint.HeaderOf(p)
		h.Step, h.Reply = uint32(s.at(s.filled).slot), w.box.Port()
		t.post(p)
	}
	if s.filled < t.chunks() || s.filled < s.packed {
		return false
	}
	if t.flushed() {
		s.packed, s.filled = 0, 0
		return true
	}
	return false
}

type windowReceiver struct {
	t      *Recv
	window *window
	port   uint32 // for drained
	pipeline
	arrived, unpacked, drained int
}

func (r *windowReceiver) start() { r.arrived, r.unpacked, r.drained = 0, 0, 0 }

func (r *windowReceiver) awaiting() bool { return r.arrived == 0 }

func (r *windowReceiver) describe(accept *endpoint.Packet) { r.window.describe(r.t.router, accept) }

func (r *windowReceiver) close(cause error) {
	if w := r.window; cause != nil {
		w.buffer.Release()
		w.buffer, w.err = nil, cause
	}
}

func (r *windowReceiver) take(p *endpoint.Packet) {
	t, h := r.t, endpoint.HeaderOf(p)
	if h.Kind != filled || h.Step >= depth || r.arrived >= min(t.chunks(), r.drained+depth) {
		t.router.Check(endpoint.ErrMalformed)
		return
	}
	r.place(&t.end, r.arrived, r.window.addr, int(h.Step)*t.chunk).slot = int(h.Step)
	r.arrived, r.port = r.arrived+1, h.Reply
}

func (r *windowReceiver) poll() sched.State {
	t := r.t
	if !t.accepted && t.total > 0 {
		t.accept(0)
	}
	for ; r.unpacked < r.arrived && t.due(); r.unpacked++ {
		c := r.at(r.unpacked)
		c.mark, t.begun = t.queue.Move(t.Path, c.part[:], c.lo(), c.hi()), c.hi()
	}
	for ; r.drained < r.unpacked && t.queue.Done(r.at(r.drained).mark); r.drained++ {
		p := t.router.NewPacket(drained)
		h := endpoint.HeaderOf(p)
		h.Step, h.Port = uint32(r.at(r.drained).slot), r.port
		t.post(p)
	}
	return t.progress(r.unpacked, r.drained)
}
