// Package group is the untyped communicator: sets of ranks, and the one sequence
// in which each makes its calls. It starts a call's schedule, waits for it, and gives it up.
package group

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/route"
	"github.com/ferrycomm/ferry/internal/sys/mpi"
)

// Home is what all of a rank's Comms share.
type Home struct {
	Router *route.Router
	// MPI is nil for goroutine ranks.
	MPI *mpi.Library
	// Wire is the MPI communicator of the transport, which lives as long as the world.
	Wire mpi.Comm
	// Serialized keeps constructors out of MPI's blocking calls. It is the same on all ranks.
	Serialized bool
	// MPISums hands sums to MPI's own reduction.
	MPISums bool
	// Audit has all ranks compare their collective calls.
	Audit bool
	// Tasks is the rank's tasks.
	Tasks Tasks
	// NCCL is the rank's NCCL communicators.
	NCCL NCCL
	// Unused, if not nil, is called when the last Comm is closed.
	Unused func()

	root, self *members
	open       atomic.Int64

	// ended holds requests for a wait for any, and taken counts those that have left it. The engine's lock guards both.
	ended []*Request
	taken uint
	// These hold messages that have ended.
	spareSends, spareRecvs sync.Pool

	mu      sync.Mutex
	natives map[*Native]struct{}
	derived int // MPI communicators so far
	// closers holds what closes each thing that is open, for when nothing can reach it.
	closers    map[uint64]func() error
	lastCloser uint64
	lost       *lost
}

// Tasks is all the tasks of a rank.
type Tasks interface {
	// Tidy releases what closed tasks no longer need.
	Tidy()
	// Leave says that the rank queues nothing more, because it has returned or, with an error, failed.
	Leave(failure error)
	// Detach and Free are those of an endpoint.Holder.
	Detach() error
	Free() error
}

// NCCL is all the NCCL communicators of a rank.
type NCCL interface {
	// Abort ends the waits of their kernels.
	Abort(cause error)
	// Free is that of an endpoint.Holder.
	Free() error
}

// Busy implements endpoint.Holder.
func (h *Home) Busy() bool { return h.Router.Busy() }

// Detach implements endpoint.Holder.
func (h *Home) Detach() error {
	if err := h.Router.Err(); err != nil { // the peers of a transfer may never come
		h.NCCL.Abort(err)
	}
	return errors.Join(h.Tasks.Detach(), h.Router.Detach())
}

// Free implements endpoint.Holder.
func (h *Home) Free() error { return errors.Join(h.Tasks.Free(), h.NCCL.Free(), h.Router.Free()) }

// Root returns the Comm of all ranks. It takes over handle, which is nil without MPI.
func (h *Home) Root(s *gpu.Stream, handle *mpi.Comm) *Comm {
	r := h.Router
	h.natives, h.closers, h.lost = map[*Native]struct{}{}, map[uint64]func() error{}, new(lost)
	h.root = h.newMembers(1, "Comm", r.Rank, len(r.Places), nil)
	h.self = h.newMembers(2, "Comm", 0, 1, []int{r.Rank})
	if handle != nil {
		h.root.native = h.NewNative(*handle)
		h.self.native = &Native{home: h, comm: h.MPI.Self()}
	}
	h.open.Store(1)
	return &Comm{m: h.root, stream: s, owner: true}
}
