// Package route has the steps that send one message to one peer, the ways that such a message
// can take, and the table that chooses among them. Messages, plans and collectives all use them.
// Making a step needs no lock; all else needs the engine's.
//
// # Protocol
//
// The sender posts an offer (a request to send), which says what it has. A small message is eager: it rides in the
// offer, and that is all. Any other waits for a rendezvous. Once the receiver has checked the
// offer against its receive, it picks the way, and either takes the data itself and answers done,
// or answers accept (clear to send), with the terms on which the sender is to push it. A sender that
// cannot take that way answers unreachable, and the receiver picks again. So nothing is written before its
// size is agreed, and whatever is pushed has a receiver waiting for it.
//
// The two ends of a bound message connect: they go through that handshake once, without data.
// After that each addresses the other's port, and the receiver accepts without waiting for the offer.
package route

import (
	"fmt"
	"time"

	"github.com/ferrycomm/ferry/internal/fault"
)

// Route is a family of ways, as users see them. Package comm has the same numbers.
type Route uint8

// The routes.
const (
	Default Route = iota
	Auto
	Direct
	Aware
	Staged
	Self
	// NCCL is for tasks and bound exchanges, whose rounds give it all their messages at once. So it has no way here.
	NCCL
)

var routeNames = [...]string{"default", "auto", "direct", "aware", "staged", "self", "nccl"}

func (r Route) String() string {
	if int(r) < len(routeNames) {
		return routeNames[r]
	}
	return fmt.Sprintf("Route(%d)", uint8(r))
}

// Reasons that messages, tasks and NCCL all give for a route.
const (
	OwnEdges = "the edges stay on this rank"
	IsForced = "the route is forced"
)

// CannotReach returns the error of a route that is forced, and cannot serve two ranks of a Comm.
func (r Route) CannotReach(rank, peer int, why string) error {
	return fault.New(fault.ErrRoute, "the %v route is forced, but rank %d cannot reach rank %d: %s", r, rank, peer, why)
}

// Limits are the sizes at which messages change their ways. All ranks must use
// the same, and chunks are multiples of 16 bytes. Tests shrink them.
type Limits struct {
	// Inline is the eager limit: the most bytes that ride in an offer.
	Inline int
	// HostSlot and DeviceSlot are the sizes of a window's slots.
	HostSlot, DeviceSlot int
	// StagedChunk and AwareChunk are the sizes of packed bulk messages.
	StagedChunk, AwareChunk int
	// Bulk is the longest bulk message, below MPI's limit of 2 GiB.
	Bulk int
	// Tags is the most bulk tags in use with a peer at a time. Each pass polls all those transfers.
	Tags int
	// SmallReduction is the most bytes that a reduction combines whole, on the host.
	SmallReduction int
	// Heartbeat, unless zero, replaces endpoint.Heartbeat. A short one has correct programs questioned all the time.
	Heartbeat time.Duration
}

// DefaultLimits suit real machines.
var DefaultLimits = Limits{
	Inline:         3840,
	HostSlot:       256 << 10,
	DeviceSlot:     8 << 20,
	StagedChunk:    1 << 20,
	AwareChunk:     64 << 20,
	Bulk:           1 << 30,
	Tags:           256,
	SmallReduction: 32 << 10,
}
