package exchange

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/ferrycomm/ferry/internal/coll"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/mem"
	"github.com/ferrycomm/ferry/internal/route"
	"github.com/ferrycomm/ferry/internal/sched"
)

// A method's time is its best of several batches of rounds, on the slowest rank.
// The first batch also warms up its buffers.
const (
	tuneBatches = 3
	tuneRounds  = 4
)

// tune times each method and returns the fastest. The trials run on stand-ins, so that
// the destinations do not change, and one that is given up goes on without the caller's memory.
func tune(ctx context.Context, scope *group.Scope, p Plan, methods []*Method, fields []Field) (*Method, error) {
	var keeper sched.Schedule // of the stand-ins
	keeper.Init(p.Comm.Engine(), p.Comm.Stream())
	defer keeper.Release()
	trial, err := standIns(p, &keeper, fields)
	if err := coll.Barrier(ctx, scope.Comm, err); err != nil {
		return nil, err
	}
	best, shortest, log := methods[0], time.Duration(math.MaxInt64), p.Comm.Router().Log
	for _, m := range methods {
		x, err := bind(ctx, scope, p, m, trial)
		if err != nil {
			return nil, err
		}
		if m.NCCL && x.round.nccl == nil && p.Comm.Router().Forced != route.NCCL { // it would only be the default again
			if err := x.drop(scope, nil); err != nil {
				return nil, err
			}
			continue
		}
		x.s.Engine.Lock()
		x.s.Own.Add(keeper.Own.Retain())
		x.trial = true
		x.s.Engine.Unlock()
		took, err := x.time(ctx, scope.Comm)
		if err := x.drop(scope, err); err != nil {
			return nil, err
		}
		log.Info("send type timed", "type", m.Type.String(), "nccl", m.NCCL, "round", took/tuneRounds)
		if took < shortest {
			best, shortest = m, took
		}
	}
	log.Info("send type chosen", "type", best.Type.String(), "nccl", best.NCCL)
	return best, nil
}

func standIns(p Plan, keeper *sched.Schedule, fields []Field) (trial []Field, err error) {
	if _, err := p.check(keeper, fields); err != nil {
		return nil, err
	}
	trial = slices.Clone(fields)
	for i := 0; i < len(trial) && err == nil; i++ {
		err = cmp.Or(standIn(keeper, &trial[i].Dst), standIn(keeper, &trial[i].Src))
		if f := &trial[i]; f.Fetched != nil && err == nil {
			fetched := *f.Fetched
			f.Fetched, err = &fetched, standIn(keeper, &fetched)
		}
	}
	return trial, err
}

// standIn replaces a view by a contiguous one in Ferry's own memory.
func standIn(keeper *sched.Schedule, v *mem.View) error {
	like, bytes, err := mem.Shaped(v.Elem, v.Shape())
	if err == nil {
		like.Block, err = keeper.Own.Scratch(keeper.Engine.Pool, v.Block.Space, bytes)
	}
	if err != nil {
		return err
	}
	if like.Block.Space != gpu.OnDevice {
		clear(like.Addr().Bytes(bytes)) // denormal garbage would slow the host's arithmetic
	}
	*v = like
	return nil
}

// time returns the same duration on all ranks. When it succeeds, none of this rank's kernels is running.
func (x *exchange) time(ctx context.Context, c *group.Comm) (time.Duration, error) {
	var (
		took [tuneBatches]time.Duration
		err  error
	)
	b := &Bound{x: x}
	for i := range took {
		if err := coll.Barrier(ctx, c, err); err != nil {
			return 0, err
		}
		start := time.Now()
		for n := 0; n < tuneRounds && err == nil; n++ {
			err = b.Run(ctx, "", sched.Both, sched.Both)
		}
		if sched.IsExpiry(err) {
			return 0, err
		}
		err = cmp.Or(err, c.Stream().Sync(ctx))
		took[i] = time.Since(start)
	}
	err = coll.Tally(ctx, c, err, &took, func(a, b [tuneBatches]time.Duration) [tuneBatches]time.Duration {
		for i := range a {
			a[i] = max(a[i], b[i])
		}
		return a
	})
	return slices.Min(took[:]), err
}
