package transport

import "slices"

// outbox is the packets for one rank on their way through MPI.
type outbox struct {
	to int
	// sending holds the pieces that MPI has, oldest first. The packets that follow wait, and rest is what is left of the first.
	sending      []*piece
	waiting      Queue
	rest         []byte
	posted, sent Ticket
	busy         bool
}

const (
	// maxPieces is how many MPI gets for one rank at a time. With thousands, each of its calls walks them all.
	maxPieces = 64
	// A ticket holds the rank, and the packet's number below that.
	ticketRank = 1 << 40
)

func (m *overMPI) outbox(to int) *outbox {
	if m.outboxes[to] == nil {
		m.outboxes[to] = &outbox{to: to}
	}
	return m.outboxes[to]
}

func (m *overMPI) Post(to int, packet *Packet) (Ticket, error) {
	o := m.outbox(to)
	if o.waiting.Peek() == nil {
		o.rest = packet.Data
	}
	o.waiting.Push(packet)
	o.posted++
	err := m.flush(o)
	if o.sent == o.posted {
		return 0, err
	}
	m.watch(o)
	return Ticket(to)*ticketRank + o.posted, err
}

func (m *overMPI) watch(o *outbox) {
	if !o.busy {
		o.busy, m.busy = true, append(m.busy, o)
	}
}

// flush gives MPI as much as there is room for, and recycles the pieces that have gone.
func (m *overMPI) flush(o *outbox) error {
	for {
		for len(o.sending) < maxPieces && o.waiting.Peek() != nil {
			if err := m.sendNext(o); err != nil {
				return err
			}
		}
		if len(o.sending) == 0 {
			return nil
		}
		p := o.sending[0]
		_, done, err := p.request.Test()
		if !done {
			return err
		}
		if p.last {
			o.sent++
		}
		o.sending, m.spare = slices.Delete(o.sending, 0, 1), append(m.spare, p)
		if err != nil {
			return err
		}
	}
}

func (m *overMPI) sendNext(o *outbox) error {
	n, kind := len(o.rest), byte(lastPiece)
	if n >= pieceBytes {
		n, kind = pieceBytes-1, earlierPiece
	}
	if err := m.send(o, o.rest[:n], kind); err != nil {
		return err
	}
	o.rest = o.rest[n:]
	if kind == lastPiece {
		o.waiting.Pop().Release()
		if next := o.waiting.Peek(); next != nil {
			o.rest = next.Data
		}
	}
	return nil
}

// send sends as much of data as fits into one piece.
func (m *overMPI) send(o *outbox, data []byte, kind byte) error {
	p, err := m.piece()
	if err != nil {
		return err
	}
	n := copy(p.data[:pieceBytes-1], data)
	p.data[n], p.last = kind, kind == lastPiece
	p.request, err = m.comm.Isend(p.addr, n+1, o.to, m.packetTag)
	if err == nil {
		o.sending = append(o.sending, p)
	}
	return err
}

func (m *overMPI) Sent(t Ticket) bool {
	return t == 0 || m.outboxes[int(t/ticketRank)].sent >= t%ticketRank
}

func (m *overMPI) flushAll() (err error) {
	m.busy = slices.DeleteFunc(m.busy, func(o *outbox) bool {
		if err == nil {
			err = m.flush(o)
		}
		o.busy = len(o.sending) > 0
		return !o.busy
	})
	return err
}
