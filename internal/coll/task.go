package coll

import (
	"cmp"
	"context"
	"math/bits"
	"slices"

	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/kernels"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/sched"
	"github.com/ferrycomm/ferry/op"
)

// foldBlocks is the most blocks that the kernel of a Fold gets, all of which wait for peers.
const foldBlocks = 16

// Round compiles an Allreduce as a task's round. It is steps of a scope, and fails on all ranks or none.
func (a *Reduction) Round(ctx context.Context, scope *group.Scope) (*sched.Round, error) {
	c, holds := scope.Comm, new(sched.Holds)
	s := c.Stream()
	r := &streamReducer{tree: newTree(c, nil, nil), a: a}
	r.Combiner, r.elem, r.n = a.Combiner, a.Src.Elem, a.Src.Len()
	failure := cmp.Or(holds.Stream(s), a.checkOp(), holds.View(s.Context(), &a.Dst, "dst"), holds.View(s.Context(), &a.Src, "src"))
	if failure == nil {
		failure = cmp.Or(a.checkViews(), sched.CheckReach(s, &a.Dst, "dst"), sched.CheckReach(s, &a.Src, "src"))
	}
	if failure == nil && s.Context() != nil {
		failure = r.compile(holds)
	}
	if err := a.agree(ctx, c, failure); err != nil {
		holds.Release()
		return nil, err
	}
	r.round.Release = holds.Release
	if s.Context() == nil {
		a.Dst.Block, a.Src.Block = a.Dst.Block.Lent(), a.Src.Block.Lent()
		r.round.OnHost = &hostReducer{Reduction: a, c: scope.Child("task")}
	}
	return &r.round, nil
}

// agree fails on all ranks if one has, or if they describe different reductions.
func (a *Reduction) agree(ctx context.Context, c *group.Comm, failure error) error {
	type ends [2]claim // the first rank's, and the first that differs from it
	mine := claim{rank: c.Rank(), name: endpoint.NameOf("comm: AllreduceTask")}
	copy(mine.args[:], a.describe())
	all := ends{mine, mine}
	err := Tally(ctx, c, failure, &all, func(low, high ends) ends {
		for _, other := range high {
			if low[0].args == low[1].args {
				low[1] = other
			}
		}
		return low
	})
	if err == nil && all[0].args != all[1].args {
		return fault.At(all[1].rank, fault.New(fault.ErrMismatch, "it calls %v, but rank %d calls %v", &all[1], all[0].rank, &all[0]))
	}
	return err
}

// streamReducer compiles the tree into phases. Every rank has the same number, so that ranks can share their launches.
type streamReducer struct {
	*tree
	a     *Reduction
	round sched.Round
}

func (r *streamReducer) compile(holds *sched.Holds) error {
	ranks, bytes := r.c.Size(), r.a.Src.Bytes()
	small := bytes <= r.c.Router().Limits.SmallReduction
	room, vectors := (bytes+15)&^15, 1
	switch dst := move.PathOf(&r.a.Dst); {
	case bytes == 0:
		return nil
	case small && ranks <= kernels.FoldRanks:
		vectors = ranks
	case small:
		vectors = 2
	case dst.InPlace() && dst[0].OnDevice():
		r.work, vectors = dst[0].Addr(), 0
	}
	if vectors > 0 {
		block, err := holds.Scratch(r.c.Engine().Pool, gpu.OnDevice, vectors*room)
		if err != nil {
			return err
		}
		r.work, r.more = block.Addr, block.Addr.Add(room)
	}
	work := r.path(stretch{r.work, r.whole()}, op.Replace)
	if small && ranks <= kernels.FoldRanks {
		r.gather(room)
	} else {
		r.copy(work, move.PathOf(&r.a.Src), vectors == 0 && r.a.Dst.Identical(&r.a.Src))
		r.climb(small)
	}
	r.copy(move.PathOf(&r.a.Dst), work, vectors == 0)
	return nil
}

func (r *streamReducer) phase() *sched.Phase {
	r.round.Phases = append(r.round.Phases, sched.Phase{})
	return &r.round.Phases[len(r.round.Phases)-1]
}

func (r *streamReducer) copy(dst, src move.Path, needless bool) {
	if p := r.phase(); !needless {
		p.Moves = []sched.Pair{{Dst: dst, Src: src}}
	}
}

