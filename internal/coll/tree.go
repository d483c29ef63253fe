// Package coll compiles collectives into schedules.
package coll

import (
	"math/bits"
	"slices"

	"github.com/ferrycomm/ferry/internal/elem"
	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/route"
	"github.com/ferrycomm/ferry/internal/sched"
	"github.com/ferrycomm/ferry/op"
)

// tree adds to a schedule the stages that reduce a vector in Ferry's own memory.
//
// With P ranks, of which the largest power of two is Q, the first 2(P-Q) ranks
// pair up, and the Q partial results meet in a balanced binary tree, neighbours
// first. That depends on nothing but P, so the bits are the same whether whole
// vectors are exchanged (small ones) or halves of halves (large ones).
//
// An error travels in place of the data. Every rank has heard of it at the top of
// the tree, and up to there the peers do not depend on the vector's length.
type tree struct {
	c *group.Comm
	s *sched.Schedule
	// like is what all its messages have in common. Its Fault and Report point to the tree's error.
	like route.Spec

	Combiner
	elem       *elem.Type
	n          int
	work, more gpu.Addr // the partial result, and what has just arrived
}

// newTree returns the tree of an empty vector on the host.
func newTree(c *group.Comm, s *sched.Schedule, err *error) *tree {
	like := route.Spec{Class: sched.ClassIn(gpu.Host), Fault: err, Report: err, Own: true, Internal: true}
	return &tree{c: c, s: s, like: like, elem: elem.Of[byte]()}
}

func (t *tree) failed() bool { return *t.like.Fault != nil }

// part is a range of the vector's elements.
type part struct{ lo, hi int }

func (t *tree) whole() part { return part{0, t.n} }

// stretch is a part of one of the tree's vectors.
type stretch struct {
	base gpu.Addr
	part
}

func (t *tree) path(x stretch, o op.Op) move.Path {
	size := t.elem.Size
	return move.Path(nil).Append(move.Flat(x.base, x.lo*size, (x.hi-x.lo)*size), o, t.elem.Kind)
}

func (t *tree) spec(rank int, x stretch, o op.Op) route.Spec {
	s := t.like
	s.Peer, s.Rank, s.Path = t.c.InWorld(rank), rank, t.path(x, o)
	return s
}

// none is the rank of a stage's missing half.
const none = -1

// swap adds the stage that sends one stretch to a rank, and takes another from a rank.
func (t *tree) swap(to int, give stretch, from int, take stretch, o op.Op) {
	var steps []sched.Step
	if to != none {
		steps = append(steps, t.c.Router().NewSend(t.spec(to, give, op.Replace)))
	}
	if from != none {
		steps = append(steps, t.c.Router().NewRecv(t.spec(from, take, o)))
	}
	t.s.Then(steps...)
}

func (t *tree) send(to int, x stretch)   { t.swap(to, x, none, x, op.Replace) }
func (t *tree) recv(from int, x stretch) { t.swap(none, x, from, x, op.Replace) }

// swapAndCombine is swap for parts of the work vector, into which it combines what arrives.
func (t *tree) swapAndCombine(to int, give part, from int, take part) {
	if t.Func == nil {
		t.swap(to, stretch{t.work, give}, from, stretch{t.work, take}, t.Op) // straight from the wire: the op commutes
		return
	}
	t.swap(to, stretch{t.work, give}, from, stretch{t.more, take}, op.Replace)
	how := dstFirst
	if from < t.c.Rank() {
		how = srcFirst
	}
	t.local(stretch{t.work, take}, stretch{t.more, take}, how)
}

// operandOrder is how a stretch changes another: which of them is on the left when they combine, if they do.
type operandOrder uint8

const (
	overwrite operandOrder = iota
	dstFirst               // they combine, and the one that changes stands for the lower ranks
	srcFirst
)

// local adds the stage that changes dst by src, which is as long.
func (t *tree) local(dst, src stretch, how operandOrder) {
	switch o := t.Op; {
	case dst.lo == dst.hi:
	case t.Func == nil || how == overwrite:
		if how == overwrite {
			o = op.Replace
		}
		pair := sched.Pair{Dst: t.path(dst, o), Src: t.path(src, op.Replace)}
		t.s.Then(&sched.Move{Layers: [][]sched.Pair{{pair}}, Class: t.like.Class, Skip: t.like.Fault, Own: true})
	default:
		t.s.Then(sched.Func(func() {
			if !t.failed() {
				t.combine(dst.base.Add(dst.lo*t.elem.Size), src.base.Add(src.lo*t.elem.Size), dst.hi-dst.lo, how == srcFirst)
			}
		}))
	}
}

// combine combines n elements on the host into mine, with those of the lower ranks on the left.
func (t *tree) combine(mine, theirs gpu.Addr, n int, theirsFirst bool) {
	left, right := mine, theirs
	if theirsFirst {
		left, right = theirs, mine
	}
	if t.Func == nil {
		elem.Meet(t.elem.Kind, t.Op, mine.Host, left.Host, right.Host, n*t.elem.Size)
	} else {
		t.s.Engine.Check(t.Func(mine, left, right, n))
	}
}

// level is one meeting on a leaf's way up the tree.
type level struct {
	peer       int
	keep, give part
}

