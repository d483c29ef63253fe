package coll

import (
	"context"
	"slices"

	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/route"
	"github.com/ferrycomm/ferry/internal/sched"
)

// Team is the ranks of a Comm from Lo up to Hi. Its sums are steps of a scope that all the
// Comm's ranks take together, each in its own team. They tell no rank of another's failure.
type Team struct{ Lo, Hi int }

// Size returns the number of ranks.
func (t Team) Size() int { return t.Hi - t.Lo }

// Sum returns the sum of the team's vectors.
func (t Team) Sum(ctx context.Context, c *group.Comm, x []int) ([]int, error) {
	s := t.sweep(c, x)
	if s.parent == none {
		s.result = s.below
	}
	return s.descend(ctx, func(int) []int { return s.result })
}

// SumBefore returns the sum of the vectors of the team's lower ranks.
func (t Team) SumBefore(ctx context.Context, c *group.Comm, x []int) ([]int, error) {
	s := t.sweep(c, x)
	return s.descend(ctx, func(child int) []int { return s.offsets[child] }, sched.Func(func() {
		for _, offset := range s.offsets {
			for i, x := range s.result {
				offset[i] += x
			}
		}
	}))
}

// sweep is a rank's part in going up a binomial tree, and down again.
type sweep struct {
	*group.Call
	parent   int
	children []int
	// below becomes the sum of the rank's subtree, and offsets[i] that of the part of it before child i.
	below   []int
	offsets [][]int
	// result is what the parent sends down.
	result []int
}

// sweep returns the call with the stages that go up.
func (t Team) sweep(c *group.Comm, x []int) *sweep {
	s := &sweep{Call: NewCall(c, 0, nil), parent: none, below: slices.Clone(x), result: make([]int, len(x))}
	place := c.Rank() - t.Lo
	var recvs []sched.Step
	for reach := 1; place&reach == 0 && place+reach < t.Size(); reach *= 2 {
		sum := make([]int, len(x))
		s.children, s.offsets = append(s.children, c.Rank()+reach), append(s.offsets, sum)
		recvs = append(recvs, c.Router().NewRecv(s.spec(c.Rank()+reach, sum)))
	}
	s.Then(recvs...)
	s.Then(sched.Func(func() {
		for _, sum := range s.offsets {
			for i := range sum {
				s.below[i], sum[i] = s.below[i]+sum[i], s.below[i]
			}
		}
	}))
	if place > 0 {
		s.parent = t.Lo + place&(place-1)
		s.Then(c.Router().NewSend(s.spec(s.parent, s.below)))
	}
	return s
}

// descend runs the call. Once a rank has its result it takes some steps, and sends each child a vector.
func (s *sweep) descend(ctx context.Context, forChild func(i int) []int, steps ...sched.Step) ([]int, error) {
	r := s.Comm.Router()
	if s.parent != none {
		s.Then(r.NewRecv(s.spec(s.parent, s.result)))
	}
	s.Then(steps...)
	var sends []sched.Step
	for i, child := range slices.Backward(s.children) {
		sends = append(sends, r.NewSend(s.spec(child, forChild(i))))
	}
	s.Then(sends...)
	if err := s.Run(ctx); err != nil {
		return nil, err
	}
	return s.result, nil
}

func (s *sweep) spec(rank int, words []int) route.Spec {
	spec := s.Comm.Peer(rank)
	spec.Path, spec.Class = move.FlatPath(gpu.AddrOf(words), 0, 8*len(words)), sched.ClassIn(gpu.Host)
	spec.Own, spec.Internal, spec.Fault, spec.Report = true, true, &s.Err, &s.Err
	return spec
}
