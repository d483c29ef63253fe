// Package plan is what the constructors of plans share: their collective steps,
// their index lists on the host or the GPU, and failing on all ranks together.
package plan

import (
	"cmp"
	"context"
	"errors"

	"github.com/ferrycomm/ferry/internal/coll"
	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/exchange"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/keys"
	"github.com/ferrycomm/ferry/internal/mem"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/sched"
)

// Builder is a constructor under way. A constructor reads its arguments first, and then runs its collective steps.
type Builder struct {
	// Comm is for the steps.
	Comm *group.Comm
	// Failure is what this rank has found wrong. It takes part until the next step
	// that tells all ranks, and sends nothing meanwhile.
	Failure  error
	Src, Dst *exchange.End
	// Shared becomes the Shared of the plan's graph.
	Shared *exchange.Graph
	// Holds keeps what the steps read.
	Holds sched.Holds
	// AllowMissing is the option of that name.
	AllowMissing bool

	name   string
	scope  *group.Scope
	user   *group.Comm
	types  []exchange.SendType
	parent *group.Native
	pool   *gpu.Pool // the user's, if any
	gpu    *keys.GPU // the steps' work on the device, if any

	consensus consensus
	agreed    bool // the steps have found the consensus, and no rank can fail after them
}

// begin starts a call in the sequence of a Comm or plan.
func begin(name string, call endpoint.Name, within, user *group.Comm) (*Builder, error) {
	scope, err := within.Begin(call)
	if err != nil {
		return nil, within.Blame(name, err)
	}
	return &Builder{
		Comm: scope.Comm, Src: &exchange.End{Shape: []int{0}}, Dst: &exchange.End{Shape: []int{0}},
		name: name, scope: scope, user: user.Borrowed(),
	}, nil
}

// Begin starts a constructor on a Comm, such as "distributor: FromSends".
func Begin[O Options](name string, c *group.Comm, opts []O) (*Builder, error) {
	if err := c.Check(); err != nil {
		return nil, fault.In(name, err)
	}
	b, err := begin(name, endpoint.NameOf(name), c, c)
	if err != nil {
		return nil, err
	}
	b.parent = c.Native()
	b.types, b.Failure = sendTypes(opts)
	b.AllowMissing = allowsMissing(opts)
	b.pool, err = poolOf(opts, c)
	b.Fail(err)
	return b, nil
}

// Derive starts a constructor of something that is made from p, and has its options.
func Derive(name string, p *Plan) (*Builder, error) {
	if err := p.Check(); err != nil {
		return nil, fault.In(name, err)
	}
	b, err := begin(name, p.plan.Name(name), p.plan.Comm, p.user)
	if err != nil {
		return nil, err
	}
	for _, m := range p.plan.Graph.Methods {
		b.types, b.parent = append(b.types, m.Type), cmp.Or(b.parent, m.Native)
	}
	b.Hold(p)
	return b, nil
}

// Hold keeps a plan's lists while the steps read them.
func (b *Builder) Hold(p *Plan) {
	if p.plan.Graph.Hold() {
		b.Holds.Add(p.plan.Graph)
	} else {
		b.Fail(fault.Closed("plan"))
	}
}

// Fail notes an error, and reports whether this rank has any.
func (b *Builder) Fail(err error) bool {
	b.Failure = cmp.Or(b.Failure, err)
	return b.Failure != nil
}

// Discover is coll.Discover, failing on all ranks if any has failed so far.
func (b *Builder) Discover(ctx context.Context, out []coll.Message) ([]coll.Message, error) {
	return coll.Discover(ctx, b.Comm, out, b.Failure)
}

// Tally combines *x over all ranks, failing on all if any has failed so far.
func Tally[T any](ctx context.Context, b *Builder, x *T, combine func(a, b T) T) error {
	return coll.Tally(ctx, b.Comm, b.Failure, x, combine)
}

// finish waits for the steps' work on the device, and releases what they used.
func (b *Builder) finish() {
	if b.gpu != nil && b.Sync() { // the wait may have ended with kernels still queued
		b.Comm.Stream().ReleaseLater(&b.Holds)
		return
	}
	b.Holds.Release()
}

