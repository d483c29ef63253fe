package task

import (
	"slices"

	"github.com/ferrycomm/ferry/internal/kernels"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/route"
	"github.com/ferrycomm/ferry/internal/sched"
)

// message is one end of a message of the round.
type message struct {
	sched.Message
	m       *member
	link    *link // nil if the rank sends it to itself
	phase   int
	sending bool
	// mine and theirs are the two ends as they describe themselves. Twin is the other, if that is in this process.
	mine, theirs port
	twin         *message

	way    way
	reason string
	// buffer, if not nil, is Ferry's own memory that the message passes through.
	buffer move.Path
	// stamp is the device word that NCCL sends after the data, or receives there.
	stamp uintptr
	// mapping is what a receiver pulls from another process.
	mapping move.Mapping
}

// port is one end of a message, as the other needs to know it. Its offsets are into the rank's page and its device memory.
type port struct {
	Bytes    int
	Wordwise bool
	// InPlace says that NCCL needs no buffer at this end.
	InPlace bool
	// The rank's stream waits for the first value, and the proxy for the second.
	ValuesAt int
	// The rank's kernels wait for the flag.
	FlagAt, MailboxAt int
}

// way is how a stream gets a message to a peer. Each adds its part of the two ends to a phase.
type way interface {
	send(p *phase, x *message)
	recv(p *phase, x *message)
	// waitsForValue reports whether the stream itself does, and not a kernel.
	waitsForValue() bool
	String() string
}

// The ways.
var (
	local   way = localWay{}
	words   way = wordsWay{}
	flags   way = flagsWay{}
	values  way = valuesWay{}
	posted  way = postedWay{}
	proxied way = proxyWay{}
	byNCCL  way = ncclWay{}
)

// wordsBytes is the most that travels as words, which halve the bandwidth.
const wordsBytes = 16 << 10

// choose gives a message its way. Both ends choose the same.
func (x *message) choose() {
	switch l := x.link; {
	case l == nil:
		x.way, x.reason = local, route.OwnEdges
	case l.byNCCL:
		x.way, x.reason = byNCCL, l.reason
	case l.proxied:
		x.way, x.reason = proxied, l.reason
	case l.teamed:
		x.way, x.reason = local, l.reason
	case l.sameGPU && x.small() && slices.ContainsFunc(l.messages, x.answeredBy):
		x.way, x.reason = posted, l.reason+", and small messages go both ways"
	case l.sameGPU:
		x.way, x.reason = values, l.reason
	case x.small():
		x.way, x.reason = words, l.reason+", and the message is small"
	default:
		x.way, x.reason = flags, l.reason
	}
}

func (x *message) small() bool { return x.mine.Wordwise && x.theirs.Wordwise }

func (x *message) answeredBy(back *message) bool { return back.sending != x.sending && back.small() }

// source returns what a receiver reads, in the sender's memory.
func (x *message) source() move.Path {
	switch {
	case x.twin == nil:
		return x.mapping.Path
	case x.twin.buffer != nil:
		return x.twin.buffer
	}
	return x.twin.Path
}

// offer has a sender signal that its data can be read: at once or, if that has a buffer, when it has been packed.
func (x *message) offer(p *phase, ready kernels.Flag) {
	if x.buffer == nil {
		p.sending.firstSignals = append(p.sending.firstSignals, ready)
		return
	}
	p.sending.Add(x.buffer, x.Path)
	p.sending.lastSignals = append(p.sending.lastSignals, ready)
}

func (x *message) ownFlag() kernels.Flag {
	return kernels.Flag{Address: uint64(x.m.flags) + uint64(x.mine.FlagAt)}
}

func (x *message) peerFlag(signal uint32) kernels.Flag {
	return kernels.Flag{Address: uint64(x.link.flags) + uint64(x.theirs.FlagAt), Signal: signal}
}

func (x *message) ownValue() uintptr { return x.m.page.Dev + uintptr(x.mine.ValuesAt) }

// localWay is a plain move, since one launch serves both ends.
type localWay struct{}

func (localWay) send(*phase, *message)     {}
func (localWay) recv(p *phase, x *message) { p.receiving.Add(x.Path, x.source()) }
func (localWay) waitsForValue() bool       { return false }
func (localWay) String() string            { return "one launch" }

// wordsWay has the sender store words, each with the round's number, into a mailbox that the receiver polls.
// The mailbox of a round is used again two rounds later. By then the receiver must have begun the round between,
// which its own words show. If it sends none, it sends a credit.
type wordsWay struct{}

