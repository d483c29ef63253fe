package group

import (
	"context"

	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/sched"
)

// Request is a user's handle on a call that has started. A nil or zero request has ended.
type Request struct {
	comm   *Comm
	call   *Call // nil once its result is taken
	status Status
	err    error
	// index is where a wait for any has last seen it, and listed says that it is on its Home's list.
	index  int32
	listed bool
	name   endpoint.Name
}

// Start starts the call. If the Comm or plan refuses it, that is the request's error.
func (k *Call) Start() (*Request, error) {
	r := &Request{comm: k.Comm, name: k.Name, call: k}
	k.Engine.Lock()
	defer k.Engine.Unlock()
	if err := k.begin(); err != nil {
		k.Err = err
		r.end(r.blame(err))
		if k.Engine.Err() != nil || k.tagged {
			return nil, r.err
		}
	}
	k.Engine.Run()
	return r, nil
}

// blame returns an error as the user gets it, or nil.
func (r *Request) blame(err error) error {
	if err == nil {
		return nil
	}
	return r.comm.Blame(r.name.Text(), err)
}

// Engine returns the request's engine, or nil.
func (r *Request) Engine() *sched.Engine {
	if r == nil || r.comm == nil {
		return nil
	}
	return r.comm.Engine()
}

// Ended reports, under the engine's lock, whether the request has ended.
func (r *Request) Ended() bool {
	if k := r.call; k != nil && k.ended() {
		r.status = k.status()
		r.end(r.blame(k.result()))
	}
	return r.call == nil
}

func (r *Request) end(err error) {
	if r.call.watcher == r {
		r.call.watcher = nil
		r.list()
	}
	if r.call.Taken != nil {
		r.call.Taken()
	}
	r.call, r.err = nil, err
}

// Hopeless reports, under the engine's lock, whether it is a receive that nothing will ever match.
// That fails only when it is waited for or tested, since the user may mean to cancel it.
func (r *Request) Hopeless() bool { return !r.Ended() && r.call.hopeless() }

func (r *Request) settled() bool { return r.Ended() || r.call.settled() && r.Ended() }

// Awaited returns, under the engine's lock, the ranks that have yet to do their part.
func (r *Request) Awaited() []int {
	if r.call == nil {
		return nil
	}
	return r.call.Awaited()
}

// Wait waits for the end of the call, and returns its error.
func (r *Request) Wait(ctx context.Context) error {
	e := r.Engine()
	if e == nil {
		return nil
	}
	if err := r.comm.stream.Uncaptured(); err != nil {
		return fault.In(r.name.Text(), err)
	}
	e.Lock()
	defer e.Unlock()
	if err := e.Await(ctx, r.settled); err != nil {
		return r.blame(r.comm.Adopt(sched.Awaiting(err, r.Awaited())))
	}
	return r.err
}

// Test reports whether the call has ended, and if so its error.
func (r *Request) Test() (bool, error) {
	if r.Engine() == nil {
		return true, nil
	}
	if err := r.comm.stream.Uncaptured(); err != nil {
		return false, fault.In(r.name.Text(), err)
	}
	done, err := r.Engine().Test(r.settled)
	if done {
		return true, r.err
	}
	return err != nil, r.blame(r.comm.Adopt(err))
}

// Look is Test for one of several requests, of which a hopeless one need not fail. It leaves the errors to Wait.
func (r *Request) Look() (ended, hopeless bool) {
	if r.Engine() == nil {
		return true, false
	}
	ended, err := r.Engine().Test(func() bool {
		hopeless = r.Hopeless()
		return r.Ended()
	})
	return ended || err != nil, hopeless
}

// Status returns the status of a receive that has ended.
func (r *Request) Status() Status {
	if r.Engine() == nil {
		return Status{}
	}
	r.Engine().Lock()
	defer r.Engine().Unlock()
	return r.status
}

// Cancel withdraws a receive that has not matched, or has a Detachable call go on without its caller.
func (r *Request) Cancel() {
	e := r.Engine()
	if e == nil || r.comm.stream.Uncaptured() != nil {
		return
	}
	e.Lock()
	defer e.Unlock()
	switch k := r.call; {
	case r.Ended() || e.Err() != nil:
	case k.recv != nil:
		k.withdraw(fault.ErrCanceled)
		r.Ended()
	case k.Detachable:
		e.Check(k.LetGo(fault.ErrCanceled))
		r.end(fault.In(r.name.Text(), fault.ErrCanceled))
	}
}
