package endpoint

import (
	"time"

	"github.com/ferrycomm/ferry/internal/fault"
)

// A wait for a rank that is in another call, has given up, has closed the channel or has
// returned would never end. To find that out at no cost to a healthy run, a rank that waits
// has a heartbeat. At each it sends a probe to the peers that have been silent since the last,
// listing what it waits for. The peer sends a verdict on each of those that will never come,
// and then says that it has answered. Packets keep their order, so no verdict overtakes what
// it denies.

const (
	// Heartbeat is the usual time between beats.
	Heartbeat = 100 * time.Millisecond
	// One verdict is often the first of a chain, so a few beats follow it that are so much quicker.
	quickBeats, quicker = 8, 50
)

type liveness struct {
	// Period is the time between beats. No verdict depends on it.
	Period time.Duration
	// Verdicts counts the verdicts that the rank has received.
	Verdicts int
	// asked holds, by peer, the probe that is out, and silent the one that a beat is making.
	asked, silent map[int][]inquiry
	// quick is the number of quick beats to come, and next the time of the next beat.
	quick int
	next  time.Duration
	// left says that the rank starts nothing more, and allLeft that no rank does.
	left, allLeft bool
	// neighbors are the ranks in the node's other processes, once the rank has left and so waits for all.
	neighbors []int
}

// silence is how long a mailbox has been waiting.
type silence uint8

const (
	fresh silence = iota
	seen          // since the last heartbeat
	asked         // since the probe that is out
)

// question is what a probe says of a wait.
type question struct {
	channel, seq uint64
	step         uint32
	name         Name
	role         Role
	_            byte
}

type inquiry struct {
	question
	box     *Mailbox
	channel *Channel
}

// ErrDied is the error of a peer whose process is gone.
var ErrDied = fault.New(fault.ErrAborted, "its process has ended")

// Heartbeat beats if that is due, and returns how long it is until the next. Busy says that the rank has work that polls.
func (e *Endpoint) Heartbeat(now time.Duration, busy bool) time.Duration {
	if now < e.next || e.err != nil {
		return max(e.Period/quicker, e.next-now)
	}
	e.next = now + e.Period
	if e.quick > 0 {
		e.next = now + e.Period/quicker
		e.quick--
	}
	if !e.allLeft || busy { // or else the probes would keep the world from ending
		e.probe()
	}
	return e.next - now
}

func (e *Endpoint) probe() {
	silent := e.silent
	defer clear(silent)
	for c := e.calls; c != nil; c = c.next {
		if c.Work == nil {
			continue
		}
		c.Work.Mailboxes(func(box *Mailbox, started bool) {
			switch {
			case !started || box.Peer == Any || box.Peer == e.Rank:
			case box.silence == fresh:
				box.silence = seen
			case box.waiting && box.Verdict == nil && box.Peek() == nil && e.asked[box.Peer] == nil:
				box.silence = asked
				q := question{channel: c.Channel.ID, seq: c.Seq, step: c.Step, name: c.Name, role: box.Role}
				silent[box.Peer] = append(silent[box.Peer], inquiry{q, box, c.Channel})
			case silent[box.Peer] == nil:
				silent[box.Peer] = nil
			}
		})
	}
	for peer, inquiries := range silent {
		if e.checkAlive(peer) && inquiries != nil {
			p := e.NewPacket(probe)
			for _, i := range inquiries {
				Put(p, i.question)
			}
			e.asked[peer] = inquiries
			e.Post(peer, p)
		}
	}
	if !e.allLeft { // none can have ended in order yet
		for _, peer := range e.neighbors {
			e.checkAlive(peer)
		}
	}
}

func (e *Endpoint) checkAlive(peer int) bool {
	return e.Places[peer].Node != e.Places[e.Rank].Node || !e.Transport.Lost(peer) || e.Check(fault.At(peer, ErrDied))
}

// handleControl takes a packet that is for the endpoint itself.
func (e *Endpoint) handleControl(p *Packet) {
	switch h := HeaderOf(p); h.Kind {
	case probe:
		e.answer(p)
	case verdict:
		if inquiries := e.asked[p.From]; int(h.Step) < len(inquiries) {
			e.takeVerdict(inquiries[h.Step], p)
		}
	case answered:
		for _, i := range e.asked[p.From] {
			i.box.silence = min(i.box.silence, seen)
		}
		delete(e.asked, p.From)
	case gaveUp:
		if ch := e.channels[h.Channel]; ch != nil && sameEpoch(ch.seq+1, h.Seq) && h.Seq&epochEnd != epochEnd {
			ch.heard = fault.Parse(PayloadOf(p))
		}
	case disorder:
		if ch := e.channels[h.Channel]; ch != nil && ch.isAhead(h.Seq) {
			ch.disorder(fault.Parse(PayloadOf(p)))
		}
	case credit:
		e.account(p.From).spent -= int(h.Seq)
	default:
		e.Check(ErrMalformed)
	}
}

// tell sends a peer an error about a call.
func (e *Endpoint) tell(peer int, kind Kind, channel, seq uint64, err error) {
	p := e.NewPacket(kind)
	HeaderOf(p).Channel, HeaderOf(p).Seq = channel, seq
	p.Data = fault.Append(p.Data, err)
	e.Post(peer, p)
}

// alert has the next few heartbeats come quickly.
func (e *Endpoint) alert() { e.quick, e.next = quickBeats, 0 }
