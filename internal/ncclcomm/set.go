package ncclcomm

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/gpu/driver"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/route"
)

// Set is all the communicators of a rank. It implements group.NCCL.
type Set struct {
	// Load returns the library, or why the rank has none.
	Load func() (driver.NCCL, error)

	// Unwaited counts the rounds of the rank's tasks that have been started and not waited for.
	Unwaited atomic.Int32

	mu sync.Mutex
	// current holds the latest communicator for each key, and refused why there can be none.
	current map[key]*Comm
	refused map[key]string
	all     []*Comm
}

// Of returns the set of a rank.
func Of(c *group.Comm) *Set { return c.Home().NCCL.(*Set) }

// Use tells apart the communicators of one group.
type Use uint8

// The uses.
const (
	ForTasks Use = iota
	ForExchanges
)

type key struct {
	ranks uint64 // a hash of them
	use   Use
}

func keyOf(c *group.Comm, use Use) key {
	k := key{use: use}
	for rank := range c.Size() {
		k.ranks = group.Mix(k.ranks, uint64(c.InWorld(rank)))
	}
	return k
}

// Meant reports whether NCCL is meant for two ranks of a group, if it can serve them.
func Meant(c *group.Comm, a, b int) bool {
	forced := c.Router().Forced
	return a != b && (forced == route.NCCL || forced == route.Auto && c.Node(a) != c.Node(b))
}

// MeantForAny reports whether NCCL is meant for some pair. All ranks get the same answer.
func MeantForAny(c *group.Comm) bool {
	for rank := range c.Size() {
		if Meant(c, 0, rank) {
			return true
		}
	}
	return false
}

func (s *Set) lookUp(k key) (live *Comm, refusal string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.current[k]; c != nil && c.Check() == nil {
		live = c
	}
	return live, s.refused[k]
}

// remember replaces what the set knows of a key.
func (s *Set) remember(k key, c *Comm, refusal string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == nil {
		s.current, s.refused = map[key]*Comm{}, map[key]string{}
	}
	s.current[k], s.refused[k] = c, refusal
}

func (s *Set) newComm(c *group.Comm) (_ *Comm, err error) {
	n := &Comm{freed: make(chan struct{})}
	s.mu.Lock()
	s.all = append(s.all, n)
	s.mu.Unlock()
	ctx := c.Router().Ctx
	if ctx == nil {
		return n, errors.New("it has no GPU")
	}
	n.Stream, err = ctx.InternalStream()
	if err == nil {
		n.scratch, err = c.Router().Pool.Get(gpu.OnDevice, 1)
	}
	return n, err
}

// Abort implements group.NCCL.
func (s *Set) Abort(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.all {
		c.Abort(cause)
	}
}

// freeTimeout is how long the end of a run waits for NCCL, which in turn waits for any graph that has been left open.
const freeTimeout = 5 * time.Second

// Free implements group.NCCL.
func (s *Set) Free() (err error) {
	s.Abort(errEnded)
	late := time.After(freeTimeout)
	for _, c := range s.all {
		select {
		case <-c.freed:
		case <-late:
			late = time.After(0)
		}
		if c.Stream != nil {
			err = errors.Join(err, c.Stream.Context().DestroyStream(c.Stream.Handle()))
		}
		c.scratch.Release()
	}
	s.all = nil
	return err
}
