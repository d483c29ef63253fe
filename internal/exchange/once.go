package exchange

import (
	"cmp"
	"errors"

	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/progress"
)

// once is an exchange that runs one round, as a request.
type once struct {
	*Exchange
	vote  *group.Call
	tails []*gpu.Fence
}

var errRanOnce = errors.New("the exchange has ended")

// Start starts an unbound exchange. A rank whose arguments are wrong, or that
// passes a failure, still takes part. The name goes before the errors.
func Start(p Plan, name string, fields []Field, failure error) (*progress.Request, error) {
	return start(newExchange(p, p.Graph.Methods[0], p.Comm.Next(), fields, failure), name)
}

// StartInternal is Start for Ferry's own data, which neither the send type nor a forced route binds.
func StartInternal(p Plan, fields []Field, failure error) (*progress.Request, error) {
	e := newExchange(p, &Method{}, p.Comm.Next(), fields, failure)
	e.internal = true
	return start(e, "")
}

func start(e *Exchange, name string) (*progress.Request, error) {
	o, engine := &once{Exchange: e}, e.engine()
	e.ended = o.release
	var gate *gpu.Fence
	post := func() {
		e.postRecvs(gate)
		e.postSends(gate)
		gate.Release()
	}
	if e.method.Native != nil {
		o.vote = e.newVote(e.plan.Comm.Next(), post)
	}

	engine.Lock()
	err := engine.Err()
	if err == nil {
		gate = e.mark()
		if e.turn.Reserve(); o.vote == nil {
			e.buildHops()
			post()
			engine.Run()
		}
	}
	engine.Unlock()
	if o.vote != nil {
		_, err = o.vote.Start("") // which fails too if the engine has stopped
	} else if err != nil {
		e.disown()
	}
	if err != nil {
		return nil, fault.In(name, err)
	}
	return progress.NewRequest(engine, name, o), nil
}

// release gives up the views, keeping the fences that the caller's stream has to wait for.
func (o *once) release() {
	for _, s := range o.steps {
		if tail := s.group.Tail(); tail != nil {
			o.tails = append(o.tails, tail.Retain())
		}
	}
	o.close(errRanOnce)
}

func (o *once) Ended() bool { return o.over }

func (o *once) Result() (progress.Status, error) {
	return progress.Status{}, cmp.Or(o.fault, o.recvErr(), o.sendErr(), o.plan.Comm.Stream().Join(o.tails...))
}

func (o *once) Cancel() {}

func (o *once) Awaited() []int {
	if o.steps == nil {
		return o.vote.Awaited()
	}
	return o.awaited()
}
