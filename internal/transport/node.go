package transport

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/ferrycomm/ferry/internal/sys/shm"
)

// Node is a transport that sends the packets for processes of its own node through
// shared memory, which takes a fraction of MPI's time. All else goes to another
// transport, and so do the packets for a process whose memory cannot be mapped.
//
// Each process has one segment, with a ring for each of the others to write to.
// Only the rings that are in use are polled, or take any memory.
type Node struct {
	Transport
	ranks, index int // the number of ranks in the world, and this one's on the node
	own          inbox
	neighbors    []neighbor // by index
	byRank       map[int]*neighbor
	last         *neighbor // the one that was posted to last

	changes  uint32      // the header's count when the states were last scanned
	mappedBy int         // the number of ranks that have mapped their ring in this inbox
	readable []*neighbor // those whose rings are in use
	turn     int         // which of them is polled first
	backlog  []*neighbor // those with packets that wait for room
	polls    uint
	spare    Spare

	mu     sync.Mutex // keeps Claim and Close apart
	closed bool
}

// inbox is a process's segment: a header, the states, and then a ring for each process of the node.
type inbox struct {
	*shm.Segment
	header *inboxHeader
	// states has an entry for each process of the node, which that one writes.
	states []atomic.Uint32
}

// inboxHeader starts a segment.
type inboxHeader struct {
	// changes counts the changes of the states.
	changes atomic.Uint32
	// claimed says that some process has won Node.Claim.
	claimed atomic.Bool
}

// The states of a ring.
const (
	unmapped = iota
	mapped
	inUse
)

type neighbor struct {
	inbox
	rank    int
	state   uint32 // of its ring in this process's segment
	in, out ring
	partial *Packet

	// waiting holds packets for which there was no room, and rest what is left of the first.
	waiting      Queue
	rest         []byte
	posted, sent uint64
}

// ringsAt returns the offset of the first ring in a segment.
func ringsAt(processes int) int { return (cacheLine + 4*processes + 4095) &^ 4095 }

// NewSegment makes the shared memory of one of a node's processes.
func NewSegment(source shm.Source, processes int) (*shm.Segment, error) {
	return source.Create(ringsAt(processes) + processes*ringSpan)
}

func newInbox(s *shm.Segment, processes int) inbox {
	return inbox{s, (*inboxHeader)(unsafe.Pointer(&s.Data[0])), unsafe.Slice((*atomic.Uint32)(unsafe.Pointer(&s.Data[cacheLine])), processes)}
}

func (p inbox) ring(index int) ring { return newRing(p.Data[ringsAt(len(p.states))+index*ringSpan:]) }

func (p inbox) announce(index int, state uint32) {
	p.states[index].Store(state)
	p.header.changes.Add(1)
}

// Resident is one of a node's processes. Its Name is zero if it has no segment.
type Resident struct {
	Rank int
	Name shm.Name
}

// OnNode takes over a rank's transport and its segment. The residents are the same
// on all of the node's processes. Unless carry is set, no packet goes through shared memory.
func OnNode(far Transport, source shm.Source, own *shm.Segment, residents []Resident, rank, ranks int, carry bool) *Node {
	n := &Node{
		Transport: far, ranks: ranks, own: newInbox(own, len(residents)), neighbors: make([]neighbor, len(residents)),
		index: slices.IndexFunc(residents, func(r Resident) bool { return r.Rank == rank }), byRank: map[int]*neighbor{},
	}
	for i, r := range residents {
		b := &n.neighbors[i]
		b.rank, b.in = r.Rank, n.own.ring(i)
		if i == n.index || r.Name.Bytes != own.Name.Bytes {
			continue
		}
		segment, err := source.Open(r.Name)
		if err != nil { // as in a container of its own; the other transport serves
			continue
		}
		b.inbox = newInbox(segment, len(residents))
		if carry {
			b.out, n.byRank[r.Rank] = b.ring(n.index), b
			b.announce(n.index, mapped)
		}
	}
	return n
}

// A ticket of the node's own holds nodeTicket, the neighbor's index and the packet's number.
const (
	nodeTicket   Ticket = 1 << 63
	ticketPacket        = 1 << 46
)

// Post implements Transport.
func (n *Node) Post(to int, p *Packet) (Ticket, error) {
	b := n.last
	if b == nil || b.rank != to {
		b = n.byRank[to]
		if b == nil {
			return n.Transport.Post(to, p)
		}
		n.last = b
	}
	b.posted++
	if b.posted == 1 {
		b.announce(n.index, inUse)
	}
	if b.waiting.Peek() == nil {
		b.rest = b.out.write(p.Data)
		if len(b.rest) == 0 {
			b.sent++
			n.spare.Keep(p)
			return 0, nil
		}
		n.backlog = append(n.backlog, b)
	}
	b.waiting.Push(p)
	index, _ := slices.BinarySearchFunc(n.neighbors, to, func(b neighbor, rank int) int { return b.rank - rank })
	return nodeTicket | Ticket(index)*ticketPacket | Ticket(b.posted), nil
}

