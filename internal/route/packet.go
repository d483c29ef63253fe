package route

import (
	"errors"
	"unsafe"

	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/transport"
)

type kind uint8

// The kinds of packet. The package comment says how they are used.
const (
	// From the sender.
	offer kind = iota + 1
	filled
	confirm     // ends a rehearsal
	unreachable // the payload says why

	// From the receiver.
	accept
	done   // Ref is the fence after the pull, if that is still running
	refuse // the payload is an error
	window // the payload names a new window
	drained

	// From either end of a bound transfer. The payload is an error.
	closed
)

type flags uint8

const (
	// The payload of an offer is the data, or else the sender's error.
	carriesData flags = 1 << iota
	carriesError
	// wantsDone asks for done even if the data rides in the offer.
	wantsDone
	// open offers can match receives that name any source or any tag.
	open
	// inPlace says that the sender's memory needs no packing.
	inPlace
)

// header starts every packet. Ranks share a byte order, so it travels as it is.
type header struct {
	kind  kind
	flags flags
	class Class
	mode  mode
	rank  int32 // the sender's, in its Comm
	// port is the transfer that the packet is for, or zero for an offer that has
	// to be matched; reply is the transfer that it is from.
	port, reply uint64
	bytes       int // offer: the message's length. accept: a chunk's
	tag         int // offer: the message's tag. accept: the bulk tag. filled, drained: the slot
	key         Key
	format      Format
}

const headerBytes = int(unsafe.Sizeof(header{}))

func newPacket(h header) *transport.Packet {
	p := transport.NewPacket()
	p.Data = p.Data[:headerBytes]
	*headerOf(p) = h
	return p
}

func headerOf(p *transport.Packet) *header { return (*header)(unsafe.Pointer(&p.Data[0])) }

func payloadOf(p *transport.Packet) []byte { return p.Data[headerBytes:] }

var errMalformed = errors.New("a peer sent a malformed packet: do all ranks run the same version of Ferry?")

// validate checks all that the rest of the package takes for granted in a packet.
func validate(p *transport.Packet) error {
	if len(p.Data) < headerBytes {
		return errMalformed
	}
	h := headerOf(p)
	ok := h.kind >= offer && h.kind <= closed && h.mode <= staged && h.bytes >= 0 && h.tag >= 0
	switch h.kind {
	case offer:
		ok = ok && (h.flags&carriesData == 0 || h.bytes == len(payloadOf(p)))
	case accept:
		ok = ok && h.mode != undecided && h.bytes > 0
	case filled, drained, window:
		ok = ok && h.mode.windowed() && h.tag < depth
	default:
	}
	if !ok {
		return errMalformed
	}
	return nil
}

// discard releases a packet that will not be acted on.
func discard(p *transport.Packet) {
	if f, ok := p.Ref.(*gpu.Fence); ok {
		f.Release()
	}
	p.Release()
}

// valueBytes returns the memory of a value without pointers.
func valueBytes[T any](x *T) []byte { return gpu.AddrTo(x).Bytes(int(unsafe.Sizeof(*x))) }
