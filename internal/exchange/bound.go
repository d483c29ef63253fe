package exchange

import (
	"context"
	"errors"
	"runtime"

	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/route"
	"github.com/ferrycomm/ferry/internal/sched"
)

// Bound is the user's handle on an exchange whose sizes and routes are agreed, and which
// runs any number of rounds without allocating. Its methods take the engine's lock.
type Bound struct {
	x     *exchange
	watch group.Watch
}

// exchange is a schedule of many rounds, each of which is a call on a Comm of its own.
type exchange struct {
	s     sched.Schedule
	round round
	comm  *group.Comm
	call  endpoint.Call
	name  endpoint.Name
	trial bool // its traffic is not the user's

	// These are of the latest round. Unwaited holds the sides that the user has yet to wait for.
	unwaited                               sched.Sides
	recvErr, relayErr, sendErr, barrierErr error

	// broken is why no further round can start.
	broken  error
	closed  bool
	traffic sched.Traffic
}

func newExchange(scope *group.Scope, p Plan, m *Method, fields []Field) *exchange {
	x := &exchange{comm: scope.Child("exchange"), name: p.Name("distributor: Exchange.Start")}
	x.s.Init(p.Comm.Engine(), p.Comm.Stream())
	x.s.Finish = x.roundEnded
	x.round.recvErr, x.round.relayErr, x.round.sendErr = &x.recvErr, &x.relayErr, &x.sendErr
	x.round.init(p, m, &x.s, fields, nil)
	x.s.Engine.Lock()
	defer x.s.Engine.Unlock()
	x.comm.Channel().Plan = p.Comm.Channel()
	x.s.Register()
	return x
}

// either is cmp.Or without its calls, of which a small round would make a dozen.
func either(a, b error) error {
	if a != nil {
		return a
	}
	return b
}

// usable returns why no round can start, or nil. A freed view or a closed stream ends the
// exchange for good, and the peers are told.
func (x *exchange) usable() error {
	if x.broken == nil {
		var err error
		if x.s.Stream.Closed() {
			err = fault.Closed("stream")
		}
		for i := range x.round.fields {
			f := &x.round.fields[i]
			if dst, src := f.Dst.Block.Check(), f.Src.Block.Check(); dst != nil || src != nil {
				err = either(err, either(fault.In("dst", dst), fault.In("src", src)))
			}
			if f.Fetched != nil {
				err = either(err, fault.In("fetched", f.Fetched.Block.Check()))
			}
		}
		if err != nil {
			x.breakOff(fault.At(x.comm.Rank(), err))
		}
	}
	switch {
	case x.closed:
		return fault.Closed("exchange")
	case x.s.Engine.Err() != nil:
		return x.comm.Adopt(x.s.Engine.Err())
	}
	return x.broken
}

// post starts sides of a round.
func (x *exchange) post(sides sched.Sides) error {
	e := x.s.Engine
	if err := x.usable(); err != nil {
		return err
	}
	if x.unwaited == 0 {
		if err := x.comm.Channel().Begin(&x.call, x.name); err != nil {
			x.breakOff(err)
			return err
		}
		x.s.Begin(&x.call)
		x.unwaited = sched.Both
	} else if sides&x.s.Posted() != 0 {
		return fault.Invalid("a round is open: wait for it first")
	}
	if x.round.gated() { // its gate opens with the second post, and both sides follow the stream from there
		if x.s.Posted()|sides != sched.Both {
			x.s.Post(sides, nil)
			return nil
		}
		sides = sched.Both
	}
	var prior *gpu.Fence
	if x.round.class.Streamed() {
		var err error
		prior, err = x.s.Stream.Mark()
		e.Check(err)
	}
	x.s.Post(sides, prior)
	prior.Release()
	e.Run()
	if e.Err() != nil {
		return x.comm.Adopt(e.Err())
	}
	return nil
}

var errHalfPosted = fault.Invalid("a wait needs both PostRecvs and PostSends first")

// finish reports whether sides of the round have ended, and then orders the stream after them.
func (x *exchange) finish(sides sched.Sides) (ended bool, err error) {
	if x.round.gated() {
		sides = sched.Both
	}
	switch {
	case x.closed:
		return true, fault.Closed("exchange")
	case x.unwaited == 0:
		return true, x.broken
	case x.s.Posted() != sched.Both:
		return true, either(x.broken, errHalfPosted)
	case !x.s.Ended(sides):
		return false, nil
	}
	if x.unwaited&sides != 0 {
		err = x.s.Join()
	}
	x.unwaited &^= sides
	if sides&sched.Recvs != 0 {
		err = either(x.recvErr, err)
	}
	if sides&sched.Sends != 0 {
		err = either(err, x.sendErr)
	}
	return true, either(err, x.broken)
}

