// Package grid is what packages transpose, halo and patch share: building a plan from
// boxes once all ranks are known to have passed the same arguments.
package grid

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"math"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/coll"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/plan"
	"github.com/ferrycomm/ferry/layout"
)

// Share is a rank's part of a plan.
type Share struct {
	DstShape, SrcShape []int
	Pairs              []distributor.BoxPair
	// Terms describes the arguments that must be the same on all ranks.
	Terms string
}

// Build is the public call of a name that makes a plan from each rank's share, unless some rank has a failure or other terms.
func Build(ctx context.Context, name string, c *comm.Comm, opts []distributor.Option, share func(*comm.Comm) (Share, error)) (*distributor.Plan, error) {
	return plan.Within(name, (*group.Comm)(c), func(g *group.Comm) (*distributor.Plan, error) {
		c := (*comm.Comm)(g)
		s, failure := share(c)
		if err := Agree(ctx, c, s.Terms, failure); err != nil {
			return nil, g.Blame(name, err)
		}
		p, err := distributor.FromBoxes(ctx, c, s.DstShape, s.SrcShape, s.Pairs, opts...)
		return p, fault.In(name, Cause(err))
	})
}

// Cause takes the name of the call off another package's error.
func Cause(err error) error { return cmp.Or(errors.Unwrap(err), err) }

// ballot sums up the terms of a set of ranks.
type ballot struct {
	// terms is the digest of those of the first rank, and dissenter the lowest rank with others.
	terms            [sha256.Size]byte
	first, dissenter int
}

const nobody = math.MaxInt

func (a ballot) merge(b ballot) ballot {
	if b.first < a.first {
		a, b = b, a
	}
	if b.terms != a.terms {
		b.dissenter = b.first
	}
	a.dissenter = min(a.dissenter, b.dissenter)
	return a
}

// Agree is the step of a scope that returns, on every rank, the lowest rank's failure,
// or else an error for the lowest whose terms are not those of rank 0.
func Agree(ctx context.Context, c *comm.Comm, terms string, failure error) error {
	g := (*group.Comm)(c)
	all := ballot{sha256.Sum256([]byte(terms)), g.Rank(), nobody}
	err := coll.Tally(ctx, g, failure, &all, ballot.merge)
	if err != nil || all.dissenter == nobody {
		return err
	}
	if all.dissenter == g.Rank() {
		err = fault.New(fault.ErrMismatch, "the arguments differ from those of rank 0: %s", terms)
	}
	return coll.Barrier(ctx, g, err)
}

// CheckLayout reports whether a layout is valid, and is for so many ranks.
func CheckLayout(l layout.Layout, ranks int) error {
	if err := l.Validate(); err != nil {
		return Cause(err)
	}
	switch blocks := l.Ranks() - l.Idle; {
	case blocks > ranks:
		return fault.Invalid("Parts %v makes %d blocks, but there are %d ranks", l.Parts, blocks, ranks)
	case l.Ranks() != ranks:
		return fault.Invalid("Parts %v makes %d blocks, but there are %d ranks: Idle must then be %d, not %d", l.Parts, blocks, ranks, ranks-blocks, l.Idle)
	}
	return nil
}

// InMemory returns values that are given by global axis in memory order.
func InMemory(values, order []int) []int {
	arranged := make([]int, len(values))
	copy(arranged, values)
	for i, axis := range order {
		arranged[i] = values[axis]
	}
	return arranged
}
