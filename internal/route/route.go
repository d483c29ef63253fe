// Package route moves one message to one peer by the best route, and groups such
// transfers so that they share kernel launches. Plans, messages and collectives
// all use it. Unless it says otherwise, a call needs the engine's lock.
//
// # Protocol
//
// The sender posts an offer, which says what it has. A small payload rides in the
// offer, and that is all. Otherwise the receiver, once it has a matching receive
// and has checked the offer against it, picks the way:
//
//   - It pulls from the sender's view, and answers done.
//   - It accepts through its window for that sender. The sender packs a chunk into
//     a free slot and posts filled; the receiver unpacks it and posts drained. A
//     sender that cannot map the window answers unreachable, and the receiver picks again.
//   - It posts bulk receives on a tag of its own choosing, and accepts with that tag.
//
// So nothing is ever written before its size is agreed, a tag is never reused too
// early, and whatever enters a window has a receiver waiting for it.
//
// A bound transfer settles all this once, in a rehearsal without data. After that
// each side addresses the other's port, and the receiver accepts without waiting
// for the offer.
package route

import (
	"fmt"

	"github.com/ferrycomm/ferry/internal/elem"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/op"
)

// Route is a way between two ranks. Package comm has the same numbers.
type Route uint8

// The routes.
const (
	Default Route = iota
	Auto
	Direct
	Aware
	Staged
	Self
)

var routeNames = [...]string{"default", "auto", "direct", "aware", "staged", "self"}

func (r Route) String() string {
	if int(r) < len(routeNames) {
		return routeNames[r]
	}
	return fmt.Sprintf("Route(%d)", uint8(r))
}

// mode is the mechanism of a transfer.
type mode uint8

const (
	undecided mode = iota
	inline
	pull
	hostWindow
	deviceWindow
	aware
	staged
)

func (m mode) windowed() bool { return m == hostWindow || m == deviceWindow }
func (m mode) bulk() bool     { return m == aware || m == staged }

// Class is the set of spaces that a message's views are in.
type Class uint8

// ClassOf returns the class of one space.
func ClassOf(s gpu.Space) Class { return 1 << s }

func (c Class) has(s gpu.Space) bool { return c&ClassOf(s) != 0 }

// onDevice reports whether all of the message is in device memory.
func (c Class) onDevice() bool { return c == ClassOf(gpu.OnDevice) }

// streamed reports whether work on a stream can touch the message's views.
func (c Class) streamed() bool { return c&^ClassOf(gpu.Host) != 0 }

// Format is what both ends of a transfer must agree on, besides its length.
type Format struct {
	// Type is the element type, or a hash of the types and values of several fields.
	Type elem.Code
	// Values is the number of elements in an item, or zero if the message has no items.
	Values int
	Fields int32
	// Op is the op of a reduction.
	Op op.Op
	_  [3]byte
}

func (f Format) String() string {
	switch {
	case f.Fields > 1:
		return fmt.Sprintf("%d fields (layout %08x)", f.Fields, uint32(f.Type))
	case f.Op != op.Replace:
		return fmt.Sprintf("op.%v of %d x %v", f.Op, f.Values, f.Type)
	case f.Values > 0:
		return fmt.Sprintf("items of %d x %v", f.Values, f.Type)
	}
	return f.Type.String()
}

// Key names an operation: the Comm or plan that it is on, and its number there.
// Both are 64 bits wide, so neither wraps round.
type Key struct{ Channel, Seq uint64 }

// Limits are the sizes at which transfers change their ways. All ranks must use
// the same, and chunks are multiples of 16 bytes. Tests shrink them.
type Limits struct {
	// Inline is the most bytes that ride in an offer.
	Inline int
	// HostSlot and DeviceSlot are the sizes of a window's slots.
	HostSlot, DeviceSlot int
	// StagedChunk and AwareChunk are the sizes of packed bulk messages.
	StagedChunk, AwareChunk int
	// Bulk is the longest bulk message, below MPI's limit of 2 GiB.
	Bulk int
	// Tags is the most bulk tags in use at a time.
	Tags int
	// SmallReduction is the most bytes that a reduction combines whole, on the host.
	SmallReduction int
}

// DefaultLimits suit real machines.
var DefaultLimits = Limits{
	Inline:         3840,
	HostSlot:       256 << 10,
	DeviceSlot:     8 << 20,
	StagedChunk:    1 << 20,
	AwareChunk:     64 << 20,
	Bulk:           1 << 30,
	Tags:           1 << 20,
	SmallReduction: 32 << 10,
}

// Traffic counts data messages to and from other ranks.
type Traffic struct {
	Sent, Received           int
	SentBytes, ReceivedBytes int
}

// Add adds other counts.
func (t *Traffic) Add(o Traffic) {
	*t = Traffic{t.Sent + o.Sent, t.Received + o.Received, t.SentBytes + o.SentBytes, t.ReceivedBytes + o.ReceivedBytes}
}

// Count adds a message.
func (t *Traffic) Count(bytes int, sent bool) {
	if sent {
		t.Sent, t.SentBytes = t.Sent+1, t.SentBytes+bytes
	} else {
		t.Received, t.ReceivedBytes = t.Received+1, t.ReceivedBytes+bytes
	}
}
