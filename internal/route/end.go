package route

import (
	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/sched"
	"github.com/ferrycomm/ferry/internal/transport"
)

// Spec describes one end of a message.
type Spec struct {
	// Peer is the other end's rank in the world, and Rank its rank in the Comm. A receive may name endpoint.Any.
	Peer, Rank int
	Path       move.Path
	Class      sched.Class
	Format     endpoint.Format
	// Fault, if it points to an error at the start, makes this end take part without data. A sender passes it on.
	Fault *error
	// Report, if not nil, is where this end's error goes, unless a graver one is there.
	Report *error

	// Tag is that of a Tagged message, whose receive may be longer than the message.
	Tag int
	// Match is how the offer finds its receive: Tagged, Unannounced or neither.
	Match endpoint.Flags
	// Hop tells apart the messages of one schedule that need not start in order. It is below endpoint.Hops.
	Hop uint32

	// Synchronous keeps a send from ending before its receive has matched; Throttled, which is for
	// the sends of a plan, does so once in endpoint.RunAhead calls.
	Synchronous, Throttled bool
	// Eager has a host message ride in its offer whatever its length, and Uncounted keeps it out of the traffic.
	Eager, Uncounted bool
	// Unnamed has a receive take its message whatever call the sender is in.
	Unnamed bool
	// Own says that the Path is Ferry's own memory, so the message goes on if the caller gives up.
	Own bool
	// Internal exempts Ferry's own traffic from a forced route.
	Internal bool
	// Indirect, if not empty, is why the data must go through the transport.
	Indirect string

	// Sink, if not nil, supplies a receiver's Path once the length is known.
	Sink func(bytes int) move.Path
	// Take, if not nil, gets an Eager message in place of the Path. It may change the bytes, but not keep them.
	Take func(data []byte)
	// Staging, if not nil, is shared by sends of which only one runs at a time.
	Staging *Staging
}

// The kinds of packet, besides the offer. The package comment says how they are used.
const (
	// From the sender.
	confirm     = endpoint.FirstOfRoute + iota // ends the connecting
	unreachable                                // the payload says why
	filled                                     // Step is a window's slot
	cutShort                                   // the payload is the length that is left, and an error

	// From the receiver.
	accept
	done   // Ref is the fence after a pull, if that is still running
	refuse // the payload is an error
	drained

	// From either end of a bound message. The payload is an error.
	closed
)

const (
	// The payload of an offer is the data, the sender's error, or else its offerTerms.
	carriesData = endpoint.FirstFlagOfRoute << iota
	carriesError
	// wantsDone asks for done even if the data rides in the offer.
	wantsDone
)

// offerTerms starts the payload of an offer that waits for a rendezvous.
type offerTerms struct {
	bytes int
	class sched.Class
	// lendable says that MPI may have the sender's own memory.
	lendable bool
	_        [6]byte
}

// acceptTerms starts the payload of an accept. The reason follows, and then what the way adds.
type acceptTerms struct {
	row, reasonBytes int32
	chunk, tag       int
}

func needsAnswer(f endpoint.Flags) bool { return f&wantsDone != 0 || f&(carriesData|carriesError) == 0 }

// end is what a Send and a Recv have in common.
type end struct {
	Spec
	router   *Router
	box      endpoint.Mailbox
	peerPort uint32

	s     *sched.Schedule
	queue *sched.Queue
	// row is the way's row in the table, and chunk the bytes that it moves at a time.
	row, chunk int
	reason     string

	connecting, bound bool
	fastPath          bool // it is alwaysEager
	hungUp            bool
	closedBy          error // why the other end has closed

	// These start afresh with each round. The bytes up to begun have been taken from, or given to, the Path.
	active       bool
	err          error
	passedOn     bool // the error is not this end's to report
	total, begun int
	ticket       transport.Ticket // of the last packet
	unsent       sched.Place
	spilled      sched.Mark // after the copy of the Path into Ferry's own memory
}

func (t *end) init(r *Router, spec *Spec, role endpoint.Role) {
	t.Spec, t.router, t.box.Role = *spec, r, role
	t.Aim()
}

// Aim must follow a change to the Spec. That of an unbound end may change after a round that has ended well.
func (t *end) Aim() {
	t.box.Peer, t.box.Rank = t.Peer, t.Rank
	t.fastPath = t.alwaysEager(false)
}

