package group

import (
	"math/bits"
	"slices"

	"github.com/ferrycomm/ferry/internal/elem"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/route"
	"github.com/ferrycomm/ferry/op"
)

// Combiner is the operation of a reduction: an op, or else a function.
type Combiner struct {
	Op op.Op
	// Func sets out[i] to left[i] combined with right[i], for n elements on
	// the host. An error stops the rank.
	Func func(out, left, right gpu.Addr, n int) error
}

// tree reduces a vector in Ferry's own memory.
//
// With P ranks, of which the largest power of two is Q, the first 2(P-Q) ranks
// pair up, and the Q partial results meet in a balanced binary tree, neighbours
// first. That depends on nothing but P, so the bits are the same whether whole
// vectors are exchanged (small ones) or halves of halves (large ones).
//
// An error travels in place of the data. Every rank has heard of it when the tree
// is complete, and up to there the peers do not depend on the vector's length.
type tree struct {
	*Call
	Combiner
	elem       *elem.Type
	n          int
	format     route.Format
	work, more gpu.Addr // the partial result, and what has just arrived
	class      route.Class
	// small vectors are exchanged whole, by Ferry's own choice of route.
	small bool
	// internal leaves the route to Ferry even for a vector that is not small.
	internal bool
}

// part is a range of the vector's elements.
type part struct{ lo, hi int }

func (t *tree) path(base gpu.Addr, p part, o op.Op) move.Path {
	size := t.elem.Size
	return move.Path(nil).Append(move.Flat(base, p.lo*size, (p.hi-p.lo)*size), o, t.elem.Kind)
}

func (t *tree) spec(rank int, base gpu.Addr, p part, o op.Op) route.Spec {
	s := t.Comm.Peer(rank)
	if s.Format, s.Internal, s.Fault = t.format, t.small || t.internal, t.Err; t.Err == nil {
		s.Path, s.Class = t.path(base, p, o), t.class
	}
	return s
}

func (t *tree) whole() part { return part{0, t.n} }

// none is the rank of a step's missing half.
const none = -1

// swap adds the step that sends one part to a rank, and takes another from a rank into base.
func (t *tree) swap(to int, give part, from int, take part, base gpu.Addr, o op.Op) {
	t.Then(func(g *route.Group) {
		if from != none {
			g.Recv(t.spec(from, base, take, o))
		}
		if to != none {
			g.Send(t.spec(to, t.work, give, op.Replace))
		}
	})
}

// meet is swap, combining what arrives into the work vector.
func (t *tree) meet(to int, give part, from int, take part) {
	if t.Func == nil && (to == none || give != take) {
		t.swap(to, give, from, take, t.work, t.Op) // straight from the wire: the op commutes
		return
	}
	t.swap(to, give, from, take, t.more, op.Replace)
	if from == none || take.lo == take.hi {
		return
	}
	t.Then(func(g *route.Group) {
		switch {
		case t.Err != nil:
		case t.Func == nil:
			g.Then(t.class, route.Move{Dst: t.path(t.work, take, t.Op), Src: t.path(t.more, take, op.Replace)})
		default:
			mine, theirs := t.work.Add(take.lo*t.elem.Size), t.more.Add(take.lo*t.elem.Size)
			left, right := mine, theirs
			if from < t.Comm.Rank() {
				left, right = theirs, mine
			}
			t.Comm.Engine().Check(t.Func(mine, left, right, take.hi-take.lo))
		}
	})
}

// allreduce adds the stages that leave the result in every rank's work vector.
func (t *tree) allreduce() {
	me, size, all := t.Comm.Rank(), t.Comm.Size(), t.whole()
	power := 1 << (bits.Len(uint(size)) - 1)
	pairs := size - power
	t.unanimous = true
	if me < 2*pairs && me%2 == 0 {
		t.swap(me+1, all, none, all, t.work, op.Replace)
		t.swap(none, all, me+1, all, t.work, op.Replace)
		return
	}
	if me < 2*pairs {
		t.meet(none, all, me-1, all)
	}

	type level struct {
		peer       int
		keep, give part
	}
	var levels []level
	leaf, keep := max(me/2, me-pairs), all
	for distance := 1; distance < power; distance *= 2 {
		other, give := leaf^distance, keep
		if mid := (keep.lo + keep.hi) / 2; !t.small && leaf < other {
			keep.hi, give.lo = mid, mid
		} else if !t.small {
			keep.lo, give.hi = mid, mid
		}
		peer := min(2*other+1, other+pairs)
		t.meet(peer, give, peer, keep)
		levels = append(levels, level{peer, keep, give})
	}

	if t.small {
		levels = nil
	}
	// Ranks that disagree on the length may disagree on the way back. They all know
	// by now, and skip it.
	for _, l := range slices.Backward(levels) {
		t.Then(func(g *route.Group) {
			if t.Err == nil {
				g.Recv(t.spec(l.peer, t.work, l.give, op.Replace))
				g.Send(t.spec(l.peer, t.work, l.keep, op.Replace))
			}
		})
	}
	if me < 2*pairs {
		t.swap(me-1, all, none, all, t.work, op.Replace)
	}
}

// scan adds the stages that leave in the work vector the reduction over the ranks
// up to this one or, if exclusive, before it.
func (t *tree) scan(exclusive bool) {
	me, size, all := t.Comm.Rank(), t.Comm.Size(), t.whole()
	within := func(rank int) int {
		if rank < 0 || rank >= size {
			return none
		}
		return rank
	}
	for distance := 1; distance < size; distance *= 2 {
		t.meet(within(me+distance), all, within(me-distance), all)
	}
	if exclusive {
		t.swap(within(me+1), all, within(me-1), all, t.more, op.Replace)
	}
}

// Agree adds the stages after which every rank has the error of the lowest rank
// that has one, or that passed another format. With none, they are a barrier.
func (k *Call) Agree(format route.Format) {
	t := &tree{Call: k, Combiner: Combiner{Op: op.Or}, elem: elem.Of[byte](), format: format, small: true}
	t.allreduce()
}

// Tally adds the stages of Agree, which also combine *x over all ranks.
func Tally[T any](k *Call, format route.Format, x *T, combine func(a, b T) T) {
	t := &tree{
		Call: k, Combiner: Combining(combine), elem: elem.Of[T](), n: 1, format: format,
		work: gpu.AddrTo(x), more: gpu.AddrTo(new(T)), class: route.ClassOf(gpu.Host), small: true,
	}
	t.allreduce()
}
