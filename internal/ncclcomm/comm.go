// Package ncclcomm has a rank's NCCL communicators: starting them on all ranks or none, connecting pairs, and aborting.
//
// NCCL has no tags, so all ranks must use a communicator in one order. Tasks have one order already, and share a
// communicator for each set of ranks. Bound exchanges share another, on which each round waits for its turn.
package ncclcomm

import (
	"cmp"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/gpu/driver"
	"github.com/ferrycomm/ferry/internal/sys/spin"
)

// Comm is a communicator for those ranks of a group that have NCCL. The others have a Comm too, with no transfers.
type Comm struct {
	// Stream is for the transfers that no task queues.
	Stream *gpu.Stream
	// ranks holds NCCL's number for each rank of the group, or -1. Lack says why the lowest such rank has no NCCL.
	ranks []int
	lack  string

	id driver.NCCLID
	// connected holds each Channel that is connected, and scratch is the memory that their first transfers name.
	connected sync.Map
	scratch   *gpu.Buffer

	// drawn counts the turns that rank 0 has given out, and served those that this rank has had.
	drawn, served atomic.Uint64
	// queuing is held from the start of a group until it is on its stream.
	queuing sync.Mutex

	// mu guards the handle, and is never held while NCCL waits.
	mu      sync.Mutex
	handle  driver.NCCLComm
	failure atomic.Pointer[error]
	warn    atomic.Pointer[func()]
	freed   chan struct{}
}

// Channel is one direction between this rank and another of the group.
type Channel struct {
	Rank  int
	Sends bool
}

// Obstacle returns why two ranks of the group cannot use the communicator, or nothing.
func (c *Comm) Obstacle(a, b int) string {
	if c.ranks[a] < 0 || c.ranks[b] < 0 {
		return c.lack
	}
	return ""
}

// Transfer describes the sending or receiving of some device memory on a channel.
func (c *Comm) Transfer(ch Channel, addr uintptr, bytes int) driver.Transfer {
	return driver.Transfer{Addr: addr, Bytes: bytes, Peer: c.ranks[ch.Rank], Sends: ch.Sends}
}

// Queue puts transfers on a stream, as one launch. On channels that are connected, it waits for no peer. An error aborts the communicator.
func (c *Comm) Queue(stream uintptr, transfers []driver.Transfer) error {
	if len(transfers) == 0 {
		return c.Err()
	}
	return c.finish(func() error { return c.handle.Group(stream, transfers) })
}

// finish starts a call of NCCL's, and waits for its end on the host.
func (c *Comm) finish(start func() error) error {
	c.queuing.Lock()
	defer c.queuing.Unlock()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	c.mu.Lock()
	c.try(start)
	c.mu.Unlock()
	for backoff := spin.Backoff(0); c.Err() == nil && c.pending(); {
		backoff.Pause()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.try(func() error { return c.handle.Finish() })
	return c.Err()
}

// try makes a call on a communicator that has not been aborted. It needs mu.
func (c *Comm) try(call func() error) {
	if c.Err() == nil {
		if err := call(); err != nil {
			c.Abort(err)
		}
	}
}

func (c *Comm) pending() (pending bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.try(func() (err error) {
		pending, err = c.handle.Pending()
		return err
	})
	return pending
}

// Check is Err, or else what NCCL has found wrong with the network or a peer. Kernels go on waiting
// until an Abort. It makes no call of CUDA, and waits for none.
func (c *Comm) Check() (err error) {
	if c.mu.TryLock() {
		defer c.mu.Unlock()
		if c.handle != nil && c.Err() == nil {
			_, err = c.handle.Pending()
		}
	}
	return cmp.Or(c.Err(), err)
}

// BeforeAbort has warn called before an abort lets any kernel go on without its data.
func (c *Comm) BeforeAbort(warn func()) { c.warn.Store(&warn) }

// Err returns why the communicator has been aborted, or nil.
func (c *Comm) Err() error {
	if err := c.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Abort ends the waits of the communicator's kernels, for good. It returns at once, and makes no call of CUDA itself.
func (c *Comm) Abort(cause error) {
	if !c.failure.CompareAndSwap(nil, &cause) {
		return
	}
	go func() {
		defer close(c.freed)
		if warn := c.warn.Load(); warn != nil {
			(*warn)()
		}
		c.mu.Lock()
		handle := c.handle
		c.mu.Unlock()
		if handle != nil {
			_ = handle.Abort() // the cause says more
		}
	}()
}

// Draw returns the next turn. Rank 0 of the group calls it, once all ranks are known to want one, and tells them.
func (c *Comm) Draw() uint64 { return c.drawn.Add(1) }

// Due reports whether this rank has had all earlier turns, or never will.
func (c *Comm) Due(turn uint64) bool { return c.served.Load() == turn-1 || c.Err() != nil }

// Serve is Queue on the Comm's own stream, for a turn that is due. It returns the fence after the transfers.
func (c *Comm) Serve(transfers []driver.Transfer) (fence *gpu.Fence, err error) {
	defer c.served.Add(1)
	if err := c.Queue(c.Stream.Handle(), transfers); err != nil || len(transfers) == 0 {
		return nil, err
	}
	fence, err = c.Stream.Record()
	if err != nil {
		c.Abort(err)
	}
	return fence, err
}

var errEnded = errors.New("the run has ended")
