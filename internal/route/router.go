package route

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/sched"
	"github.com/ferrycomm/ferry/internal/sys/shm"
	"github.com/ferrycomm/ferry/internal/transport"
)

// Config is what a rank knows of its world.
type Config struct {
	Transport transport.Transport
	Shared    shm.Source
	Rank      int
	Places    []transport.Place
	// Ctx is the rank's context, which must outlive the router.
	Ctx *gpu.Context
	// Forced is Auto, or the one route that may be used.
	Forced Route
	// Unaware says why this rank's transport takes no device addresses.
	Unaware string
	// Crowded says that there are more ranks than cores.
	Crowded bool
	Limits  Limits
	// Log, if not nil, takes the decisions.
	Log *slog.Logger
}

// Router is a rank's engine, with what the ways keep for each peer.
type Router struct {
	*sched.Engine
	Forced  Route
	Limits  Limits
	Log     *slog.Logger
	Unaware string

	shared shm.Source
	peers  map[int]*peer
	// delayed holds the tagged messages whose offers wait, in the order of their starts.
	delayed map[sendQueue][]*Send
}

// peer is what a rank keeps for another once they have had a rendezvous.
type peer struct {
	in, out [windowKinds]window
	tags    tags
}

// These say how long unpacking waits for late peers on a GPU that ranks share. With a GPU each, a launch is cheaper than the wait.
const (
	// Processes take turns on the GPU, and each further launch would wait for a time slice.
	processCoalescing = 2 * time.Millisecond
	// Goroutines make their launches one after another, so each further one would hold up all of them.
	goroutineCoalescing = 30 * time.Microsecond
)

// NewRouter returns a rank's router.
func NewRouter(c Config) *Router {
	c.Limits.Tags = min(c.Limits.Tags, c.Transport.Tags())
	if c.Log == nil {
		c.Log = slog.New(slog.DiscardHandler)
	}
	r := &Router{
		Engine: sched.NewEngine(endpoint.New(c.Transport, c.Rank, c.Places), c.Ctx, c.Crowded),
		Forced: c.Forced, Limits: c.Limits, Log: c.Log.With("rank", c.Rank),
		shared: c.Shared, Unaware: c.Unaware, peers: map[int]*peer{}, delayed: map[sendQueue][]*Send{},
	}
	r.Period = cmp.Or(c.Limits.Heartbeat, r.Period)
	device, here := "cpu", c.Places[c.Rank]
	if c.Ctx != nil {
		device = fmt.Sprintf("GPU %d (%s)", c.Ctx.Info.Ordinal, c.Ctx.Info.Name)
		for rank, p := range c.Places {
			if r.takesTurnsWith(rank) {
				r.CoalesceFor = processCoalescing
			} else if rank != c.Rank && r.sameProcess(rank) && p.GPU == here.GPU {
				r.CoalesceFor = max(r.CoalesceFor, goroutineCoalescing)
			}
		}
	}
	r.Log.Info("rank started", "ranks", len(c.Places), "node", here.Node, "device", device, "route", r.Forced.String(),
		"aware", here.Aware, "reason", c.Unaware, "crowded", c.Crowded)
	return r
}

func (r *Router) peer(rank int) *peer {
	p := r.peers[rank]
	if p == nil {
		p = new(peer)
		r.peers[rank] = p
	}
	return p
}

func (r *Router) sameNode(rank int) bool { return r.Places[rank].Node == r.Places[r.Rank].Node }

func (r *Router) sameProcess(rank int) bool {
	return r.Places[rank].Process == r.Places[r.Rank].Process
}

// takesTurnsWith reports whether a rank is another process on this one's GPU.
func (r *Router) takesTurnsWith(rank int) bool {
	return r.sameNode(rank) && !r.sameProcess(rank) && r.Places[rank].GPU == r.Places[r.Rank].GPU
}

// spareBytes is the most that a rank's pool keeps idle after a plan or exchange is closed.
const spareBytes = 512 << 20

// Tidy frees idle buffers if there are many. It needs no lock, and may wait for the whole device.
func (r *Router) Tidy() error {
	r.Ctx.Reap()
	return r.Pool.Trim(spareBytes)
}

// Detach stops using the memory of other ranks.
func (r *Router) Detach() error {
	errs := []error{r.Engine.Detach()}
	for _, p := range r.peers {
		for i := range p.out {
			errs = append(errs, p.out[i].close(r))
		}
	}
	return errors.Join(errs...)
}

// Free stops the engine and releases all that the rank holds. Every rank has detached.
func (r *Router) Free() error {
	r.Engine.Free()
	var errs []error
	for _, p := range r.peers {
		for i := range p.in {
			errs = append(errs, p.in[i].close(r))
		}
	}
	return errors.Join(append(errs, r.Pool.Destroy())...)
}
