package transport

import (
	"errors"
	"sync/atomic"
	"unsafe"

	"github.com/ferrycomm/ferry/internal/sys/cache"
)

const (
	cacheLine = 64
	// ringBytes is the room in a ring. It is a power of two.
	ringBytes = 32 << 10
	// ringSpan is the memory of a ring: the reader's position, and then that room.
	// The position has two lines to itself, because processors fetch lines in pairs.
	ringSpan = 2*cacheLine + ringBytes

	stampBytes = 8
	// The low bits of a stamp hold the length of its piece, and whether more of the packet follows.
	lengthBits = 16
	moreBit    = 1 << lengthBits
	placeShift = lengthBits + 1
)

// ring carries packets from one process to another, through memory that both map.
// Each has its own ring value, and only writes or only reads.
//
// A packet travels in one or more pieces. Each starts on a cache line with a
// stamp, which is written last and names its position in the endless stream. So
// the reader polls the very line that brings the data, and nobody clears anything.
type ring struct {
	// freed is the position up to which the writer may overwrite.
	freed *atomic.Uint64
	data  *[ringBytes]byte
	// next is this end's position, and known what it last saw of freed, or stored there.
	next, known uint64
}

// newRing returns an end of the ring in memory, which starts zeroed.
func newRing(memory []byte) ring {
	return ring{freed: (*atomic.Uint64)(unsafe.Pointer(&memory[0])), data: (*[ringBytes]byte)(memory[ringSpan-ringBytes:])}
}

func (r *ring) stamp() *atomic.Uint64 { return r.stampAt(r.next) }

func (r *ring) stampAt(position uint64) *atomic.Uint64 {
	return (*atomic.Uint64)(unsafe.Pointer(&r.data[position%ringBytes]))
}

// stampOf returns the high bits of the stamp at a position. They are never zero, so fresh memory holds no stamp.
func stampOf(position uint64) uint64 { return (position/cacheLine + 1) << placeShift }

func isStampOf(word, position uint64) bool { return word>>placeShift<<placeShift == stampOf(position) }

func pieceSpan(bytes int) uint64 { return uint64(stampBytes+bytes+cacheLine-1) &^ (cacheLine - 1) }

// write writes as much of the end of a packet as there is room for, and returns the rest.
func (r *ring) write(data []byte) []byte {
	for len(data) > 0 {
		if r.next+pieceSpan(len(data)) > r.known+ringBytes {
			r.known = r.freed.Load()
		}
		at := r.next % ringBytes
		room := min(r.known+ringBytes-r.next, ringBytes-at, ringBytes/4)
		if room == 0 {
			break
		}
		n := min(len(data), int(room-stampBytes))
		// The reader looks here next, and must not take an earlier packet's data for a stamp.
		end := r.next + pieceSpan(n)
		if following := r.stampAt(end); isStampOf(following.Load(), end) {
			following.Store(0)
		}
		// Nothing comes between these stores, in which the reader could take the line back.
		data = data[copy(r.data[at+stampBytes:at+room], data):]
		cache.Publish(r.stamp(), stampOf(r.next)|uint64(min(1, len(data)))*moreBit|uint64(n))
		r.next = end
	}
	return data
}

// ready reports whether a piece has arrived.
func (r *ring) ready() bool { return isStampOf(r.stamp().Load(), r.next) }

var errRing = errors.New("transport: something has overwritten Ferry's shared memory")

// read appends the piece that is ready to a packet, and reports whether that is now whole.
func (r *ring) read(p *Packet) (whole bool, err error) {
	word, at := r.stamp().Load(), r.next%ringBytes+stampBytes
	n := word % moreBit
	if at+n > ringBytes {
		return false, errRing
	}
	p.Data = append(p.Data, r.data[at:at+n]...)
	// Each such store costs the writer a cache miss, so they are rare.
	r.next += pieceSpan(int(n))
	if r.next-r.known >= ringBytes/4 {
		r.known = r.next
		r.freed.Store(r.next)
	}
	return word&moreBit == 0, nil
}
