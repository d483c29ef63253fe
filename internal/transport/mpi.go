package transport

import (
	"errors"
	"unsafe"

	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/sys/mpi"
)

// pieceBytes is the longest MPI message of a packet, which is within every
// MPI's eager limit. Its last byte says what it is.
const pieceBytes = 4000

// What a piece is.
const (
	lastPiece = iota
	earlierPiece
	// abortPiece is no packet, but the error with which its sender has stopped.
	abortPiece
)

// piece is one MPI message of a packet: a buffer in the C heap, with its request.
type piece struct {
	data    *[pieceBytes]byte
	addr    uintptr
	request mpi.Request
	last    bool // of its packet
}

type overMPI struct {
	comm             mpi.Comm
	rank, size, tags int
	// packetTag is the MPI tag of all packets. Bulk tags follow it.
	packetTag int
	// aborted says that all ranks have been told of a failure.
	aborted bool

	pool      *gpu.Pool // of the pieces
	inbox     *piece
	receiving bool // into the inbox
	partial   map[int]*Packet
	outboxes  map[int]*outbox
	busy      []*outbox // those with something to send
	spare     []*piece
	ops       []*request // idle
}

// Use is what a transport is for. A rank has one transport for each use. They share an MPI communicator, and take half of its tags each.
type Use int

// The uses. Another goroutine serves tasks, which must not wait for the rank's lock.
const (
	ForCalls Use = iota
	ForTasks
)

// OverMPI returns a transport on a communicator that nothing else sends on.
func OverMPI(comm mpi.Comm, rank, size int, use Use) (Transport, error) {
	bound, err := comm.TagBound()
	if err != nil {
		return nil, err
	}
	m := &overMPI{comm: comm, rank: rank, size: size, tags: bound/2 - 1, packetTag: int(use) * (bound / 2), pool: gpu.NewPool(nil), partial: map[int]*Packet{}, outboxes: map[int]*outbox{}}
	m.inbox, err = m.piece()
	return m, err
}

func (m *overMPI) piece() (*piece, error) {
	if n := len(m.spare) - 1; n >= 0 {
		p := m.spare[n]
		m.spare = m.spare[:n]
		return p, nil
	}
	buffer, err := m.pool.Get(gpu.CHeap, pieceBytes)
	if err != nil {
		return nil, err
	}
	addr, err := Expose(buffer.Addr, pieceBytes)
	return &piece{data: (*[pieceBytes]byte)(buffer.Host), addr: addr}, err
}

// receive reports whether the next piece is in the inbox.
func (m *overMPI) receive() (status mpi.Status, done bool, err error) {
	p := m.inbox
	if !m.receiving {
		from, found, err := m.comm.Iprobe(m.packetTag)
		if found {
			p.request, err = m.comm.Irecv(p.addr, pieceBytes, from, m.packetTag)
		}
		if !found || err != nil {
			return status, false, err
		}
	}
	status, done, err = p.request.Test()
	m.receiving = !done
	return status, done, err
}

func (m *overMPI) Poll() (*Packet, error) {
	for {
		p := m.inbox
		status, done, err := m.receive()
		if err != nil {
			return nil, err
		}
		if !done {
			return nil, m.flushAll()
		}
		if status.Bytes == 0 {
			return nil, errors.New("transport: a stranger sent on Ferry's communicator")
		}
		data, kind := p.data[:status.Bytes-1], p.data[status.Bytes-1]
		if kind == abortPiece {
			m.aborted = true
			return nil, fault.Aborted(status.Source, fault.Parse(data))
		}
		packet := m.partial[status.Source]
		if packet == nil {
			packet = NewPacket()
			packet.From = status.Source
		}
		packet.Data = append(packet.Data, data...)
		if kind == lastPiece {
			delete(m.partial, status.Source)
			return packet, nil
		}
		m.partial[status.Source] = packet
	}
}

// request is a bulk transfer, which is reused after its end.
type request struct {
	mpi.Request
	home *overMPI
}

func (r *request) Test() (bool, error) {
	_, done, err := r.Request.Test()
	if done {
		r.home.ops = append(r.home.ops, r)
	}
	return done, err
}

func (m *overMPI) started(open mpi.Request, err error) (Op, error) {
	if err != nil {
		return nil, err
	}
	if len(m.ops) == 0 {
		return &request{open, m}, nil
	}
	r := m.ops[len(m.ops)-1]
	m.ops = m.ops[:len(m.ops)-1]
	r.Request = open
	return r, nil
}

func (m *overMPI) Send(to, tag int, addr gpu.Addr, bytes int) (Op, error) {
	exposed, err := Expose(addr, bytes)
	if err != nil {
		return nil, err
	}
	return m.started(m.comm.Isend(exposed, bytes, to, m.packetTag+1+tag))
}

func (m *overMPI) Recv(from, tag int, addr gpu.Addr, bytes int) (Op, error) {
	exposed, err := Expose(addr, bytes)
	if err != nil {
		return nil, err
	}
	return m.started(m.comm.Irecv(exposed, bytes, from, m.packetTag+1+tag))
}

// sum is a Sum, which MPI works out in a piece.
type sum struct {
	*piece
	into *Tally
	home *overMPI
}

func (s sum) tally() *Tally { return (*Tally)(unsafe.Pointer(s.data)) }

func (s sum) Test() (bool, error) {
	_, done, err := s.request.Test()
	if done {
		*s.into = *s.tally()
		s.home.spare = append(s.home.spare, s.piece)
	}
	return done, err
}

func (sum) Cancel() error { return nil }

func (m *overMPI) Sum(t *Tally) (Op, error) {
	p, err := m.piece()
	if err != nil {
		return nil, err
	}
	s := sum{p, t, m}
	*s.tally() = *t
	p.request, err = m.comm.Iallreduce(p.addr, len(t), mpi.Int64, mpi.Sum)
	return s, err
}

func (m *overMPI) Shares(int) bool       { return false }
func (m *overMPI) Lost(int) bool         { return false }
func (m *overMPI) Tags() int             { return m.tags }
func (m *overMPI) Bell() <-chan struct{} { return nil }

// Abort stops the other ranks' engines. It does not end the job: an error that
// leaves Run does that, and a program that runs MPI itself decides for itself.
func (m *overMPI) Abort(cause error) {
	if m.aborted {
		return
	}
	m.aborted = true
	text := fault.Append(nil, cause)
	for rank := range m.size {
		if rank != m.rank {
			_ = m.send(m.outbox(rank), text, abortPiece) // MPI itself may be what has failed
			m.watch(m.outbox(rank))
		}
	}
}

func (m *overMPI) Close() (err error) {
	for m.receiving && err == nil {
		_, _, err = m.receive()
	}
	for len(m.busy) > 0 && err == nil {
		err = m.flushAll()
	}
	if err == nil { // otherwise MPI may still hold the buffers
		err = m.pool.Destroy()
	}
	return err
}