// gather sends the vector to all other ranks at once, so that a round has one hop. Each then combines all of them into the work vector.
func (r *streamReducer) gather(room int) {
	ranks, src, dst := r.c.Size(), move.PathOf(&r.a.Src), move.PathOf(&r.a.Dst)
	vector := func(rank int, o op.Op) move.Path { return r.path(stretch{r.work.Add(rank * room), r.whole()}, o) }
	p := r.phase()
	for rank := range ranks {
		if rank == r.c.Rank() {
			p.Moves = []sched.Pair{{Dst: vector(rank, op.Replace), Src: src}}
			continue
		}
		p.Sends = append(p.Sends, sched.Message{Rank: rank, Path: src})
		p.Recvs = append(p.Recvs, sched.Message{Rank: rank, Path: vector(rank, op.Replace)})
	}
	// Each partial result takes the place of its lowest rank's vector.
	lowest := make([]int, ranks)
	for rank := range lowest {
		lowest[rank] = rank
	}
	for pairs := ranks - 1<<(bits.Len(uint(ranks))-1); len(lowest) > 1; pairs = len(lowest) / 2 {
		p = r.phase()
		for i := range pairs {
			p.Moves = append(p.Moves, sched.Pair{Dst: vector(lowest[i], r.Op), Src: vector(lowest[i+1], op.Replace)})
			lowest = slices.Delete(lowest, i+1, i+2)
		}
	}
	if values := r.n * r.elem.Values(); r.elem.Kind.Size() >= 4 && values <= foldBlocks*kernels.FoldElements && dst.InPlace() && src.InPlace() {
		r.round.Fold = &sched.Fold{Dst: r.a.Dst.Addr().Dev, Src: r.a.Src.Addr().Dev, Elements: values, Kind: r.elem.Kind, Op: r.Op}
	}
}

// climb adds as phases what tree.small or tree.large adds as stages.
func (r *streamReducer) climb(small bool) {
	me, all, s := r.c.Rank(), r.whole(), r.position()
	swap := func(to int, give part, from int, take stretch, o op.Op) {
		p := r.phase()
		if to != none {
			p.Sends = []sched.Message{{Rank: to, Path: r.path(stretch{r.work, give}, op.Replace)}}
		}
		if from != none {
			p.Recvs = []sched.Message{{Rank: from, Path: r.path(take, o)}}
		}
	}
	only := func(yes bool, rank int) int {
		if yes {
			return rank
		}
		return none
	}
	above, below := only(!s.climbs, me+1), only(s.climbs && s.paired, me-1)
	swap(above, all, below, stretch{r.work, all}, r.Op)
	for _, l := range s.levels {
		peer := only(s.climbs, l.peer)
		if !small {
			swap(peer, l.give, peer, stretch{r.work, l.keep}, r.Op)
			continue
		}
		swap(peer, all, peer, stretch{r.more, all}, op.Replace)
		r.copy(r.path(stretch{r.work, all}, r.Op), r.path(stretch{r.more, all}, op.Replace), !s.climbs)
	}
	for _, l := range slices.Backward(s.levels) {
		if peer := only(s.climbs, l.peer); !small {
			swap(peer, l.keep, peer, stretch{r.work, l.give}, op.Replace)
		}
	}
	swap(below, all, above, stretch{r.work, all}, op.Replace)
}

// hostReducer runs each round as a call on a Comm of its own.
type hostReducer struct {
	*Reduction
	c       *group.Comm
	request *group.Request
}

var taskEnqueue, taskWait = endpoint.NameOf("comm: Task.Enqueue"), endpoint.NameOf("comm: Task.EnqueueWait")

func (h *hostReducer) Run(ctx context.Context, name string, start, wait bool) (open bool, err error) {
	switch {
	case start && wait:
		return false, h.c.Blame(name, AllreduceViews(ctx, h.c, taskEnqueue, &h.Dst, &h.Src, h.Op))
	case start:
		h.request, err = Iallreduce(h.c, taskWait, &h.Dst, &h.Src, h.Op).Start()
		return false, err
	}
	err = h.request.Wait(ctx)
	return sched.IsExpiry(err), err
}

func (h *hostReducer) Channel() *endpoint.Channel { return h.c.Channel() }
func (h *hostReducer) Close() error               { return h.c.Close() }
func (*hostReducer) String() string               { return "\n  an Allreduce, by the host" }
