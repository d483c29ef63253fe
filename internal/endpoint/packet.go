package endpoint

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/ferrycomm/ferry/internal/elem"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/transport"
	"github.com/ferrycomm/ferry/op"
)

// Packet is a Header, and then a payload.
type Packet = transport.Packet

// Kind says what a packet is.
type Kind uint8

const (
	// Offer starts a message. Unless it names a port, it is matched with a receive.
	Offer Kind = iota + 1

	// liveness.go describes the first three. The others tell a peer that a call has been given up, or that the two differ in their order of calls.
	probe
	verdict
	answered
	gaveUp
	disorder
	// credit gives back the bytes in its Seq.
	credit

	// FirstOfRoute is the first of the kinds that always name a port. Package route has them.
	FirstOfRoute
)

// Flags describe an offer.
type Flags uint8

const (
	// Tagged offers are the user's messages. They match by tag, in order.
	Tagged Flags = 1 << iota
	// Unannounced offers match a receive of their call that names no peer.
	Unannounced
	// OnCredit offers have been paid for by Spend.
	OnCredit

	// FirstFlagOfRoute is the first that package route defines.
	FirstFlagOfRoute
)

// Format is what both ends of a message must agree on, besides its length.
type Format struct {
	// Type is the element type, or a hash of all that describes several fields, or one that is not plain.
	Type elem.Code
	// Values is the number of elements in an item, or zero if the message has no items. Its high bits show in the length.
	Values uint32
	Fields uint16
	// Op is the op of a reduction.
	Op op.Op
	// Single marks a broadcast or gather whose blocks have one element each.
	Single bool
}

func (f Format) String() string {
	switch {
	case f.Fields > 1:
		return fmt.Sprintf("%d fields (layout %08x)", f.Fields, uint32(f.Type))
	case f.Fields == 1 && f.Values == 0:
		return fmt.Sprintf("a field with On, Narrow, FetchPair or empty items (layout %08x)", uint32(f.Type))
	case f.Op != op.Replace:
		return fmt.Sprintf("op.%v of %d x %v", f.Op, f.Values, f.Type)
	case f.Values > 0:
		return fmt.Sprintf("items of %d x %v", f.Values, f.Type)
	}
	return f.Type.String()
}

// Header starts every packet. Ranks share a byte order, so it travels as it is. With
// a scalar after it, it just fits in one cache line of a ring, and between cores each
// line costs as much as the rest of a reduction.
type Header struct {
	Kind  Kind
	Flags Flags
	// Name is the public call that the sender is in.
	Name Name
	// Channel, Seq and Step say which call that is, and which of its steps. A Tagged
	// offer belongs to no numbered call, and has its tag in Seq.
	Step         uint32
	Channel, Seq uint64
	// Port is the mailbox that the packet is for, and Reply the one that it is from.
	Port, Reply uint32
	Format      Format
}

// HeaderBytes is the size of a Header.
const HeaderBytes = int(unsafe.Sizeof(Header{}))

// ErrMalformed is the error of a packet that no rank of this version would send.
var ErrMalformed = errors.New("a peer sent a malformed packet: do all ranks run the same version of Ferry?")

// NewPacket returns a packet with no payload, whose header has only its kind.
func (e *Endpoint) NewPacket(kind Kind) *Packet {
	p := e.spare.Take()
	p.Data = p.Data[:HeaderBytes]
	*HeaderOf(p) = Header{}
	HeaderOf(p).Kind = kind
	return p
}

// HeaderOf returns a packet's header, which moves if the packet grows.
func HeaderOf(p *Packet) *Header { return (*Header)(unsafe.Pointer(&p.Data[0])) }

// PayloadOf returns what follows the header.
func PayloadOf(p *Packet) []byte { return p.Data[HeaderBytes:] }

// Put appends a value without pointers to a packet.
func Put[T any](p *Packet, x T) { p.Data = append(p.Data, bytesOf(&x)...) }

// Get is the inverse of Put, and returns the bytes that are left. If there are too few, the value's end is zero.
func Get[T any](b []byte) (x T, rest []byte) {
	n := copy(bytesOf(&x), b)
	return x, b[n:]
}

func bytesOf[T any](x *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(x)), unsafe.Sizeof(*x)) }

// Recycle releases a packet that refers to nothing.
func (e *Endpoint) Recycle(p *Packet) { e.spare.Keep(p) }

// Discard releases a packet, and what it refers to.
func Discard(p *Packet) {
	if p.Ref != nil {
		if r, ok := p.Ref.(gpu.Releaser); ok {
			r.Release()
		}
	}
	p.Release()
}