func (x *exchange) wait(ctx context.Context, sides sched.Sides) (result error) {
	if err := x.s.Engine.Await(ctx, func() (ended bool) {
		ended, result = x.finish(sides)
		return ended
	}); err != nil {
		return x.comm.Adopt(sched.Awaiting(err, x.s.Awaited()))
	}
	return result
}

// roundEnded ends the exchange if the round has failed.
func (x *exchange) roundEnded() {
	err := either(x.recvErr, either(x.relayErr, x.sendErr))
	x.call.End(err)
	x.traffic.Add(x.s.Traffic)
	if !x.trial {
		x.round.plan.Graph.Traffic.Add(x.s.Traffic)
	}
	if err != nil {
		x.breakOff(err)
	}
}

// breakOff refuses further rounds, and closes the steps once what has been posted has finished.
func (x *exchange) breakOff(cause error) {
	x.broken = either(x.broken, cause)
	x.comm.Channel().Stop(x.broken, true)
	x.s.Close(x.broken)
}

// discard closes the exchange. Its peers are told that or, if there is one, a cause.
func (x *exchange) discard(cause error) {
	x.s.Engine.Lock()
	defer x.s.Engine.Unlock()
	x.closed = true
	x.breakOff(either(cause, fault.At(x.comm.Rank(), fault.Closed("exchange"))))
}

func (x *exchange) close() error {
	x.discard(nil)
	return errors.Join(x.comm.Router().Tidy(), x.comm.Close())
}

// IsNil reports whether b is nil or the zero value.
func (b *Bound) IsNil() bool { return b == nil || b.x == nil }

// Run posts sides of a round, and then waits for sides of it. Either may be none. The name goes before its errors.
func (b *Bound) Run(ctx context.Context, name string, post, wait sched.Sides) (err error) {
	x := b.x
	if err := x.s.Stream.Uncaptured(); err != nil {
		return fault.In(name, err)
	}
	x.s.Engine.Lock()
	defer x.s.Engine.Unlock()
	if post != 0 {
		err = x.post(post)
	}
	if wait != 0 && err == nil {
		err = x.wait(ctx, wait)
	}
	runtime.KeepAlive(b)
	if err != nil {
		return x.comm.Blame(name, err)
	}
	return nil
}

// Test reports whether the round has ended.
func (b *Bound) Test(name string) (ended bool, result error) {
	x := b.x
	if err := x.s.Stream.Uncaptured(); err != nil {
		return false, fault.In(name, err)
	}
	ended, err := x.s.Engine.Test(func() (ended bool) {
		ended, result = x.finish(sched.Both)
		return ended
	})
	runtime.KeepAlive(b)
	return ended && !errors.Is(result, errHalfPosted) || err != nil, x.comm.Blame(name, either(x.comm.Adopt(err), result))
}

// Idle reports whether no round is open.
func (b *Bound) Idle() bool {
	b.x.s.Engine.Lock()
	defer b.x.s.Engine.Unlock()
	return b.x.closed || b.x.unwaited == 0
}

// Close ends the exchange without waiting for a peer.
func (b *Bound) Close() error {
	b.watch.Stop()
	return b.x.close()
}

// Traffic counts the messages of the rounds that have ended.
func (b *Bound) Traffic() sched.Traffic {
	b.x.s.Engine.Lock()
	defer b.x.s.Engine.Unlock()
	return b.x.traffic
}

// SendType returns the type that the exchange uses.
func (b *Bound) SendType() SendType { return b.x.round.method.Type }

// Message describes one message of each round.
type Message struct {
	Rank, Hop, Bytes int
	Route            route.Route
	Reason           string
}

// Messages describes what the rank sends, or else receives.
func (b *Bound) Messages(sending bool) (all []Message) {
	r := &b.x.round
	if r.ownBytes >= 0 {
		all = append(all, Message{r.plan.Comm.Rank(), 0, r.ownBytes, route.Self, route.OwnEdges})
	}
	describe := func(spec *route.Spec, way func() (route.Route, string)) {
		m := Message{Rank: spec.Rank, Hop: int(spec.Hop), Bytes: spec.Path.Bytes()}
		m.Route, m.Reason = way()
		all = append(all, m)
	}
	for i := 0; sending && i < len(r.sends); i++ {
		describe(&r.sends[i].Spec, r.sends[i].Route)
	}
	for i := 0; !sending && i < len(r.recvs); i++ {
		describe(&r.recvs[i].Spec, r.recvs[i].Route)
	}
	for _, step := range r.byNCCL {
		if sending {
			all = append(all, step.sent...)
		} else {
			all = append(all, step.received...)
		}
	}
	if a := r.collective; a != nil {
		blocks := a.received
		if sending {
			blocks = a.sent
		}
		for _, m := range blocks {
			m.Route, m.Reason = route.Staged, indirect[r.method.Type]+", an MPI collective on host buffers"
			all = append(all, m)
		}
	}
	return all
}
