package group

import (
	"errors"
	"sync/atomic"

	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/route"
	"github.com/ferrycomm/ferry/internal/sched"
)

// Comm is a set of ranks with a sequence of calls, on a stream. Plans and bound exchanges have one each, too.
type Comm struct {
	m      *members
	stream *gpu.Stream
	owner  bool
	// scope, if not nil, is the call of which this Comm's calls are the steps.
	scope *Scope
}

// members is a Comm without its stream.
type members struct {
	*resources
	rank, size int
	ranks      []int // in the world; nil if they are the same
	cache      any
}

// resources is what closing a Comm gives back.
type resources struct {
	home    *Home
	channel *endpoint.Channel
	native  *Native
	also    func() error
	watch   Watch
	exposed atomic.Bool // the program has the handle of native
	closed  atomic.Bool
}

func (h *Home) newMembers(id uint64, thing string, rank, size int, ranks []int) *members {
	channel := h.Router.Open(id, thing, rank)
	channel.Members = ranks
	return &members{resources: &resources{home: h, channel: channel}, rank: rank, size: size, ranks: ranks}
}

// IsNil reports whether c is nil or the zero value.
func (c *Comm) IsNil() bool { return c == nil || c.m == nil }

// Rank returns this rank's number.
func (c *Comm) Rank() int { return c.m.rank }

// Size returns the number of ranks.
func (c *Comm) Size() int { return c.m.size }

// Stream returns the Comm's stream.
func (c *Comm) Stream() *gpu.Stream { return c.stream }

// Home returns what all the rank's Comms share.
func (c *Comm) Home() *Home { return c.m.home }

// Router returns the rank's router.
func (c *Comm) Router() *route.Router { return c.m.home.Router }

// Engine returns the rank's engine.
func (c *Comm) Engine() *sched.Engine { return c.Router().Engine }

// Channel returns the Comm's sequence of calls, which the engine's lock guards.
func (c *Comm) Channel() *endpoint.Channel { return c.m.channel }

// Cache returns a place for schedules that were compiled for the Comm, which the engine's lock guards.
func (c *Comm) Cache() *any { return &c.m.cache }

// World returns the Comm of all ranks, on c's stream. It owns nothing.
func (c *Comm) World() *Comm { return &Comm{m: c.m.home.root, stream: c.stream} }

// Self returns the Comm of this rank alone, on c's stream. It owns nothing.
func (c *Comm) Self() *Comm { return &Comm{m: c.m.home.self, stream: c.stream} }

// Borrowed returns c, except that it owns nothing and is in no scope.
func (c *Comm) Borrowed() *Comm { return c.On(c.stream) }

// On is WithStream without its checks.
func (c *Comm) On(s *gpu.Stream) *Comm { return &Comm{m: c.m, stream: s} }

// Congruent reports whether both Comms have the same ranks in the same order.
func (c *Comm) Congruent(o *Comm) bool {
	same := c.m.home == o.m.home && c.Size() == o.Size()
	for rank := 0; same && rank < c.Size(); rank++ {
		same = c.InWorld(rank) == o.InWorld(rank)
	}
	return same
}

// InWorld returns the world's number for one of c's ranks.
func (c *Comm) InWorld(rank int) int {
	if c.m.ranks == nil {
		return rank
	}
	return c.m.ranks[rank]
}

// Node returns a number that the ranks on one node share.
func (c *Comm) Node(rank int) int { return int(c.Router().Places[c.InWorld(rank)].Node) }

// Peer returns the start of a message's spec: the other end.
func (c *Comm) Peer(rank int) route.Spec { return route.Spec{Peer: c.InWorld(rank), Rank: rank} }

// Check reports whether the Comm can be used.
func (c *Comm) Check() error {
	switch {
	case c.IsNil():
		return fault.Invalid("the Comm is nil")
	case c.m.closed.Load():
		return fault.Closed("Comm")
	}
	return c.stream.Uncaptured()
}

// CheckRank reports whether a rank, called name, is one of c's.
func (c *Comm) CheckRank(name string, rank int) error {
	switch {
	case rank < 0:
		return fault.Invalid("%s is %d, which is no rank", name, rank)
	case rank >= c.Size():
		return fault.Invalid("%s is %d, but there are only %d ranks", name, rank, c.Size())
	}
	return nil
}

// WithStream returns the same communicator on another stream of its device. It owns nothing.
func (c *Comm) WithStream(s *gpu.Stream) (*Comm, error) {
	if err := c.Check(); err != nil {
		return nil, err
	}
	if err := s.Hold(); err != nil {
		return nil, err
	}
	defer s.Release()
	if !s.Context().Same(c.Router().Ctx) {
		return nil, fault.Invalid("the stream is not on the Comm's device")
	}
	return c.On(s), nil
}

// SetRanks turns a new child into some of its ranks, in a new order. It takes over the list and the MPI communicator, which may be nil.
func (c *Comm) SetRanks(ranks []int, n *Native) {
	m, rank := c.m, 0
	for i := range ranks {
		if ranks[i] == m.rank {
			rank = i
		}
		ranks[i] = c.InWorld(ranks[i])
	}
	c.Engine().Lock()
	defer c.Engine().Unlock()
	m.rank, m.size, m.ranks, m.native = rank, len(ranks), ranks, n
	m.channel.Rank, m.channel.Members = rank, ranks
}

// SetNative gives a new child, which keeps its ranks, an MPI communicator. That may be nil.
func (c *Comm) SetNative(n *Native) {
	c.Engine().Lock()
	defer c.Engine().Unlock()
	c.m.native = n
}

// OnClose has Close call a function too, which must not refer to c.
func (c *Comm) OnClose(also func() error) { c.m.also = also }

// Close closes a Comm that owns its communicator. Its open operations go on.
func (c *Comm) Close() error {
	if c == nil || !c.owner {
		return nil
	}
	return c.m.close(nil)
}

func (r *resources) close(cause error) error {
	if r.closed.Swap(true) {
		return nil
	}
	r.watch.Stop()
	h := r.home
	h.Router.Lock()
	r.channel.Close(cause)
	h.Router.Unlock()
	err := r.native.Close()
	if r.also != nil {
		err = errors.Join(err, r.also())
	}
	if h.open.Add(-1) == 0 && h.Unused != nil {
		h.Unused()
	}
	return err
}

func (r *resources) closeLost() error {
	if r.exposed.Load() {
		return nil
	}
	return r.close(nil)
}

// Mix hashes two words into one.
func Mix(a, b uint64) uint64 {
	scramble := func(x uint64) uint64 { // the finaliser of SplitMix64
		x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
		x = (x ^ x>>27) * 0x94d049bb133111eb
		return x ^ x>>31
	}
	return scramble(scramble(a+0x9e3779b97f4a7c15) + b)
}

// HashEdge hashes the size of what one rank sends another. If senders add it and
// receivers subtract it, a total of zero over all ranks shows that they agree.
func HashEdge(from, to, size int) uint64 { return Mix(uint64(from)<<32|uint64(to), uint64(size)) }
