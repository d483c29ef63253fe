package distributor

import (
	"context"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/internal/coll"
	"github.com/ferrycomm/ferry/internal/exchange"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/mem"
	"github.com/ferrycomm/ferry/internal/plan"
)

// builder adds the steps that only this package's constructors take.
type builder struct{ *plan.Builder }

// begin starts a constructor on a Comm.
func begin(name string, c *comm.Comm, opts []Option) (builder, error) {
	b, err := plan.Begin("distributor: "+name, (*group.Comm)(c), opts)
	return builder{b}, err
}

// derive starts a constructor of a plan that is made from p, and has its options.
func (p *Plan) derive(name string) (builder, error) {
	b, err := plan.Derive("distributor: "+name, p.impl())
	if err == nil {
		b.Fail(p.checkEdges())
	}
	return builder{b}, err
}

func (b builder) run(ctx context.Context, steps func(context.Context) error) (*Plan, error) {
	p, err := b.Run(ctx, steps)
	return (*Plan)(p), err
}

// runSteps is run for steps that make no plan.
func (b builder) runSteps(ctx context.Context, steps func(context.Context) error) error {
	_, err := b.RunView(ctx, func(ctx context.Context) (mem.View, error) { return mem.View{}, steps(ctx) })
	return err
}

// requireSamePlans fails on all ranks unless they pass the same plans, in the same directions.
func (b builder) requireSamePlans(ctx context.Context, plans ...exchange.Plan) error {
	var hash uint64
	for _, p := range plans {
		hash = p.MixInto(hash)
	}
	return coll.RequireSame(ctx, b.Comm, b.Failure, hash, "the plans differ from those of rank 0")
}

// turn swaps the ends.
func (b builder) turn() { b.Src, b.Dst = b.Dst, b.Src }
