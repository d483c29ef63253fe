package distributor

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/internal/exchange"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/keys"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/route"
)

// builder is a constructor under way. A constructor reads its arguments first,
// and then runs its collective steps, which no longer touch the caller's slices.
type builder struct {
	name   string
	user   *group.Comm
	comm   *group.Comm // the plan's own
	types  []exchange.SendType
	parent *group.Parent
	// failure is what this rank has found wrong. It takes part until the next step
	// that tells all ranks, and sends nothing meanwhile.
	failure  error
	src, dst *exchange.End
	// holds keeps what the steps read, and gpu is their work on the device, if any.
	holds *group.Holds
	gpu   *keys.GPU
}

func newBuilder(name string, user, within, native *group.Comm, types []exchange.SendType) *builder {
	b := &builder{
		name: "distributor: " + name, user: user.Borrowed(), comm: within.Child(), types: types,
		src: &exchange.End{Shape: []int{0}}, dst: &exchange.End{Shape: []int{0}},
	}
	b.holds = b.comm.NewHolds().Retain()
	if native != nil && slices.ContainsFunc(types, exchange.SendType.Collective) {
		b.parent = native.NewParent()
	}
	return b
}

// begin starts a constructor on a Comm.
func begin(name string, c *comm.Comm, opts []Option) (*builder, error) {
	user := (*group.Comm)(c)
	if err := user.Check(); err != nil {
		return nil, fault.In("distributor: "+name, err)
	}
	types, err := sendTypes(opts)
	b := newBuilder(name, user, user, user, types)
	b.fail(err)
	return b, nil
}

// derive starts a constructor of a plan that is made from p, and has its options.
func (p *Plan) derive(name string) (*builder, error) {
	if err := p.check(); err != nil {
		return nil, fault.In("distributor: "+name, err)
	}
	var (
		types  []exchange.SendType
		native *group.Comm
	)
	for _, m := range p.plan.Graph.Methods {
		types, native = append(types, m.Type), cmp.Or(native, m.Native)
	}
	b := newBuilder(name, p.comm, p.plan.Comm, native, types)
	b.hold(p)
	return b, nil
}

// hold keeps a plan's lists while the steps read them.
func (b *builder) hold(p *Plan) {
	if p.plan.Graph.Hold() {
		b.holds.Add(p.plan.Graph)
	} else {
		b.fail(fault.Closed("plan"))
	}
}

// fail notes an error, and reports whether this rank has any.
func (b *builder) fail(err error) bool {
	b.failure = cmp.Or(b.failure, err)
	return b.failure != nil
}

// discover is the Comm's, failing on all ranks if any has failed so far.
func (b *builder) discover(ctx context.Context, out []group.Letter) ([]group.Letter, error) {
	return b.comm.Discover(ctx, out, b.failure)
}

// tally combines *x over all ranks, failing on all if any has failed so far.
func tally[T any](ctx context.Context, b *builder, x *T, combine func(a, b T) T) error {
	k := b.comm.NewHostCall(b.comm.Next())
	k.Fail(b.failure)
	group.Tally(k, route.Format{}, x, combine)
	return k.Run(ctx, "")
}

// run runs the steps that complete the builder's ends, and returns the plan.
// A step's error is the same on all ranks.
func (b *builder) run(ctx context.Context, steps func(context.Context) error) (*Plan, error) {
	p, err := group.Detach(ctx, func(ctx context.Context) (*Plan, error) {
		defer b.parent.Close()
		err := steps(ctx)
		if b.gpu != nil {
			b.sync(ctx)
		}
		b.holds.Release()
		p := &Plan{plan: exchange.Plan{Graph: &exchange.Graph{Src: b.src, Dst: b.dst}, Comm: b.comm}, comm: b.user, owner: true}
		if err == nil {
			err = b.addMethods(ctx, p.plan)
		}
		if err != nil {
			return nil, errors.Join(err, p.Close())
		}
		return p, nil
	}, func(late *Plan) { _ = late.Close() })
	return p, fault.In(b.name, err)
}

// consensus is what the last step of every constructor adds up.
type consensus struct {
	receivers int
	// The lowest and the highest options, each with a rank that passed them.
	low, high [2]int
}

func (b *builder) addMethods(ctx context.Context, p exchange.Plan) error {
	options := [2]int{0, b.comm.Rank()}
	for _, t := range b.types {
		options[0] = options[0]*8 + int(t) + 1
	}
	all := consensus{min(1, len(b.dst.Links)), options, options}
	if err := tally(ctx, b, &all, func(x, y consensus) consensus {
		if x.receivers += y.receivers; y.low[0] < x.low[0] {
			x.low = y.low
		}
		if y.high[0] > x.high[0] {
			x.high = y.high
		}
		return x
	}); err != nil {
		return err
	}
	if all.low[0] != all.high[0] {
		first, second := min(all.low[1], all.high[1]), max(all.low[1], all.high[1])
		return fault.At(second, fault.New(fault.ErrMismatch, "the options differ from those of rank %d", first))
	}
	for _, t := range b.types {
		m, err := exchange.NewMethod(ctx, exchange.Setup{Plan: p, Receivers: all.receivers, Parent: b.parent}, t)
		if p.Graph.Methods = append(p.Graph.Methods, m); err != nil {
			return err
		}
	}
	return nil
}

// link adds a link to an end, unless it is empty.
func link(e *exchange.End, rank int, p *move.Pattern) {
	if p.Count > 0 {
		e.Links = append(e.Links, exchange.NewLink(rank, p))
	}
}

// checkRanks reports the first of a list of ranks that is too high. Negative ones mean none.
func (b *builder) checkRanks(name string, ranks []int) error {
	if i := slices.IndexFunc(ranks, func(rank int) bool { return rank >= b.comm.Size() }); i >= 0 {
		return rankTooHigh(name, i, ranks[i], b.comm.Size())
	}
	return nil
}

func rankTooHigh(name string, i, rank, size int) error {
	return fault.Invalid("%s[%d] is %d, but there are only %d ranks", name, i, rank, size)
}