// flush writes what has waited for room, and reports whether that was all.
func (b *neighbor) flush() bool {
	for {
		b.rest = b.out.write(b.rest)
		if len(b.rest) > 0 {
			return false
		}
		b.sent++
		b.waiting.Pop().Release()
		if b.waiting.Peek() == nil {
			return true
		}
		b.rest = b.waiting.Peek().Data
	}
}

// Sent implements Transport.
func (n *Node) Sent(t Ticket) bool {
	if t&nodeTicket == 0 {
		return t == 0 || n.Transport.Sent(t)
	}
	return n.neighbors[(t&^nodeTicket)/ticketPacket].sent >= uint64(t%ticketPacket)
}

// fallbackEvery is the number of polls after which the other transport is polled even if it brings no
// packets: MPI's own requests, and the program's, go on only inside its calls.
const fallbackEvery = 512

// Poll implements Transport.
func (n *Node) Poll() (*Packet, error) {
	// Busy rings must not starve the other transport, so it sometimes goes first.
	n.polls++
	if n.polls%fallbackEvery == 0 {
		if p, err := n.Transport.Poll(); p != nil || err != nil {
			return p, err
		}
	}
	if p, err := n.pollRings(false); p != nil || err != nil || n.mappedBy == n.ranks-1 {
		return p, err
	}
	return n.Transport.Poll()
}

// PollShared is Poll for the neighbors that can be answered through shared memory too.
func (n *Node) PollShared() (*Packet, error) { return n.pollRings(true) }

func (n *Node) pollRings(mutual bool) (*Packet, error) {
	if len(n.backlog) > 0 {
		n.backlog = slices.DeleteFunc(n.backlog, (*neighbor).flush)
	}
	n.scanStates()
	for range n.readable {
		n.turn++
		if n.turn >= len(n.readable) {
			n.turn = 0
		}
		if b := n.readable[n.turn]; b.in.ready() && (!mutual || b.out.data != nil) {
			if p, err := b.read(&n.spare); p != nil || err != nil {
				return p, err
			}
		}
	}
	return nil, nil
}

// read returns the next packet, or nil if some of it has yet to come.
func (b *neighbor) read(spare *Spare) (*Packet, error) {
	p := b.partial
	b.partial = nil
	if p == nil {
		p = spare.Take()
		p.From = b.rank
	}
	for more := true; more; more = b.in.ready() {
		if whole, err := b.in.read(p); err != nil {
			return nil, err
		} else if whole {
			return p, nil
		}
	}
	b.partial = p
	return nil, nil
}

// scanStates notes which rings have been mapped, and which have come into use.
func (n *Node) scanStates() {
	changes := n.own.header.changes.Load()
	if changes == n.changes {
		return
	}
	n.changes = changes
	for i := range n.neighbors {
		b, state := &n.neighbors[i], n.own.states[i].Load()
		if b.state == unmapped && state != unmapped {
			n.mappedBy++
		}
		if b.state != inUse && state == inUse {
			n.readable = append(n.readable, b)
		}
		b.state = state
	}
}

// Shares implements Transport.
func (n *Node) Shares(rank int) bool {
	b := n.byRank[rank]
	return b != nil && b.state != unmapped
}

// Lost implements Transport.
func (n *Node) Lost(rank int) bool {
	i := slices.IndexFunc(n.neighbors, func(b neighbor) bool { return b.rank == rank })
	return i >= 0 && n.neighbors[i].Segment != nil && n.neighbors[i].Orphaned()
}

// Claim reports true to the first of the node's processes that calls it, and needs
// nothing of the others. Any goroutine may call it at any time; after Close it reports true.
func (n *Node) Claim() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed {
		return true
	}
	for i := range n.index {
		if b := &n.neighbors[i]; b.Segment != nil {
			return !b.header.claimed.Swap(true)
		}
	}
	return !n.own.header.claimed.Swap(true)
}

// Close implements Transport.
func (n *Node) Close() error {
	errs := []error{n.Transport.Close()}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.closed, errs = true, append(errs, n.own.Close())
	for i := range n.neighbors {
		if b := &n.neighbors[i]; b.Segment != nil {
			errs = append(errs, b.Close())
		}
	}
	return errors.Join(errs...)
}
