package group

import (
	"cmp"
	"context"
	"errors"

	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/mem"
	"github.com/ferrycomm/ferry/internal/route"
	"github.com/ferrycomm/ferry/internal/sched"
)

// Call is a schedule that runs once, with its place in a Comm's sequence: a public call, or a step of a Scope.
type Call struct {
	sched.Schedule
	Comm *Comm
	Name endpoint.Name
	// Err is the call's error so far.
	Err error
	// Done, if not nil, is called when the schedule has ended.
	Done func()
	// Detachable says that Cancel may have it go on without the caller.
	Detachable bool
	// Reusable says that the schedule holds nothing, and may run again as it is.
	Reusable bool
	// Taken, if not nil, is called under the engine's lock once the caller has no more use for the call.
	Taken func()

	sequenced endpoint.Call // its place in the Comm's sequence, unless it is in a scope
	prior     *gpu.Fence
	watcher   *Request // is listed when the call ends
	tagged    bool
	recv      *route.Recv // of a tagged message
	elemBytes int         // of that message's elements
}

// NewCall returns a call with no steps, for the caller to fill and to start.
func (c *Comm) NewCall(name endpoint.Name) *Call {
	k := &Call{Comm: c, Name: name}
	k.Init(c.Engine(), c.stream)
	k.Finish = k.finish
	return k
}

// Renewable reports whether the call has ended well, and so left its steps as it found them.
func (k *Call) Renewable() bool { return k.Err == nil && k.GaveUp == nil && k.ended() }

// Renew readies such a call, if it has left no work on a stream, to hold things and start again. It needs no lock.
func (k *Call) Renew(c *Comm, name endpoint.Name) {
	k.Comm, k.Name = c, name
	k.Schedule.Renew(c.stream)
}

// FirstOfCall reports whether the schedule is the first of its public call, and gives that call's name. It says so only once.
func (k *Call) FirstOfCall() (endpoint.Name, bool) {
	s := k.Comm.scope
	if s == nil {
		return k.Name, true
	}
	first := !s.audited
	s.audited = true
	return s.call.Name, first
}

// Fail notes an error, blaming this rank unless it names one. It reports whether the call has any.
func (k *Call) Fail(err error) bool {
	if err != nil {
		k.Err = fault.Graver(k.Err, fault.At(k.Comm.Rank(), err))
	}
	return k.Err != nil
}

// Hold keeps a view for the call, or reports why the call cannot use it.
func (k *Call) Hold(v *mem.View, name string) error { return k.Views.View(k.Engine.Ctx, v, name) }

// FollowStream makes the call wait for the work queued on its stream so far, if that can touch memory of the class.
func (k *Call) FollowStream(class sched.Class) error {
	if !class.Streamed() {
		return nil
	}
	prior, err := k.Stream.Mark()
	k.Follow(prior)
	return err
}

// Follow makes the call wait for a fence, which it takes over.
func (k *Call) Follow(f *gpu.Fence) { k.prior = f }

// begin takes the call's place, and starts it. It needs the engine's lock.
func (k *Call) begin() (err error) {
	place, ch, scope := &k.sequenced, k.Comm.Channel(), k.Comm.scope
	switch {
	case k.Engine.Err() != nil:
		err = k.Comm.Adopt(k.Engine.Err())
	case scope != nil:
		place, err = &scope.call, scope.expiry
		scope.running = scope.running || err == nil
		place.Failing = false
	case k.tagged:
		err = ch.BeginMessage(place, k.Name)
	default:
		err = ch.Begin(place, k.Name)
	}
	prior := k.prior
	k.prior = nil
	switch {
	case err == nil:
		if !k.Reusable {
			k.Register()
		}
		k.Begin(place)
		k.Post(sched.Both, prior)
	case !k.Reusable: // the call may have queued a copy on the caller's stream
		k.KeepUntil(prior)
		k.Release()
	}
	prior.Release()
	return err
}

func (k *Call) finish() {
	if k.Done != nil {
		k.Done()
	}
	if scope := k.Comm.scope; scope == nil {
		k.sequenced.End(k.Err)
	} else {
		scope.running, scope.call.Failing = false, k.Err != nil
		if scope.ended {
			scope.call.End(scope.gaveUp)
		}
	}
	if !k.Reusable {
		k.Release()
	}
	if k.watcher != nil {
		k.watcher.list()
		k.watcher = nil
	}
}

func (k *Call) ended() bool { return k.Ended(sched.Both) }

// result orders the caller's stream after a call that has ended, and returns its error.
func (k *Call) result() error {
	if k.Reusable || k.Engine.Ctx == nil {
		return k.Err
	}
	return cmp.Or(k.Err, k.Join())
}

// take is result for a caller that has no more use for the call.
func (k *Call) take() error {
	err := k.result()
	if k.Taken != nil {
		k.Taken()
	}
	return err
}

// Run starts the call and waits for it. If ctx ends the wait, the rank gives the call up. Either way it is then done with the caller's memory.
func (k *Call) Run(ctx context.Context) error {
	k.Engine.Lock()
	defer k.Engine.Unlock()
	return k.RunLocked(ctx)
}

// RunLocked is Run for a caller that holds the engine's lock.
func (k *Call) RunLocked(ctx context.Context) error {
	k.Blocking = true
	if err := k.begin(); err != nil {
		return err
	}
	if err := k.Engine.Await(ctx, k.ended); err != nil {
		return k.giveUp(err)
	}
	return k.take()
}

// giveUp follows a blocking wait that has failed.
func (k *Call) giveUp(err error) error {
	err = sched.Awaiting(err, k.Awaited())
	var cause error
	switch scope := k.Comm.scope; {
	case !sched.IsExpiry(err):
		err = k.Comm.Adopt(err)
		cause = err
	case k.tagged:
		cause = fault.At(k.Comm.Rank(), fault.New(fault.ErrCanceled, "it gave up %v", k.Name))
	case scope != nil:
		cause = scope.giveUp(err)
	default:
		cause = k.sequenced.GiveUp(false)
	}
	if failure := k.LetGo(cause); failure != nil {
		return errors.Join(err, failure)
	}
	return err
}
