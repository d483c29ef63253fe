// Package endpoint is a rank's end of the conversation with all others. It numbers the
// rank's calls, takes each packet to its mailbox, finds out when a wait can never end, and
// shuts the world down. It moves no data. All of it needs the rank's lock.
package endpoint

import (
	"slices"

	"github.com/ferrycomm/ferry/internal/transport"
)

// Endpoint is the state of one rank. Its peers are ranks of the world.
type Endpoint struct {
	Transport transport.Transport
	Rank      int
	Places    []transport.Place
	// Looks counts the steps, offers, receives and requests that the rank has looked at, for tests of how its work grows.
	Looks int

	oneNode, withoutMPI         bool
	spare                       transport.Spare
	ports                       map[uint32]*Mailbox
	lastPort                    uint32
	matching                    matcher
	channels                    map[uint64]*Channel
	tombstones, olderTombstones map[uint64]*tombstone
	outOfStep                   []*Channel
	calls                       *Call // the open ones, newest first
	liveness
	accounts    map[int]*account
	lastAccount *account // is that with lastPeer
	lastPeer    int

	// Packets to and from other ranks, for telling when none is on its way.
	posted, delivered int64
	err               error
}

// New returns the endpoint of a rank.
func New(t transport.Transport, rank int, places []transport.Place) *Endpoint {
	return &Endpoint{
		Transport: t, Rank: rank, Places: places,
		oneNode: !slices.ContainsFunc(places, func(p transport.Place) bool { return p.Node != places[0].Node }),
		ports:   map[uint32]*Mailbox{}, matching: newMatcher(), accounts: map[int]*account{},
		channels: map[uint64]*Channel{}, tombstones: map[uint64]*tombstone{},
		liveness: liveness{Period: Heartbeat, asked: map[int][]inquiry{}, silent: map[int][]inquiry{}},
	}
}

// Err returns why the rank has stopped, or nil. A rank in it is one of the world.
func (e *Endpoint) Err() error { return e.err }

// Stop ends all communication: every wait that is not over returns err.
func (e *Endpoint) Stop(err error) {
	if e.err == nil {
		e.err = err
	}
}

// Check stops the rank, and the others where possible, if the driver or the
// transport has failed in mid-transfer. It reports whether err is nil.
func (e *Endpoint) Check(err error) bool {
	if err != nil && e.err == nil {
		e.err = err
		e.Transport.Abort(err)
	}
	return err == nil
}

// Post takes over a packet. One for this rank never enters the transport.
func (e *Endpoint) Post(to int, p *Packet) transport.Ticket {
	switch {
	case e.err != nil:
		Discard(p)
		return 0
	case to == e.Rank:
		p.From = to
		e.deliver(p)
		return 0
	}
	e.posted++
	ticket, err := e.Transport.Post(to, p)
	e.Check(err)
	return ticket
}

// pollBurst keeps a flood of packets from starving the work that would consume them.
const pollBurst = 64

// Calling reports whether some call is open.
func (e *Endpoint) Calling() bool { return e.calls != nil }

// PollShared is Poll for the packets that come through shared memory, which takes no call of MPI.
func (e *Endpoint) PollShared() (arrived bool) {
	node, ok := e.Transport.(*transport.Node)
	e.withoutMPI = true
	defer func() { e.withoutMPI = false }()
	for i := 0; ok && i < pollBurst && e.err == nil; i++ {
		p, err := node.PollShared()
		if !e.Check(err) || p == nil {
			break
		}
		arrived = true
		e.delivered++
		e.deliver(p)
	}
	return arrived
}

// Poll delivers what has arrived, and reports whether anything had.
func (e *Endpoint) Poll() (arrived bool) {
	for i := 0; i < pollBurst && e.err == nil; i++ {
		p, err := e.Transport.Poll()
		if !e.Check(err) || p == nil {
			break
		}
		arrived = true
		e.delivered++
		// One more poll would cost a small reduction a cache miss. With several
		// nodes it is needed all the same, as only the last one looks at MPI.
		if awaited := e.deliver(p); awaited && e.oneNode {
			break
		}
	}
	return arrived
}

// deliver files a packet, and reports whether its owner waits for nothing else.
// It runs no step, so a step may call it.
func (e *Endpoint) deliver(p *Packet) bool {
	if len(p.Data) < HeaderBytes {
		e.Check(ErrMalformed)
		return false
	}
	switch h := HeaderOf(p); {
	case h.Port != 0:
		if box := e.ports[h.Port]; box != nil {
			return box.put(p)
		}
		Discard(p) // for a transfer that has closed
	case h.Kind == Offer:
		return e.arrive(p, false)
	default:
		e.handleControl(p)
		p.Release()
	}
	return false
}