// Mailbox implements sched.Talker.
func (t *end) Mailbox() *endpoint.Mailbox { return &t.box }

// Err returns the error of the last round.
func (t *end) Err() error { return t.err }

// Connect has the next round connect the two ends, after which they serve any number of rounds of another schedule.
func (t *end) Connect() { t.connecting, t.fastPath = true, false }

// rank returns this rank in the Comm.
func (t *end) rank() int { return t.s.Call.Channel.Rank }

func (t *end) begin(s *sched.Schedule, queue *sched.Queue) {
	if t.s != s {
		t.s, t.queue, t.box.Owner = s, queue, s
	}
	t.active, t.err, t.total, t.begun = true, nil, 0, 0
}

// fault returns why this end takes part without data, or nil.
func (t *end) fault() error {
	if t.Fault != nil && *t.Fault != nil {
		return *t.Fault
	}
	if t.Own {
		return nil
	}
	return t.s.GaveUp
}

// mayTouch reports whether this end's loops and kernels may start on its views.
// Kernels wait for the caller's prior work by themselves, but the host has to for pinned memory.
func (t *end) mayTouch() bool { return !t.Class.Has(gpu.Pinned) || t.queue.Ready() }

// lendable reports whether MPI may have the view itself. It cannot give that back early, so never in a blocking call.
func (t *end) lendable() bool {
	return t.Class == sched.ClassIn(gpu.OnDevice) && t.Path.InPlace() && (t.Own || t.connecting || !t.s.Blocking)
}

func (t *end) packet(kind endpoint.Kind) *endpoint.Packet {
	p := t.router.NewPacket(kind)
	h := endpoint.HeaderOf(p)
	h.Port, h.Reply = t.peerPort, t.box.Port()
	return p
}

func (t *end) post(p *endpoint.Packet) {
	t.ticket = t.router.Post(t.box.Peer, p)
	t.router.Moved()
}

func (t *end) postError(kind endpoint.Kind, err error) {
	p := t.packet(kind)
	p.Data = fault.Append(p.Data, err)
	t.post(p)
}

// errorIn returns the error that is a packet's payload, blaming the peer unless it names a rank.
func (t *end) errorIn(p *endpoint.Packet) error {
	return fault.At(t.box.Rank, fault.Parse(endpoint.PayloadOf(p)))
}

// flushed reports whether the round needs nothing more from this rank, not even a call of MPI to push out its last packet.
func (t *end) flushed() bool {
	if t.ticket != 0 && !t.router.Transport.Sent(t.ticket) {
		t.s.WakeWhenSent(&t.unsent, t.box.Peer, t.ticket)
		return false
	}
	return t.spilled == 0 || t.queue.Done(t.spilled)
}

// finish ends the round, and reports whether the way has had its last.
func (t *end) finish() (last bool) {
	t.active = false
	switch {
	case t.passedOn:
	case t.err != nil && t.Report != nil:
		*t.Report = fault.Graver(*t.Report, t.err)
	case t.err == nil && t.total > 0:
		t.count(t.total)
	}
	if t.connecting {
		t.connecting, t.bound = false, t.err == nil
	}
	if t.bound {
		return false
	}
	t.peerPort = 0
	t.router.Unlisten(&t.box)
	return true
}

func (t *end) count(bytes int) {
	if !t.Uncounted && t.box.Peer != t.router.Rank {
		t.s.Count(bytes, t.box.Role == endpoint.Sending)
	}
}

// Prepare gets a bound end ready for many rounds: it flattens its path on the host, and copies its lists to the GPU.
func (t *end) Prepare(pool *gpu.Pool) error {
	if t.Class == sched.ClassIn(gpu.Host) {
		t.Path = t.Path.Flattened()
	}
	return t.Path.Prepare(pool)
}

// hangUp tells the other end of a bound message, once, why no further round will come.
func (t *end) hangUp(s *sched.Schedule, cause error) {
	t.box.Owner = s
	if !t.hungUp {
		t.hungUp = true
		t.postError(closed, cause)
	}
	for p := t.box.Pop(); p != nil; p = t.box.Pop() {
		if endpoint.HeaderOf(p).Kind == closed {
			t.closedBy = cause
		}
		endpoint.Discard(p)
	}
}
