// Package exchange has a plan's edges, and compiles a round of them into a schedule,
// for Do, Start and Bind and for every send type.
package exchange

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"unsafe"

	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/mem"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/sched"
)

// Link is one end of the edges between two ranks, in the order of their message.
//
// Where edges of a link meet in a slot, they must come in ascending order of the
// slots at their other end; for boxes, Precedence or Sequence says that order instead.
type Link struct {
	Rank   int
	Pieces []*move.Pattern // one, unless they are boxes
	// Precedence holds for each box what to add to its coordinates to get those at
	// the other end, in the order of that end's axes.
	Precedence [][]int
	// Axes, in such a link, holds for each axis of the other end which one it is here.
	Axes []int
	// Sequence is for an end of Patches that is not Unique. It holds the piece of each box, in combining order.
	Sequence []int
}

// NewLink returns the link of one pattern.
func NewLink(rank int, p *move.Pattern) Link { return Link{Rank: rank, Pieces: []*move.Pattern{p}} }

// Count returns the number of edges.
func (l *Link) Count() (n int) {
	for _, p := range l.Pieces {
		n += p.Count
	}
	return n
}

// End is a rank's source or destination side of a plan.
type End struct {
	Shape []int
	// Links ascend by rank, and none is empty.
	Links []Link
	// Unique says that no two edges are known to meet in a slot. Otherwise they may.
	Unique bool
	// Patches, if not nil, describes an end of package patch, or one derived from such.
	Patches *Patches
	// Lists, if not nil, holds the lists that were made on the GPU.
	Lists *gpu.Buffer

	mu     sync.Mutex
	merged bool // merge has been worked out
	merge  *merge
	chain  *chain
}

// Items returns the number of slots.
func (e *End) Items() int { return mem.Product(e.Shape) }

// Ranks returns the ranks at the other ends of the links.
func (e *End) Ranks() []int {
	ranks := make([]int, len(e.Links))
	for i := range e.Links {
		ranks[i] = e.Links[i].Rank
	}
	return ranks
}

// Slots returns the slots of a link's edges.
func (e *End) Slots(l *Link) ([]int, error) {
	count := 0
	for _, p := range l.Pieces {
		count = min(count+p.Count, move.MaxSlot)
	}
	slots, err := Ints(count)
	if err != nil {
		return nil, err
	}
	slots = slots[:0]
	for _, p := range l.Pieces {
		if err := p.Download(); err != nil {
			return nil, err
		}
		slots = p.AppendSlots(slots, e.Shape)
	}
	return slots, nil
}

// PatternOf returns the pattern of slots at the end, and may keep them.
func (e *End) PatternOf(slots []int) *move.Pattern {
	if len(e.Shape) > 1 {
		return move.Listed(slots)
	}
	return move.Adopt(slots)
}

// Ints returns n zeros, or an error where make would end the process. It is for
// lengths that come from a plan's shapes and counts, which no array vouches for.
func Ints(n int) ([]int, error) {
	if n == 0 {
		return []int{}, nil
	}
	var cpu *gpu.Context
	addr, err := cpu.Allocate(gpu.Host, 8*min(n, move.MaxSlot/2))
	if err != nil {
		return nil, err
	}
	return unsafe.Slice((*int)(addr.Host), n), nil
}

// Find returns the index of the link with a rank, or -1.
func (e *End) Find(rank int) int {
	i, found := slices.BinarySearchFunc(e.Links, rank, func(l Link, rank int) int { return cmp.Compare(l.Rank, rank) })
	if !found {
		return -1
	}
	return i
}

// Free releases the end's lists on GPUs, which no queued work may still use.
func (e *End) Free() {
	for i := range e.Links {
		for _, p := range e.Links[i].Pieces {
			p.Free()
		}
	}
	e.Lists.Release()
	e.merge.free()
	e.chain.free()
}

// Graph is a rank's part of a plan and of its reverse.
type Graph struct {
	Src, Dst *End
	// Shared, if not nil, has an edge from each owner to each of its copies. Src and Dst are then the Identity.
	Shared *Graph
	// Within, in such a graph of edges, may have those of the items whose copies are all on this rank.
	Within *move.Share
	// Methods holds the way to send or, if Bind is to time them, several.
	Methods []*Method
	// Traffic is guarded by the engine's lock.
	Traffic sched.Traffic

	life     gpu.Life
	overlaps overlapCache
	cache    cache
}

// Hold keeps the graph's lists until Release, unless it is closed.
func (g *Graph) Hold() bool { return g.life.Hold() }

// Release undoes Hold.
func (g *Graph) Release() {
	if g.life.Release() {
		g.free()
	}
}

func (g *Graph) free() {
	g.Src.Free()
	g.Dst.Free()
	g.Within.Free()
	if g.Shared != nil {
		g.Shared.free()
	}
}

// Close releases the graph's lists once nothing holds them, and its communicators.
func (g *Graph) Close() error {
	if g.life.Close() {
		g.free()
	}
	var errs []error
	for _, m := range g.Methods {
		errs = append(errs, m.Native.Close())
	}
	return errors.Join(errs...)
}

// Plan is a graph in one direction, on a Comm that nothing else uses.
type Plan struct {
	Graph    *Graph
	Comm     *group.Comm
	Reversed bool
}

// Name returns the name of a call on the plan, such as "distributor: Do", with its direction.
func (p Plan) Name(call string) endpoint.Name { return p.Directed(endpoint.NameOf(call)) }

// Directed adds the plan's direction to a name.
func (p Plan) Directed(name endpoint.Name) endpoint.Name {
	if p.Reversed {
		return name | endpoint.Reversed
	}
	return name
}

// MixInto adds the plan and its direction to a hash, in the same way on all its ranks.
func (p Plan) MixInto(hash uint64) uint64 {
	return group.Mix(group.Mix(hash, p.Comm.Channel().ID), bit(p.Reversed))
}

// Src returns the end that is read.
func (p Plan) Src() *End {
	if p.Reversed {
		return p.Graph.Dst
	}
	return p.Graph.Src
}

// Dst returns the end that is written.
func (p Plan) Dst() *End { return p.Reverse().Src() }

// Reverse returns the plan with every edge turned round.
func (p Plan) Reverse() Plan {
	p.Reversed = !p.Reversed
	return p
}
