package coll

import (
	"context"
	"unsafe"

	"github.com/ferrycomm/ferry/internal/elem"
	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/op"
)

// Barrier is the step of a scope after which every rank has the error of the lowest rank that passes one.
func Barrier(ctx context.Context, c *group.Comm, failure error) error {
	c.Engine().Lock()
	defer c.Engine().Unlock()
	_, _, err := barrierMax(ctx, c, 0, failure)
	return err
}

// barrierMax is Barrier, and also finds the highest x. It reports whether all ranks have taken part. It needs the engine's lock.
func barrierMax(ctx context.Context, c *group.Comm, x uint64, failure error) (_ uint64, met bool, err error) {
	value := unsafe.Slice((*byte)(unsafe.Pointer(&x)), unsafe.Sizeof(x))
	agreed, err := reduceNow(ctx, c, 0, signature{elem: uint64Type, bytes: len(value), op: op.Max, uncounted: true}, value, value, failure)
	return x, agreed && fault.SeverityOf(err) == fault.Ordinary, err
}

var uint64Type = elem.Of[uint64]()

// Overlay is Barrier, and also sums the words over all ranks. Callers gather with it, by leaving each word zero on all ranks but one.
func Overlay(ctx context.Context, c *group.Comm, failure error, words []int) error {
	c.Engine().Lock()
	defer c.Engine().Unlock()
	table := move.Bytes(words)
	_, err := reduceNow(ctx, c, 0, signature{elem: uint64Type, bytes: len(table), op: op.Sum, uncounted: true}, table, table, failure)
	return err
}

// Tally is Barrier, and also an Allreduce of *x, for Ferry's own values.
func Tally[T any](ctx context.Context, c *group.Comm, failure error, x *T, combine func(a, b T) T) error {
	k, total := NewCall(c, 0, nil), *x
	k.Fail(failure)
	AddTally(c, &k.Schedule, &k.Err, &total, combine)
	if err := k.Run(ctx); err != nil {
		return err
	}
	*x = total
	return nil
}

// Agree is Barrier as a public call, which also puts the ranks back in step on the Comm and its plans.
func Agree(ctx context.Context, c *group.Comm, name endpoint.Name, failure error) error {
	c.Home().CloseLost()
	c.Engine().Lock()
	defer c.Engine().Unlock()
	all := cacheOf(c)
	for {
		scope := all.barrier
		if scope == nil {
			scope = new(group.Scope)
		}
		all.barrier = nil
		recovers, err := scope.BeginBarrier(c, name)
		if err != nil {
			return err
		}
		result, err := agree(ctx, scope.Comm, failure)
		if scope.EndLocked(err) == nil {
			all.barrier = scope
			return result
		}
		// If it has failed because some rank is out of step, that rank waits in the barrier that recovers.
		if recovers || fault.SeverityOf(err) == fault.Ordinary || c.Channel().OutOfStep() == nil {
			return err
		}
	}
}

// agree returns the error that the ranks agree on, or else why they could not. Their first meeting also names
// a plan on which some rank is out of step, unless an error takes the place of that. They meet until none is left.
func agree(ctx context.Context, c *group.Comm, failure error) (result, err error) {
	var plan uint64
	for first := true; ; first = false {
		if plan != 0 {
			c.Channel().ResumePlan(plan)
		}
		var met bool
		plan, met, err = barrierMax(ctx, c, c.Channel().PlanOutOfStep(), failure)
		switch {
		case !met:
			return nil, err
		case err != nil && first:
			result, failure, plan = err, nil, 0
		case plan == 0 || err != nil:
			return result, err
		}
	}
}
