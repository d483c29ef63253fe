// Package task is the stream's runner. It turns a sched.Round into launches and wait-values, which a
// stream runs without the host, and it releases the stream when a round can never come.
//
// Ranks of one process meet on the host for each round, and the last to come launches for all. So no
// stream ever waits for a launch that a call of its own process could hold up. Those that share a context
// are a team, with one set of launches. Any other peer is at the far end of a link.
//
// Rounds have numbers. A rank that will queue no more publishes its final one, and a peer whose stream has
// begun a later round aborts: a store to pinned memory ends all its waits, and its kernels do nothing more.
//
// A member is one rank's part of one task. In this package "the lock" is Process.mu, never the engine's.
package task

import (
	"sync"
	"sync/atomic"

	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/route"
	"github.com/ferrycomm/ferry/internal/sys/shm"
	"github.com/ferrycomm/ferry/internal/transport"
)

// Process is what the ranks of one world in one process share. The zero value has no ranks.
type Process struct {
	// mu guards all state of tasks, unless a field says otherwise. It is never held across a call of CUDA or MPI.
	mu       sync.Mutex
	ranks    []*Rank
	making   map[meetingKey]*meeting
	watching bool
	// launching gives the rounds of different meetings one order on all GPUs, whose streams may share hardware queues.
	launching sync.Mutex
}

// Config is what a rank's tasks need.
type Config struct {
	Router *route.Router
	Shared shm.Source
	// Transport makes the proxy's transport. Thread returns why the proxy may not have a goroutine of its own, or nil.
	Transport func() (transport.Transport, error)
	Thread    func() error
	// Flags has ranks of one context wait for each other in their kernels, as if each had a GPU.
	Flags bool
}

// Rank is all the tasks of a rank. It implements group.Tasks.
type Rank struct {
	Config
	*Process

	streams map[*gpu.Stream]*stream
	// members holds the tasks that have something to release, by ID. Ending counts those that have no user left.
	members map[uint64]*member
	ending  atomic.Int32
	seated  []*member // those that are waiting in a meeting
	orders  map[int]*order
	// tidyMu keeps apart those who release members, and is held across calls of CUDA.
	tidyMu sync.Mutex

	// onHost has the tasks of the CPU keep one order.
	onHost endpoint.Channel
	proxy  func() (*proxy, error)
	// startedProxy is what proxy has returned, or nil before that is called.
	startedProxy atomic.Pointer[proxy]
}

// Join adds a rank. All do so before the first makes a task.
func (p *Process) Join(c Config) *Rank {
	r := &Rank{Config: c, Process: p, onHost: endpoint.Channel{Ordered: "their tasks"}}
	r.proxy = sync.OnceValues(r.newProxy)
	p.ranks = append(p.ranks, r)
	return r
}

func (r *Rank) place(rank int) transport.Place { return r.Router.Places[rank] }

// blameSelf has an error name this rank, unless it names one.
func (r *Rank) blameSelf(err error) error { return fault.At(r.Router.Rank, err) }

// round is the number of a round. It wraps round, and starts just before that, so that every test sees it.
type round uint32

const beforeFirst round = 1<<32 - 5

func (r round) after(other round) bool { return int32(r-other) > 0 }