func (x *message) mailbox() move.Mailbox {
	box := move.Mailbox{Addr: x.m.flags + uintptr(x.mine.MailboxAt), Half: move.MailboxHalf(x.mine.Bytes)}
	if x.sending {
		box.Addr = x.link.flags + uintptr(x.theirs.MailboxAt)
	}
	return box
}

func (x *message) needsCredit() bool { return !slices.ContainsFunc(x.link.messages, x.answeredBy) }

func (wordsWay) send(p *phase, x *message) {
	p.sending.Put(x.mailbox(), x.Path)
	if credit := x.ownFlag(); x.needsCredit() {
		credit.Lag = 1
		p.sending.firstWaits = append(p.sending.firstWaits, credit)
	}
}

func (wordsWay) recv(p *phase, x *message) {
	p.receiving.Get(x.Path, x.mailbox())
	if x.needsCredit() {
		p.sending.firstSignals = append(p.sending.firstSignals, x.peerFlag(kernels.SignalCredit))
	}
}

func (wordsWay) waitsForValue() bool { return false }
func (wordsWay) String() string      { return "words" }

// flagsWay has the receiver's kernel wait until the sender is ready, pull, and tell the sender's kernel that it is done.
type flagsWay struct{}

func (flagsWay) send(p *phase, x *message) {
	x.offer(p, x.peerFlag(kernels.SignalRound))
	p.receiving.lastWaits = append(p.receiving.lastWaits, x.ownFlag())
}

func (flagsWay) recv(p *phase, x *message) {
	l := p.receiving
	l.Add(x.Path, x.source())
	l.firstWaits, l.lastSignals = append(l.firstWaits, x.ownFlag()), append(l.lastSignals, x.peerFlag(kernels.SignalRound))
}

func (flagsWay) waitsForValue() bool { return false }
func (flagsWay) String() string      { return "flags" }

// valuesWay is flagsWay for processes that take turns on a GPU, where a kernel that waited would use up its time slice. Their streams wait instead.
type valuesWay struct{}

func (x *message) peerValue(signal uint32) kernels.Flag {
	return kernels.Flag{Address: uint64(x.link.page.Dev) + uint64(x.theirs.ValuesAt), Signal: signal}
}

func (valuesWay) send(p *phase, x *message) {
	x.offer(p, x.peerValue(kernels.SignalOne))
	p.done = append(p.done, x.ownValue())
}

func (valuesWay) recv(p *phase, x *message) {
	p.receiving.Add(x.Path, x.source())
	p.ready, p.receiving.lastSignals = append(p.ready, x.ownValue()), append(p.receiving.lastSignals, x.peerValue(kernels.SignalOne))
}

func (valuesWay) waitsForValue() bool { return true }
func (valuesWay) String() string      { return "wait-values" }

// postedWay is wordsWay for such processes. The sender does not wait to hear that its data has been read, which would cost each
// process a second time slice. So it may be a round ahead: even and odd rounds have a part of the value each, which the receiver's kernel clears.
type postedWay struct{}

func (postedWay) send(p *phase, x *message) {
	p.sending.Put(x.mailbox(), x.Path)
	p.sending.lastSignals = append(p.sending.lastSignals, x.peerValue(kernels.SignalPosted))
}

func (postedWay) recv(p *phase, x *message) {
	p.receiving.Get(x.Path, x.mailbox())
	p.posted = append(p.posted, x.ownValue())
	p.receiving.firstSignals = append(p.receiving.firstSignals, kernels.Flag{Address: uint64(x.ownValue()), Signal: kernels.SignalTaken})
}

func (postedWay) waitsForValue() bool { return true }
func (postedWay) String() string      { return "words and a wait-value" }

// proxyWay is valuesWay with the rank's own proxy for a peer, and a pinned buffer at each end.
type proxyWay struct{}

func (x *message) proxyValue() kernels.Flag {
	return kernels.Flag{Address: uint64(x.ownValue()) + valueBytes, Signal: kernels.SignalOne}
}

func (proxyWay) send(p *phase, x *message) {
	x.offer(p, x.proxyValue())
	p.done = append(p.done, x.ownValue())
}

func (proxyWay) recv(p *phase, x *message) {
	p.receiving.Add(x.Path, x.buffer)
	p.ready, p.receiving.lastSignals = append(p.ready, x.ownValue()), append(p.receiving.lastSignals, x.proxyValue())
}

func (proxyWay) waitsForValue() bool { return true }
func (proxyWay) String() string      { return "a host thread" }
