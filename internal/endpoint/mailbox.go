package endpoint

import "github.com/ferrycomm/ferry/internal/transport"

// Any matches all, as the peer or tag of a receive.
const Any = -1

// Owner is what a mailbox belongs to.
type Owner interface {
	// Wake has the owner run soon, and reports whether it waits for just one thing.
	Wake() (alone bool)
}

// Mailbox is where the packets for one end of a message wait. It also tells the endpoint
// whom that end waits for, and whom it still owes a packet.
type Mailbox struct {
	// Peer is the other end's rank in the world, and Rank its rank in the Comm. A receive may name Any.
	Peer, Rank int
	Role       Role
	Owner      Owner
	// Owes says that the other end can still expect its first packet from this one.
	Owes bool
	// Again says that its owner goes on to receive from any rank, whoever its peer is now.
	Again bool
	// Verdict, if not nil, is why the packet that this end has been waiting for will never come.
	Verdict error

	inbox   transport.Queue
	port    uint32
	waiting bool
	silence silence
	// A receive that has not matched is in the queue of this key.
	key queueKey
	tag int
}

// Role is a mailbox's part in its call.
type Role uint8

// The roles.
const (
	Receiving Role = iota
	Sending
	// Joining is a part in one of MPI's collectives, which needs nothing but that the peer makes the call.
	Joining
)

// SetWaiting says whether this end can go on only once the other has answered or started.
func (b *Mailbox) SetWaiting(waiting bool) { b.waiting, b.silence, b.Verdict = waiting, fresh, nil }

// Peek returns the oldest packet, or nil.
func (b *Mailbox) Peek() *Packet { return b.inbox.Peek() }

// Pop removes the oldest packet.
func (b *Mailbox) Pop() *Packet { return b.inbox.Pop() }

// Port returns what peers address the mailbox by, or zero.
func (b *Mailbox) Port() uint32 { return b.port }

func (b *Mailbox) put(p *Packet) (alone bool) {
	b.inbox.Push(p)
	b.silence = fresh
	return b.Owner != nil && b.Owner.Wake()
}

// Listen gives a mailbox a port, unless it has one, and returns that.
func (e *Endpoint) Listen(b *Mailbox) uint32 {
	for b.port == 0 {
		e.lastPort++
		if e.lastPort != 0 && e.ports[e.lastPort] == nil {
			b.port = e.lastPort
			e.ports[b.port] = b
		}
	}
	return b.port
}

// Unlisten closes a mailbox's port, and discards its packets.
func (e *Endpoint) Unlisten(b *Mailbox) {
	if b.port != 0 {
		delete(e.ports, b.port)
		b.port = 0
	}
	for p := b.Pop(); p != nil; p = b.Pop() {
		Discard(p)
	}
}