// Run runs the steps that complete the builder's ends, and returns the plan.
// A step's error is the same on all ranks, unless one has given up.
func (b *Builder) Run(ctx context.Context, steps func(context.Context) error) (*Plan, error) {
	c := b.scope.Child("plan")
	err := steps(ctx)
	b.finish()
	p := b.Between(b.Src, b.Dst)
	p.Graph.Shared = b.Shared
	graph, router := p.Graph, c.Router()
	c.OnClose(func() error { return errors.Join(graph.Close(), router.Tidy()) })
	if err == nil {
		err = b.addMethods(ctx, p)
	}
	if err != nil {
		return nil, b.end(b.scope.Discard(c, err))
	}
	c.Engine().Lock()
	c.Channel().Parent, c.Channel().Plan = b.user.Channel().ID, c.Channel()
	c.Engine().Unlock()
	p.Comm = c
	return &Plan{plan: p, user: b.user, owner: true}, b.end(nil)
}

func (b *Builder) end(err error) error { return b.Comm.Blame(b.name, b.scope.End(err)) }

// RunView is Run for steps that make a view and no plan. If they fail, they may still return a view to free.
func (b *Builder) RunView(ctx context.Context, steps func(context.Context) (mem.View, error)) (mem.View, error) {
	v, err := steps(ctx)
	b.finish()
	b.Fail(b.Comm.Router().Tidy())
	if err == nil {
		err = coll.Barrier(ctx, b.Comm, b.Failure)
	}
	if err == nil {
		return v, b.end(nil)
	}
	err = b.end(err)
	if v.Block != nil {
		err = errors.Join(err, v.Block.Free())
	}
	return mem.View{}, err
}

// Between returns the plan between two ends, for the steps' own data.
func (b *Builder) Between(src, dst *exchange.End) exchange.Plan {
	return exchange.Plan{Graph: &exchange.Graph{Src: src, Dst: dst}, Comm: b.Comm}
}

// consensus is what the last step of every constructor adds up.
type consensus struct {
	receivers int
	// The lowest and the highest options, each with a rank that passed them.
	low, high [2]int
}

// consensusOf returns one rank's part of the consensus.
func consensusOf(rank, options int, receives bool) consensus {
	x := consensus{low: [2]int{options, rank}, high: [2]int{options, rank}}
	if receives {
		x.receivers = 1
	}
	return x
}

// with adds the consensus of higher ranks.
func (x consensus) with(y consensus) consensus {
	x.receivers += y.receivers
	if y.low[0] < x.low[0] {
		x.low = y.low
	}
	if y.high[0] > x.high[0] {
		x.high = y.high
	}
	return x
}

// options returns the options as one number.
func (b *Builder) options() (code int) {
	for _, t := range b.types {
		code = code*8 + int(t) + 1
	}
	if b.AllowMissing {
		return -code
	}
	return code
}

func (b *Builder) addMethods(ctx context.Context, p exchange.Plan) error {
	all := &b.consensus
	if !b.agreed {
		*all = consensusOf(b.Comm.Rank(), b.options(), len(p.Travelled().Dst().Links) > 0)
		if err := Tally(ctx, b, all, consensus.with); err != nil {
			return err
		}
	}
	if all.low[0] != all.high[0] {
		first, second := min(all.low[1], all.high[1]), max(all.low[1], all.high[1])
		return fault.At(second, fault.New(fault.ErrMismatch, "the options differ from those of rank %d", first))
	}
	if b.Shared != nil { // its rounds go by messages
		b.parent = nil
	}
	for _, t := range b.types {
		m, err := exchange.NewMethod(ctx, exchange.Setup{Plan: p.Travelled(), Receivers: all.receivers, Parent: b.parent}, t)
		p.Graph.Methods = append(p.Graph.Methods, m)
		if err != nil {
			return err
		}
	}
	return nil
}

// Link adds a link to an end, unless it is empty.
func Link(e *exchange.End, rank int, p *move.Pattern) {
	if p.Count > 0 {
		e.Links = append(e.Links, exchange.NewLink(rank, p))
	}
}
