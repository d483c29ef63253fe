package main

import (
	"context"
	"errors"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/examples/internal/program"
	"github.com/ferrycomm/ferry/op"
)

// tolerance is the norm of the residual at which the method stops, relative to the first.
const tolerance = 1e-10

// solver is one rank's state, on the device of its Comm. Its vectors have a value for each corner of each triangle.
type solver struct {
	c       *comm.Comm
	kernels kernels
	nodes   int64

	corners    buffers.View[corner]
	owned      vector // is 1 at one copy of each node, so that a dot product counts it once
	u, r, p, q vector
	sumQ       *distributor.Exchange // sets each value of q to the sum of its node's copies

	program.Closers
}

// newSolver puts a mesh on the device, and sets r to the right-hand side. It is collective.
func newSolver(ctx context.Context, c *comm.Comm, m mesh) (*solver, error) {
	numbers, err := distributor.Number(ctx, c, m.ids)
	if err != nil {
		return nil, err
	}
	s := &solver{c: c, nodes: numbers.Total}
	err = program.Agree(ctx, c, s.allocate(m, numbers.Owned))
	if err == nil {
		err = program.FromConstructor(s.connect(ctx, m))
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *solver) allocate(m mesh, owned []bool) (err error) {
	stream := s.c.Stream()
	s.kernels, err = newKernels(stream)
	if err != nil {
		return err
	}
	s.OnClose(s.kernels.Close)

	zeros, weights := make([]float64, len(owned)), make([]float64, len(owned))
	for i := range owned {
		if owned[i] {
			weights[i] = 1
		}
	}
	return errors.Join(
		program.Upload(&s.Closers, stream, &s.corners, m.corners),
		program.Upload(&s.Closers, stream, &s.owned, weights),
		program.Upload(&s.Closers, stream, &s.r, m.loads()),
		program.Upload(&s.Closers, stream, &s.u, zeros),
		program.Upload(&s.Closers, stream, &s.p, zeros),
		program.Upload(&s.Closers, stream, &s.q, zeros),
	)
}

// connect binds the sum of q, and sums the triangles' loads in r.
func (s *solver) connect(ctx context.Context, m mesh) error {
	plan, err := distributor.FromShared(ctx, s.c, m.ids)
	if err != nil {
		return err
	}
	s.OnClose(plan.Close)

	s.sumQ, err = distributor.Bind(ctx, plan, s.q, s.q, op.Sum)
	if err != nil {
		return err
	}
	s.OnClose(s.sumQ.Close)
	return distributor.Do(ctx, plan, s.r, s.r, op.Sum)
}

// dot is the dot product over the nodes of the whole mesh. It is collective.
func (s *solver) dot(ctx context.Context, x, y vector) (float64, error) {
	mine, err := s.kernels.Dot(ctx, s.owned, x, y)
	if err != nil {
		return 0, err
	}
	return comm.AllreduceValue(ctx, s.c, mine, op.Sum)
}

// iterate runs conjugate gradients from u = 0, and returns their number. It is collective.
func (s *solver) iterate(ctx context.Context) (iterations int, err error) {
	first, err := s.dot(ctx, s.r, s.r)
	for rr, beta := first, 0.0; err == nil && rr > tolerance*tolerance*first; iterations++ {
		previous := rr
		rr, err = s.step(ctx, previous, beta)
		beta = rr / previous
	}
	return iterations, err
}

// step is one iteration. It takes r·r, and returns the next.
func (s *solver) step(ctx context.Context, rr, beta float64) (float64, error) {
	k := s.kernels
	if err := errors.Join(k.Combine(beta, s.p, 1, s.r), k.Stiffness(s.q, s.corners, s.p), s.sumQ.Do(ctx)); err != nil {
		return 0, err
	}
	pq, err := s.dot(ctx, s.p, s.q)
	if err != nil {
		return 0, err
	}
	if err := errors.Join(k.Combine(1, s.u, rr/pq, s.p), k.Combine(1, s.r, -rr/pq, s.q)); err != nil {
		return 0, err
	}
	return s.dot(ctx, s.r, s.r)
}
