package main

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/layout"
	"github.com/ferrycomm/ferry/op"
	"github.com/ferrycomm/ferry/transpose"
)

// On 4 ranks, the cases must match bench/peers/alltoall_transpose.cu.
var cases = []struct {
	name    string
	measure func(ctx context.Context, c *comm.Comm, scale int) (measurement, error)
}{
	{"pencils", measureOf(pencils, complexValue)},
	{"phase", measureOf(phase, realValue)},
}

// pencils returns the pencils of axes 1 and 2, on the squarest grid.
func pencils(ranks, scale int) (to, from layout.Layout, err error) {
	n, rows := 512/scale, 1
	for r := 2; r*r <= ranks; r++ {
		if ranks%r == 0 {
			rows = r
		}
	}
	all, err := transpose.Pencils([3]int{n, n, n}, rows, ranks/rows)
	return all[1], all[2], err
}

// phase returns a phase space distributed over velocity, and over space.
func phase(ranks, scale int) (to, from layout.Layout, err error) {
	shape := []int{64 / scale, 64 / scale, 128 / scale, 128 / scale}
	if from, err = layout.ByGCD(shape, []int{0, 1, 2, 3}, ranks, 0, 1); err != nil {
		return to, from, err
	}
	to, err = layout.ByGCD(shape, []int{2, 3, 0, 1}, ranks, 2, 3)
	return to, from, err
}

// measureOf joins a case's layouts and its element type.
func measureOf[T comparable](
	layouts func(ranks, scale int) (to, from layout.Layout, err error), value func(float64) T,
) func(context.Context, *comm.Comm, int) (measurement, error) {
	return func(ctx context.Context, c *comm.Comm, scale int) (measurement, error) {
		to, from, err := layouts(c.Size(), scale)
		if err != nil {
			return measurement{}, err
		}
		return measure(ctx, c, to, from, value)
	}
}

// measure times and checks a bound transpose. It is collective, and the result is complete on rank 0.
func measure[T comparable](
	ctx context.Context, c *comm.Comm, to, from layout.Layout, value func(float64) T,
) (m measurement, err error) {
	a := &arrays[T]{c: c, to: to, from: from, value: value}
	defer func() { err = errors.Join(err, a.free()) }()
	if err := a.allocate(); err != nil {
		return m, err
	}
	plan, err := transpose.New(ctx, c, to, from)
	if err != nil {
		return m, err
	}
	defer func() { err = errors.Join(err, plan.Close()) }()
	e, err := distributor.Bind(ctx, plan, a.dst, a.src, op.Replace)
	if err != nil {
		return m, err
	}
	defer func() { err = errors.Join(err, e.Close()) }()

	m.routes = routes(c, e)
	if m.seconds, err = a.timeAndCheck(ctx, func() error { return e.Do(ctx) }); err != nil {
		return m, err
	}
	if err := c.Barrier(ctx); err != nil { // only passed if every rank's data is right
		return m, err
	}
	if c.Rank() == 0 {
		if m.copySeconds, err = timePlainCopy(ctx, c.Self(), a.src, product(from.Shape)); err != nil {
			return m, err
		}
	}
	return m, c.Barrier(ctx)
}

// routes names the routes by which other ranks' data reaches this one.
func routes(c *comm.Comm, e *distributor.Exchange) string {
	var names []string
	for _, m := range e.Recvs() {
		if name := m.Route.String(); m.Rank != c.Rank() && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if names == nil {
		return "self"
	}
	return strings.Join(names, ",")
}
