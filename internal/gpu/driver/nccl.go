package driver

// NCCL is the part of that library which moves bytes between two ranks. Its binding and the simulator implement it.
//
// No call waits for another rank. After Join or Group, the same thread calls Pending until that is false,
// and then Finish. Nobody makes any other call on the communicator meanwhile, except for Pending and Abort.
type NCCL interface {
	// Version is such as "2.28.9".
	Version() string
	// NewID names a new communicator. One of its ranks calls it.
	NewID() (NCCLID, error)
	// Join starts to make this rank of a communicator, on a GPU's primary context.
	Join(c Context, id NCCLID, rank, size int) (NCCLComm, error)
}

// NCCLID is what the ranks of a new communicator share.
type NCCLID [128]byte

// NCCLComm is a rank's communicator. There are no tags: between two ranks, transfers match in order, and have equal sizes.
type NCCLComm interface {
	// Group starts to queue transfers that run together. The first with a peer, in each direction, connects, which waits for that peer.
	Group(stream uintptr, transfers []Transfer) error
	// Pending reports whether the last Join or Group is still under way on the host, or else why the communicator has failed.
	Pending() (bool, error)
	// Finish clears what older libraries keep of that call in its thread.
	Finish() error
	// Abort ends its kernels' waits, and frees it. It returns only once the graphs that use it are gone. No call follows it.
	Abort() error
}

// Transfer is a send or a receive of device memory.
type Transfer struct {
	Addr        uintptr
	Bytes, Peer int
	Sends       bool
}
