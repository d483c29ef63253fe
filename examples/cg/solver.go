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

// solver is one rank's state, on the device of its Comm.
type solver struct {
	c *comm.Comm
	arrays
	kernels   kernels
	snapshots [2]snapshot // the host reads one while the device may write the other

	plan           *distributor.Plan
	ghosts         *comm.Task // fills pGhosts from the other ranks' p
	sumPQ, sumRZRR *comm.Task // add up the ranks' shares of the dot products

	program.Closers
}

// newSolver puts a system on the device, and makes its tasks. It is collective.
func newSolver(ctx context.Context, c *comm.Comm, sys *system) (*solver, error) {
	s := &solver{c: c}
	err := program.Agree(ctx, c, s.allocate(sys))
	if err == nil {
		err = program.FromConstructor(s.makeGhostTask(ctx, sys))
	}
	if err == nil {
		err = program.FromConstructor(s.makeSumTasks(ctx))
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *solver) makeGhostTask(ctx context.Context, sys *system) (err error) {
	s.plan, err = distributor.FromIDs(ctx, s.c, sys.owned, sys.ghosts)
	if err != nil {
		return err
	}
	s.OnClose(s.plan.Close)

	s.ghosts, err = distributor.NewTask(ctx, s.plan, distributor.Pair(s.pGhosts, s.p, op.Replace))
	if err != nil {
		return err
	}
	s.OnClose(s.ghosts.Close)
	return nil
}

// makeSumTasks sums out of place, so that a round after the last iteration gives the same totals again.
func (s *solver) makeSumTasks(ctx context.Context) error {
	// The scalars begin with two dots, and those are r·z, r·r and p·q.
	numbers, err := buffers.Reinterpret[float64](s.scalars)
	if err != nil {
		return err
	}
	mine, total := numbers.Slice(0, 0, 3), numbers.Slice(0, 3, 6)

	s.sumRZRR, err = comm.AllreduceTask(ctx, s.c, total.Slice(0, 0, 2), mine.Slice(0, 0, 2), op.Sum)
	if err != nil {
		return err
	}
	s.OnClose(s.sumRZRR.Close)

	s.sumPQ, err = comm.AllreduceTask(ctx, s.c, total.Slice(0, 2, 3), mine.Slice(0, 2, 3), op.Sum)
	if err != nil {
		return err
	}
	s.OnClose(s.sumPQ.Close)
	return nil
}

func (s *solver) allocate(sys *system) error {
	stream, n := s.c.Stream(), len(sys.owned)
	zeros := make([]float64, n+len(sys.ghosts))
	err := errors.Join(
		program.Upload(&s.Closers, stream, &s.rowStart, sys.start),
		program.Upload(&s.Closers, stream, &s.col, sys.col),
		program.Upload(&s.Closers, stream, &s.val, sys.val),
		program.Upload(&s.Closers, stream, &s.diagonal, sys.diagonal),
		program.Upload(&s.Closers, stream, &s.r, sys.b),
		program.Upload(&s.Closers, stream, &s.x, zeros[:n]),
		program.Upload(&s.Closers, stream, &s.z, zeros[:n]),
		program.Upload(&s.Closers, stream, &s.q, zeros[:n]),
		program.Upload(&s.Closers, stream, &s.pWithGhosts, zeros),
		program.Upload(&s.Closers, stream, &s.scalars, []scalars{{running: false}}),
	)
	if err != nil {
		return err
	}
	s.p = s.pWithGhosts.Slice(0, 0, n)
	s.pGhosts = s.pWithGhosts.Slice(0, n, len(zeros))

	for i := range s.snapshots {
		s.snapshots[i], err = s.newSnapshot()
		if err != nil {
			return err
		}
	}

	s.kernels, err = newKernels(stream, &s.arrays)
	if err != nil {
		return err
	}
	s.OnClose(s.kernels.Close)
	return nil
}
