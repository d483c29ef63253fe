package transport

import (
	"sync"
)

// Packet is a short message.
type Packet struct {
	From int
	Data []byte
	// Ref reaches a rank of the same process as it is, and no other rank.
	Ref any

	next *Packet
}

// keptBytes is the size of the largest packet that is recycled.
const keptBytes = 48 << 10

var packets = sync.Pool{New: func() any { return &Packet{Data: make([]byte, 0, 128)} }}

// NewPacket returns an empty packet, whose Data is aligned for any type.
func NewPacket() *Packet { return packets.Get().(*Packet) }

// Release recycles the packet.
func (p *Packet) Release() {
	if cap(p.Data) <= keptBytes {
		*p = Packet{Data: p.Data[:0]}
		packets.Put(p)
	}
}

// Spare is a packet that one user keeps for itself, which is cheaper than the pool. The zero value has none.
type Spare struct{ packet *Packet }

// Take is NewPacket, but uses the spare packet if there is one.
func (s *Spare) Take() *Packet {
	p := s.packet
	if p == nil {
		return NewPacket()
	}
	s.packet, p.Data = nil, p.Data[:0]
	return p
}

// Keep is Release, but makes the packet the spare one if there is none.
func (s *Spare) Keep(p *Packet) {
	if s.packet == nil && p.Ref == nil && cap(p.Data) <= keptBytes {
		s.packet = p
	} else {
		p.Release()
	}
}

// Queue is a first-in, first-out list of packets. A packet is in at most one.
type Queue struct{ head, tail *Packet }

// Push appends a packet.
func (q *Queue) Push(p *Packet) {
	if q.head == nil {
		q.head = p
	} else {
		q.tail.next = p
	}
	q.tail = p
}

// Peek returns the first packet, or nil.
func (q *Queue) Peek() *Packet { return q.head }

// Pop removes and returns the first packet, or nil.
func (q *Queue) Pop() *Packet {
	p := q.head
	if p != nil {
		q.head, p.next = p.next, nil
	}
	return p
}
