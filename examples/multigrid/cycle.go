package main

import (
	"context"
	"errors"
	"time"
)

// jacobi is the weight of a sweep: 6/7, which damps short waves most, over the stencil's 6.
const jacobi = 1.0 / 7

// smooth queues two Jacobi sweeps, which leave their result in u. It is collective.
func (s *solver) smooth(ctx context.Context, l *level) error {
	return errors.Join(
		l.u.ghosts.Enqueue(ctx), s.kernels.Relax(l.r.padded, l.u.padded, l.f.padded, l.block, 1, jacobi),
		l.r.ghosts.Enqueue(ctx), s.kernels.Relax(l.u.padded, l.r.padded, l.f.padded, l.block, 1, jacobi),
	)
}

// cycle queues a V-cycle, which improves u on the first of the levels. It is collective, idle ranks included.
func (s *solver) cycle(ctx context.Context, levels []*level) error {
	l, below := levels[0], levels[1:]
	if len(below) == 0 {
		return errors.Join(s.smooth(ctx, l), s.smooth(ctx, l))
	}
	if l.gather != nil {
		return errors.Join(l.gather.Enqueue(ctx), s.cycle(ctx, below), l.scatter.Enqueue(ctx))
	}
	coarse := below[0]
	return errors.Join(
		s.smooth(ctx, l),
		l.u.ghosts.Enqueue(ctx), s.kernels.Relax(l.r.padded, l.u.padded, l.f.padded, l.block, 0, 1), // the residual
		l.r.ghosts.Enqueue(ctx), s.kernels.Restrict(coarse.f.padded, coarse.u.padded, l.r.padded, l.nesting),
		s.cycle(ctx, below),
		coarse.u.ghosts.Enqueue(ctx), s.kernels.Prolong(l.u.padded, coarse.u.padded, l.nesting),
		s.smooth(ctx, l),
	)
}

// iterate runs n cycles, and returns how long they took. It is collective.
func (s *solver) iterate(ctx context.Context, n int) (elapsed time.Duration, err error) {
	stream := s.c.Stream()
	graph, err := stream.Capture(ctx, func(ctx context.Context) error { return s.cycle(ctx, s.levels) })
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, graph.Close()) }()

	if err := s.c.Barrier(ctx); err != nil { // so that no rank's clock counts another's set-up
		return 0, err
	}
	began := time.Now()
	for range n {
		if err := graph.Launch(ctx); err != nil {
			return 0, err
		}
	}
	err = stream.Sync(ctx)
	return time.Since(began), err
}
