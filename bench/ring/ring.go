package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/op"
)

// These, and the data, must match bench/peers/petscsf_ring.c.
const (
	runLength, stride             = 8, 16
	warmUps, batches, batchLength = 10, 7, 20
	// untouched is the value of the elements of dst that no exchange may write.
	untouched = -1.0
)

// slot returns where element k of the payload lies in src and in dst.
func slot(k int) int { return k/runLength*stride + k%runLength }

// value returns element i of a rank's src.
func value(rank, i, salt int) float64 { return float64(rank)*(1<<32) + float64(i) + float64(salt) }

// ring is one rank's part of the exchange.
type ring struct {
	c        *comm.Comm
	previous int
	n        int // values in the payload; src, dst and scratch each hold 2n
	src, dst buffers.View[float64]
	scratch  []float64
	plan     *distributor.Plan
	bound    *distributor.Exchange // nil to time distributor.Do
	route    comm.Route
}

type measurement struct {
	seconds float64
	route   comm.Route
}

// measure times and checks a payload of n values. It is collective.
func measure(ctx context.Context, c *comm.Comm, n int, unbound bool) (m measurement, err error) {
	r := &ring{c: c, previous: (c.Rank() + c.Size() - 1) % c.Size(), n: n}
	defer func() { err = errors.Join(err, r.close()) }()
	if err := r.open(ctx, unbound); err != nil {
		return m, err
	}
	if err := r.fill(0); err != nil {
		return m, err
	}
	if err := r.exchange(ctx, warmUps); err != nil {
		return m, err
	}
	// A new salt, so that what the warm-up delivered can't pass the check.
	if err := r.fill(1); err != nil {
		return m, err
	}
	seconds, err := r.time(ctx)
	if err != nil {
		return m, err
	}
	if err := r.check(ctx, 1); err != nil {
		return m, err
	}
	return measurement{seconds, r.route}, c.Barrier(ctx) // only passed if every rank's data is right
}

// open makes the views and the plan, with one edge for each value. It is collective.
func (r *ring) open(ctx context.Context, unbound bool) (err error) {
	r.scratch = slices.Repeat([]float64{untouched}, 2*r.n)
	if r.dst, err = buffers.Upload(r.c.Stream(), r.scratch); err != nil {
		return err
	}
	if r.src, err = buffers.New[float64](r.c.Stream(), 2*r.n); err != nil {
		return err
	}
	owners, slots := slices.Repeat([]int{-1}, 2*r.n), make([]int, 2*r.n)
	for k := range r.n {
		owners[slot(k)], slots[slot(k)] = r.previous, slot(k)
	}
	if r.plan, err = distributor.FromRecvs(ctx, r.c, 2*r.n, owners, slots); err != nil {
		return err
	}
	// Only a bound exchange names its routes, so the unbound form binds too, just to ask.
	e, err := distributor.Bind(ctx, r.plan, r.dst, r.src, op.Replace)
	if err != nil {
		return err
	}
	r.route = e.Recvs()[0].Route
	if unbound {
		return e.Close()
	}
	r.bound = e
	return nil
}

func (r *ring) close() error {
	var err error
	if r.bound != nil {
		err = r.bound.Close()
	}
	if r.plan != nil {
		err = errors.Join(err, r.plan.Close())
	}
	return errors.Join(err, r.src.Free(), r.dst.Free())
}

// fill writes src.
func (r *ring) fill(salt int) error {
	for i := range r.scratch {
		r.scratch[i] = value(r.c.Rank(), i, salt)
	}
	host, err := buffers.Of(r.scratch)
	if err != nil {
		return err
	}
	return buffers.Copy(r.c.Stream(), r.src, host)
}

// exchange does count exchanges, each to its end. It is collective.
func (r *ring) exchange(ctx context.Context, count int) (err error) {
	for range count {
		if r.bound != nil {
			err = r.bound.Do(ctx)
		} else {
			err = distributor.Do(ctx, r.plan, r.dst, r.src, op.Replace)
		}
		if err != nil {
			return err
		}
		if err := r.c.Stream().Sync(ctx); err != nil {
			return err
		}
	}
	return nil
}

// time returns the seconds for one exchange in the median batch. A batch lasts
// as long as its slowest rank. It is collective.
func (r *ring) time(ctx context.Context) (float64, error) {
	seconds := make([]float64, batches)
	for b := range seconds {
		if err := r.c.Barrier(ctx); err != nil {
			return 0, err
		}
		start := time.Now()
		if err := r.exchange(ctx, batchLength); err != nil {
			return 0, err
		}
		seconds[b] = time.Since(start).Seconds()
	}
	view, err := buffers.Of(seconds)
	if err != nil {
		return 0, err
	}
	if err := comm.Allreduce(ctx, r.c, view, view, op.Max); err != nil {
		return 0, err
	}
	slices.Sort(seconds)
	return seconds[batches/2] / batchLength, nil
}

// check compares all of this rank's dst with what it should be.
func (r *ring) check(ctx context.Context, salt int) error {
	dst, err := buffers.Download(ctx, r.c.Stream(), r.dst)
	if err != nil {
		return err
	}
	last := slot(r.n - 1)
	for i, got := range dst {
		want := untouched
		if i%stride < runLength && i <= last {
			want = value(r.previous, i, salt)
		}
		if got != want {
			return fmt.Errorf("dst[%d] is %.17g, but should be %.17g", i, got, want)
		}
	}
	return nil
}
