package coll

import (
	"context"
	"errors"
	"fmt"

	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/sched"
	"github.com/ferrycomm/ferry/internal/sys/mpi"
)

// Maker makes an MPI communicator from another, and reports whether this rank is in it. It blocks.
type Maker func(parent mpi.Comm) (mpi.Comm, bool, error)

// Derive is the step of a scope that makes an MPI communicator: by a Maker or, if that is nil, as a duplicate. Without a parent it makes none.
// Nor does a Maker in a serialized world, where it would hold up all of the rank's other calls, and no context could end it.
func Derive(ctx context.Context, c *group.Comm, parent *group.Native, maker Maker) (*group.Native, error) {
	if parent == nil || maker != nil && c.Home().Serialized {
		return nil, nil
	}
	return derive(ctx, c, parent, maker)
}

// derive has ranks enter MPI only once all are known to be in the step. From then on they go through with it even if they give up, so that none is left inside.
func derive(ctx context.Context, c *group.Comm, parent *group.Native, maker Maker) (*group.Native, error) {
	c.Home().SpareNatives()
	k := NewCall(c, 0, nil)
	d := &deriving{call: k, maker: maker, turn: parent.TakeTurn(&k.Schedule), results: make(chan derived, 1)}
	if d.turn == nil {
		k.Fail(fault.Closed("Comm"))
	}
	AddBarrier(c, &k.Schedule, &k.Err)
	k.Then(d)
	if err := k.Run(ctx); err != nil {
		return nil, err
	}
	if err := Barrier(ctx, c, d.err); err != nil {
		return nil, errors.Join(err, d.native.Close())
	}
	return d.native, nil
}

type derived struct {
	comm   mpi.Comm
	member bool
	err    error
}

// deriving is the step that is in MPI.
type deriving struct {
	call    *group.Call
	turn    *group.Turn
	maker   Maker
	pending *mpi.PendingComm
	results chan derived

	native *group.Native
	err    error
}

func (d *deriving) Start(*sched.Schedule) sched.State {
	block := func() {
		comm, member, err := d.maker(d.turn.Comm())
		d.results <- derived{comm, member, err}
	}
	switch {
	case d.call.Err != nil:
		d.turn.Pass()
		return sched.Ended
	case d.maker == nil:
		var err error
		d.pending, err = d.turn.Comm().Idup()
		if err != nil {
			d.results <- derived{err: err}
		}
	case d.call.Comm.Home().MPI.Multiple(): // then the rank's other calls go on, and a context can end its wait
		go block()
	default:
		block()
	}
	return sched.Running
}

func (d *deriving) Poll() sched.State {
	if d.pending != nil {
		if comm, done, err := d.pending.Test(); done || err != nil {
			d.results <- derived{comm, true, err}
		}
	}
	if len(d.results) == 0 {
		d.call.Wake()
		return sched.Running
	}
	made := <-d.results
	d.turn.Pass()
	switch {
	case made.err != nil:
		d.err = fmt.Errorf("MPI cannot make another communicator, and may have run out: each open Comm takes one, and so does each plan and exchange "+
			"with the send type Alltoall or Neighbor: %w", made.err)
	case made.member:
		d.native, d.err = d.call.Comm.Home().NewNative(made.comm), made.comm.ReturnErrors()
	}
	if d.call.GaveUp != nil {
		_ = d.native.Close() // its caller has gone, so there is nobody to tell
	}
	return sched.Ended
}
