package comm

import (
	"context"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/internal/coll"
	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/mem"
)

// Comm is a set of ranks, and this rank's stream. A nil Comm, which Split gives to
// the ranks that it leaves out, has size 0 and rank -1, and communicating on it is an error.
type Comm group.Comm

func (c *Comm) impl() *group.Comm { return (*group.Comm)(c) }

func erase[T any](v buffers.View[T]) mem.View { return mem.Erase(mem.Typed[T](v)) }

// Rank returns this rank's number, from 0.
func (c *Comm) Rank() int {
	if c.impl().IsNil() {
		return -1
	}
	return c.impl().Rank()
}

// Size returns the number of ranks.
func (c *Comm) Size() int {
	if c.impl().IsNil() {
		return 0
	}
	return c.impl().Size()
}

// Stream returns the stream that the Comm's operations are ordered with.
func (c *Comm) Stream() *device.Stream {
	if c.impl().IsNil() {
		return nil
	}
	return (*device.Stream)(c.impl().Stream())
}

// WithStream returns the same communicator on another stream of the same device.
// It is local. The result owns nothing, and shares c's order of collectives.
func (c *Comm) WithStream(s *device.Stream) (*Comm, error) {
	other, err := c.impl().WithStream((*gpu.Stream)(s))
	return (*Comm)(other), fault.In("comm: WithStream", err)
}

// World returns the Comm that Run or FromMPI made, on c's stream. It is local,
// and the result owns nothing.
func (c *Comm) World() *Comm {
	if c.impl().IsNil() {
		return nil
	}
	return (*Comm)(c.impl().World())
}

// Self returns the Comm of this rank alone, on c's stream. It is local, and the
// result owns nothing.
func (c *Comm) Self() *Comm {
	if c.impl().IsNil() {
		return nil
	}
	return (*Comm)(c.impl().Self())
}

// Split returns a new Comm of the ranks that pass the same color, numbered in
// order of key and then of their rank in c. It is collective. A rank that passes
// a negative color joins none, and gets nil.
func (c *Comm) Split(ctx context.Context, color, key int) (*Comm, error) {
	return c.split(ctx, "comm: Split", color, key)
}

func (c *Comm) split(ctx context.Context, name string, color, key int) (*Comm, error) {
	if err := c.impl().Check(); err != nil {
		return nil, fault.In(name, err)
	}
	part, err := coll.Split(ctx, c.impl(), endpoint.NameOf(name), color, key)
	return (*Comm)(part), c.impl().Blame(name, err)
}

// SplitByNode is Split into the ranks of each node. It is collective.
func (c *Comm) SplitByNode(ctx context.Context, key int) (*Comm, error) {
	if err := c.impl().Check(); err != nil {
		return nil, fault.In("comm: SplitByNode", err)
	}
	return c.split(ctx, "comm: SplitByNode", c.impl().Node(c.Rank()), key)
}

// Dup returns a new Comm of the same ranks, whose messages never meet c's. It is collective.
func (c *Comm) Dup(ctx context.Context) (*Comm, error) {
	return c.split(ctx, "comm: Dup", 0, 0)
}

// Barrier returns once every rank has called it. It is collective, and does not wait for the stream.
// It also puts ranks that have given up a call back in step, on c and on the plans that were made on c.
func (c *Comm) Barrier(ctx context.Context) error {
	if err := c.impl().Check(); err != nil {
		return fault.In(barrier.Text(), err)
	}
	if err := coll.Agree(ctx, c.impl(), barrier, nil); err != nil {
		return c.impl().Blame(barrier.Text(), err)
	}
	return nil
}

// Agree turns an error on any rank into an error on all, so that they can stop
// or recover together. It is collective, and a Barrier. The result is nil if all
// ranks pass nil, and otherwise a [RankError] with the error of the lowest rank
// that has one. On other ranks that keeps its text, and matches only Ferry's own errors.
// An error that is itself a RankError, from any Comm, goes on blaming its rank, by c's number.
func (c *Comm) Agree(ctx context.Context, err error) error {
	if wrong := c.impl().Check(); wrong != nil {
		return fault.In("comm: Agree", wrong)
	}
	return c.impl().Blame("", coll.Agree(ctx, c.impl(), endpoint.NameOf("comm: Agree"), c.impl().Adopt(err)))
}

// MPIHandle returns the integer that MPI_Comm_f2c turns into the Comm's own MPI
// communicator, which is valid until Close. It is local. Ferry sends no messages
// on that communicator; collectives on it count in the Comm's order. For
// goroutine ranks the error matches errors.ErrUnsupported.
//
// Under FERRY_MPI_THREADS=serialized, the first call on a Comm that comes from
// dividing or reordering ranks is collective. Below MPI_THREAD_MULTIPLE it fails
// once a task needs a host thread, and such tasks fail after it.
func (c *Comm) MPIHandle() (int, error) {
	handle, err := coll.Handle(c.impl(), endpoint.NameOf("comm: MPIHandle"))
	return handle, fault.In("comm: MPIHandle", err)
}

// Traffic counts messages of data between this rank and others, whatever their route.
type Traffic struct {
	// Sent and Received count messages.
	Sent, Received int
	// SentBytes and ReceivedBytes count their data, without headers.
	SentBytes, ReceivedBytes int
}

// Traffic returns the rank's counts so far, over all Comms and plans of c's
// world. It is local. What goes to MPI's own collectives is not counted.
func (c *Comm) Traffic() Traffic {
	if c.impl().IsNil() {
		return Traffic{}
	}
	e := c.impl().Engine()
	e.Lock()
	defer e.Unlock()
	return Traffic(c.impl().Router().Traffic)
}

// Close ends this rank's use of the Comm; ranks that wait for it there get [ErrClosed].
// It is local, never waits for a peer and can be repeated. Open requests, and plans made on the Comm, go on.
func (c *Comm) Close() error { return fault.In("comm: Close", c.impl().Close()) }
