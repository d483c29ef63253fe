package kernels

import "math/bits"

// The shape of a launch of Copy, Combine and Transpose.
const (
	// Threads is the number of threads in a block.
	Threads = 256
	// BlockUnits is the number of units that one block moves.
	BlockUnits = 4 * Threads
	// TileBytes is what one block of Transpose moves.
	TileBytes = 16384
	// TransposeBytes is the shared memory that it needs for that.
	TransposeBytes = 24576
	// InlineWords is the longest program that travels in the launch's arguments.
	InlineWords = 254
)

// Dim is one digit of a unit's number.
type Dim struct {
	Extent, Magic uint64
	Stride        int64
}

// NewDim prepares the division by extent, which is at least 2, of numbers below 2^63.
func NewDim(extent, stride int) Dim {
	e := uint64(extent)
	magic, rest := bits.Div64(1<<(bits.Len64(e-1)-1), 0, e)
	if rest != 0 {
		magic++
	}
	return Dim{e, magic, int64(stride)}
}

// Lookup is how a Walk turns a number into a slot.
type Lookup uint8

// The lookups.
const (
	Affine Lookup = iota
	List32
	List64
	Runs
)

// Walk maps the number of a unit to its address, as program.cuh describes.
type Walk struct {
	Base, First        uint64
	Stride             int64
	List, Ends         uint64
	Runs               uint32
	Lookup             Lookup
	Inner, Outer, Zero uint8
}

// Mode is how a kernel treats a segment.
type Mode uint8

// The modes. Shared also writes each result back to its sources. Narrowing rounds doubles to floats, and
// Widening combines floats into doubles; Width is that of the doubles. Put sends words to a mailbox, and Get waits for them there.
const (
	Plain Mode = iota
	Transposed
	Shared
	Narrowing
	Widening
	Put
	Get
)

// Segment combines units of Width bytes from Src into Dst.
type Segment struct {
	EndBlock, Units, Fold uint64
	Dims                  uint32
	Width, Op, Kind       uint8
	Mode                  Mode
	Dst, Src              Walk
}

// Program is the argument of those kernels: segments followed by their dims, in
// Words or else at the device address Table.
type Program struct {
	Table, Segments uint64
	Words           [InlineWords]uint64
}
