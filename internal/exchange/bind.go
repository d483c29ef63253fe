package exchange

import (
	"cmp"
	"context"
	"slices"

	"github.com/ferrycomm/ferry/internal/coll"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/ncclcomm"
	"github.com/ferrycomm/ferry/internal/route"
	"github.com/ferrycomm/ferry/internal/sched"
)

// Bind binds fields to a plan, timing its methods if it has several. It is the collective call of that name.
func Bind(ctx context.Context, p Plan, name string, fields []Field) (*Bound, error) {
	scope, err := p.Comm.Begin(p.Name(name))
	if err != nil {
		return nil, p.Comm.Blame(name, err)
	}
	methods := p.candidates()
	method := methods[0]
	if len(methods) > 1 {
		method, err = tune(ctx, scope, p, methods, fields)
	}
	var x *exchange
	if err == nil {
		x, err = bind(ctx, scope, p, method, fields)
	}
	if scope.End(err) != nil {
		return nil, p.Comm.Blame(name, err)
	}
	b := &Bound{x: x}
	b.watch = group.CloseIfLost(p.Comm.Home(), b, x.close)
	return b, nil
}

// candidates returns the methods that Bind chooses among. NCCL takes the default's place if it is forced, and is timed beside it if the plan is tuned.
func (p Plan) candidates() []*Method {
	methods := p.Graph.Methods
	i := slices.IndexFunc(methods, func(m *Method) bool { return m.Type == Default })
	switch {
	case i < 0 || len(methods) == 1 && p.Comm.Router().Forced != route.NCCL || !ncclcomm.MeantForAny(p.Comm):
		return methods
	case p.Comm.Router().Forced == route.NCCL:
		return slices.Concat(methods[:i], []*Method{withNCCL}, methods[i+1:])
	}
	return append(slices.Clone(methods), withNCCL)
}

// bind compiles an exchange, and connects its messages.
func bind(ctx context.Context, scope *group.Scope, p Plan, m *Method, fields []Field) (*exchange, error) {
	x := newExchange(scope, p, m, fields)
	err := x.compile(ctx, scope.Comm)
	if err == nil {
		err = x.connect(ctx, scope.Comm)
	}
	if err != nil {
		return nil, x.drop(scope, err)
	}
	return x, nil
}

// drop closes an exchange that the scope will not return, and returns the scope's error.
func (x *exchange) drop(scope *group.Scope, err error) error {
	x.discard(scope.Excuse(err))
	return scope.Discard(x.comm, err)
}

func (x *exchange) compile(ctx context.Context, c *group.Comm) error {
	r := &x.round
	if r.method.NCCL {
		if err := r.connectNCCL(ctx, c); err != nil {
			return err
		}
	}
	if !r.byMPI() {
		r.addAll()
		return r.requireSameChoices(ctx, c)
	}
	if err := r.requireSameChoices(ctx, c); err != nil {
		return err
	}
	a, all := r.layOut()
	if err := coll.Tally(ctx, c, r.fault, &all, vote.plus); err != nil {
		return err
	}
	if !all.passed() {
		r.addAll()
		return nil
	}
	// With a communicator of its own, it does not queue behind the plan's other exchanges.
	native, err := coll.Derive(ctx, c, r.method.Native, nil)
	if err != nil {
		return err
	}
	r.addPacking(a, native, true)
	// In each round the ranks meet first, where one that has closed or returned is found. In MPI's collective it could not be.
	coll.AddBarrier(c, r.s, &x.barrierErr)
	r.s.Then(sched.Func(func() { x.recvErr, x.sendErr = cmp.Or(x.recvErr, x.barrierErr), cmp.Or(x.sendErr, x.barrierErr) }))
	r.addCollective(a, &x.barrierErr)
	return native.Close() // the schedule holds it
}

// connect has the two ends of each message agree on its way, and then takes all else that the rounds need.
func (x *exchange) connect(ctx context.Context, c *group.Comm) error {
	r, k := &x.round, coll.NewCall(c, 0, nil)
	var steps []sched.Step
	for _, t := range r.sends {
		t.Connect()
		steps = append(steps, t)
	}
	for _, t := range r.recvs {
		t.Connect()
		steps = append(steps, t)
	}
	k.Then(steps...)
	k.Done = func() { x.s.Wake() } // which may be waiting to close these steps
	if err := k.Run(ctx); err != nil {
		return err
	}
	return coll.Barrier(ctx, c, cmp.Or(r.fault, x.recvErr, x.relayErr, x.sendErr, r.prepare()))
}