// position is a rank's place in the tree.
type position struct {
	leaf int
	// paired says that the rank shares its leaf with a neighbour. Of such a pair, the odd rank climbs.
	paired, climbs bool
	// levels are those of the leaf, on each of which it keeps half of what it had.
	levels []level
}

func (t *tree) position() position {
	me, height := t.c.Rank(), bits.Len(uint(t.c.Size()))-1
	pairs, keep := t.c.Size()-1<<height, t.whole()
	s := position{leaf: max(me/2, me-pairs), paired: me < 2*pairs, climbs: me >= 2*pairs || me%2 == 1}
	for i := range height {
		other, give := s.leaf^1<<i, keep
		peer := min(2*other+1, other+pairs)
		if mid := (keep.lo + keep.hi) / 2; me < peer {
			keep.hi, give.lo = mid, mid
		} else {
			keep.lo, give.hi = mid, mid
		}
		s.levels = append(s.levels, level{peer, keep, give})
	}
	return s
}

// small adds the stages that leave the result in every rank's work vector, which is on the host.
// It is recursive doubling, and whole vectors ride in the offers.
func (t *tree) small() { t.eagerly(func() []byte { return nil }, func() {}) }

// eagerly is small with two hooks, for scans. The hook room returns where to keep a vector that comes from lower ranks,
// or nil. The hook atTheTop adds stages before a rank that has climbed sends its work vector to its pair.
func (t *tree) eagerly(room func() []byte, atTheTop func()) {
	me, all, s := t.c.Rank(), stretch{t.work, t.whole()}, t.position()
	t.like.Eager = true
	defer func() { t.like.Eager, t.like.Take = false, nil }()
	meet := func(to, from int) {
		var kept []byte
		if from < me {
			kept = room()
		}
		t.like.Take = func(theirs []byte) {
			if kept != nil {
				copy(kept, theirs)
			}
			t.combine(t.work, gpu.AddrOf(theirs), t.n, from < me)
		}
		t.swap(to, all, from, all, op.Replace)
	}
	if !s.climbs {
		t.swap(me+1, all, me+1, all, op.Replace)
		return
	}
	if s.paired {
		meet(none, me-1)
	}
	for _, l := range s.levels {
		meet(l.peer, l.peer)
	}
	atTheTop()
	if s.paired {
		t.send(me-1, all)
	}
}

// large does the work of small for a long vector in any space, by Rabenseifner's reduce-scatter and allgather.
// After an error its stages cannot run again.
func (t *tree) large() {
	me, all, s := t.c.Rank(), stretch{t.work, t.whole()}, t.position()
	if !s.climbs {
		t.send(me+1, all)
		t.recv(me+1, all)
		return
	}
	if s.paired {
		t.swapAndCombine(none, all.part, me-1, all.part)
	}
	for _, l := range s.levels {
		t.swapAndCombine(l.peer, l.give, l.peer, l.keep)
	}
	// Ranks that disagree on the length may disagree on the way back. They all know by then, and skip it.
	back := t.s.Last() + 2
	t.s.Then(sched.Func(func() {
		for i := 0; t.failed() && i < len(s.levels); i++ {
			t.s.Empty(back + i)
		}
	}))
	for _, l := range slices.Backward(s.levels) {
		t.swap(l.peer, stretch{t.work, l.keep}, l.peer, stretch{t.work, l.give}, op.Replace)
	}
	if s.paired {
		t.send(me-1, all)
	}
}

// sideHop keeps a tree's messages apart from those of the exchange that it is in.
const sideHop = endpoint.Hops - 1

// AddTally adds to a schedule the stages that combine *x over all ranks, and that leave
// in *err, on every rank, the gravest error that any has there or that it finds.
func AddTally[T any](c *group.Comm, s *sched.Schedule, err *error, x *T, combine func(a, b T) T) {
	tallyTree(c, s, err, x, combine).small()
}

func tallyTree[T any](c *group.Comm, s *sched.Schedule, err *error, x *T, combine func(a, b T) T) *tree {
	t := sideTree(c, s, err)
	t.Combiner, t.elem, t.n, t.work = Combining(combine), elem.Of[T](), 1, gpu.AddrTo(x)
	return t
}

// sideTree returns a tree whose messages are Ferry's own, and so are no traffic.
func sideTree(c *group.Comm, s *sched.Schedule, err *error) *tree {
	t := newTree(c, s, err)
	t.like.Hop, t.like.Uncounted = sideHop, true
	return t
}

// AddBarrier is AddTally with nothing to combine.
func AddBarrier(c *group.Comm, s *sched.Schedule, err *error) { sideTree(c, s, err).small() }

// SwapErrors returns the steps that tell some ranks an error, or that there is none, and those that hear the same from them.
func SwapErrors(c *group.Comm, ranks []int, mine, theirs *error) (tell, hear []sched.Step) {
	for _, rank := range ranks {
		s := c.Peer(rank)
		s.Class, s.Hop, s.Own, s.Internal, s.Eager, s.Uncounted = sched.ClassIn(gpu.Host), sideHop, true, true, true, true
		send, recv := s, s
		send.Fault, recv.Report = mine, theirs
		tell, hear = append(tell, c.Router().NewSend(send)), append(hear, c.Router().NewRecv(recv))
	}
	return tell, hear
}
