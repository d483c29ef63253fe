// Package transport carries bytes between ranks. It has two drivers: one between
// the goroutines of a process, and one over MPI, which a Node gives a short cut.
//
// There are two kinds of traffic. Packets are sent unasked and copied on the way.
// Bulk data goes from buffer to buffer, and only into a receive of the same size.
package transport

import (
	"errors"

	"github.com/ferrycomm/ferry/internal/gpu"
)

// Transport is one rank's end. Its caller serialises the calls, none of which waits for a peer.
type Transport interface {
	// Post takes over a packet for another rank. Those for one rank arrive in order.
	Post(to int, p *Packet) (Ticket, error)
	// Sent reports whether a packet needs no more calls on this rank to arrive.
	Sent(t Ticket) bool
	// Poll returns the next packet that has arrived, or nil.
	Poll() (*Packet, error)

	// Send and Recv start bulk transfers, which match in order for each peer and
	// tag. The memory must pass Expose, and is on the device only if the rank's Place says Aware.
	Send(to, tag int, addr gpu.Addr, bytes int) (Op, error)
	Recv(from, tag int, addr gpu.Addr, bytes int) (Op, error)
	// Tags returns the number of bulk tags, which count from 0.
	Tags() int

	// Sum starts to add up all ranks' tallies in place. It is collective, and uses no packets.
	Sum(t *Tally) (Op, error)

	// Shares reports whether the packets to and from a rank in another process go through shared memory.
	Shares(rank int) bool
	// Lost reports whether a rank's process is known to have ended. It is slow.
	Lost(rank int) bool

	// Bell returns a doorbell: a channel that gets a value after every arrival and every end
	// of a Sum, or nil if the rank has to poll.
	Bell() <-chan struct{}
	// Abort tells the other ranks, where the driver can, that this one has failed.
	Abort(cause error)
	// Close ends the transport, once all its Ops have ended and no packet is on its way.
	Close() error
}

// Op is an operation in flight. It must not be used after Test has reported its end.
type Op interface {
	Test() (bool, error)
	// Cancel withdraws a receive that has not matched. Test still has to see its end.
	Cancel() error
}

// Tally is what Sum adds up.
type Tally [4]int64

// Ticket stands for a posted packet. The zero Ticket is one that has been sent.
type Ticket uint64

// Place says where a rank is. Ranks with equal numbers share a node or a process.
type Place struct {
	Node, Process int32
	// Aware says that the rank's bulk transfers take device addresses.
	Aware bool
	// GPU is the same for the ranks of a node that share one, and zero on the CPU.
	GPU uint32
}

var errUnstable = errors.New("transport: MPI was about to get memory that Go can unmap behind its back")

// Expose returns the address under which MPI may have some bytes. Every buffer that
// MPI gets passes through here, and must be stable: see gpu.Stable.
func Expose(addr gpu.Addr, bytes int) (uintptr, error) {
	if !gpu.Stable(addr, bytes) {
		return 0, errUnstable
	}
	return addr.Number(), nil
}
