package coll

import (
	"slices"

	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/sched"
	"github.com/ferrycomm/ferry/op"
)

// smallScan is scan for a vector that is small, and leaves the result in the work vector. It takes the messages of an
// allreduce, on whose way up a rank sees the totals of all that comes before it. Those meet in the order that they do in scan.
func (t *tree) smallScan(exclusive bool) {
	bytes, s := t.n*t.elem.Size, t.position()
	work := t.work.Bytes(bytes)
	// The terms go from right to left. Each stage folds the last few into the work vector.
	var terms [][]byte
	room := func() []byte {
		terms = append(terms, aligned(bytes))
		return terms[len(terms)-1]
	}
	begun := !s.climbs && s.leaf > 0
	foldDownTo := func(first int) {
		some, replaces := terms[first:], !begun
		terms, begun = terms[:first], begun || len(some) > 0
		if len(some) == 0 {
			return
		}
		t.s.Then(sched.Func(func() {
			for i := len(some) - 1; i >= 0 && !t.failed(); i-- {
				if replaces && i == len(some)-1 {
					copy(work, some[i])
				} else {
					t.combine(t.work, gpu.AddrOf(some[i]), t.n, false)
				}
			}
		}))
	}
	if !exclusive {
		own := room()
		t.s.Then(sched.Func(func() { copy(own, work) }))
	}
	ofLeaf := len(terms)
	t.eagerly(room, func() {
		if s.paired { // its neighbour gets what comes before both
			foldDownTo(ofLeaf + 1)
		}
	})
	foldDownTo(0)
}

// scanVectors is the number of vectors that a scan needs besides work and more.
const scanVectors = 3

// scan adds the stages of the reduction over the ranks up to this one or, if
// exclusive, before it, and returns where they leave it. All ranks agree on the
// length by then. Of the spare vectors, the last has room for one more element for each level.
//
// It goes up the tree of allreduce, halving the vector at each level and keeping
// the left subtree's total. On the way down, what comes before a right subtree is
// what comes before its parent, combined with that total. So a rank sends less
// than twice the vector, however many ranks there are.
func (t *tree) scan(exclusive bool, spare [scanVectors]gpu.Addr) gpu.Addr {
	all, me, s := t.whole(), t.c.Rank(), t.position()
	work, more := stretch{t.work, all}, stretch{t.more, all}
	own, even, totals := stretch{spare[0], all}, stretch{spare[1], all}, spare[2]
	before := s.leaf > 0 // something comes before the leaf
	if !s.climbs {
		t.send(me+1, work)
		if before {
			t.recv(me+1, more)
			t.local(work, more, srcFirst)
		}
		if exclusive {
			return t.more
		}
		return t.work
	}
	t.local(own, work, overwrite)
	if s.paired {
		t.recv(me-1, even)
		t.local(work, even, srcFirst)
	}

	lefts, used := make([]stretch, len(s.levels)), 0
	for i, l := range s.levels {
		lefts[i] = stretch{totals, part{used, used + l.keep.hi - l.keep.lo}}
		used = lefts[i].hi
		mine, theirs := stretch{t.work, l.keep}, stretch{t.more, l.keep}
		t.swap(l.peer, stretch{t.work, l.give}, l.peer, theirs, op.Replace)
		if me < l.peer {
			t.local(lefts[i], mine, overwrite)
			t.local(mine, theirs, dstFirst)
		} else {
			t.local(lefts[i], theirs, overwrite)
			t.local(mine, theirs, srcFirst)
		}
	}
	for i, l := range slices.Backward(s.levels) {
		t.descend(l, lefts[i], s.leaf>>(i+1) > 0)
	}

	// Work now holds what comes before the leaf, if anything does.
	if s.paired && before {
		t.send(me-1, work)
		t.local(work, even, dstFirst)
	} else if s.paired {
		work, before = even, true
	}
	if exclusive {
		return work.base
	}
	if before {
		t.local(own, work, srcFirst)
	}
	return own.base
}

// descend adds one level of the way down. If anything precedes the two subtrees,
// the kept part of the work vector holds it.
func (t *tree) descend(l level, left stretch, preceded bool) {
	mine, theirs, ifPreceded := stretch{t.work, l.keep}, stretch{t.work, l.give}, none
	if preceded {
		ifPreceded = l.peer
		t.local(left, mine, srcFirst)
	}
	if t.c.Rank() < l.peer {
		t.swap(l.peer, left, ifPreceded, theirs, op.Replace)
		return
	}
	t.swap(ifPreceded, mine, l.peer, theirs, op.Replace)
	t.local(mine, left, overwrite)
}
