package main

import (
	"context"
	"errors"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/examples/internal/grid"
	"github.com/ferrycomm/ferry/examples/internal/program"
	"github.com/ferrycomm/ferry/halo"
	"github.com/ferrycomm/ferry/layout"
	"github.com/ferrycomm/ferry/op"
	"github.com/ferrycomm/ferry/transpose"
)

// around is the halo of all levels. Restriction and prolongation need its corners.
var around = halo.Spec{Width: []int{1, 1, 1}, Periodic: []bool{true, true, true}, Corners: true}

// field is a rank's block of one array.
type field struct {
	padded, own array
	ghosts      *comm.Task
}

// level is one grid on some ranks. The next is a coarser grid on the same ranks or, if there is a gather, the same grid on fewer.
type level struct {
	layout layout.Layout
	block  block
	// The right side f is times h². The residual r also takes every other sweep.
	u, f, r field

	nesting         nesting
	gather, scatter *comm.Task
}

// solver is one rank's state, on the device of its Comm.
type solver struct {
	c       *comm.Comm
	kernels kernels
	levels  []*level // from the finest

	program.Closers
}

// layouts returns those of the levels, down to two points a side.
func layouts(o options, ranks int) ([]layout.Layout, error) {
	var all []layout.Layout
	l, err := layout.LeastSurface([]int{o.side, o.side, o.side}, nil, ranks)
	for err == nil {
		all = append(all, l)
		enough := max(1, grid.Shape(l.Shape).Len()/o.share)
		switch {
		case enough < ranks-l.Idle:
			l, err = layout.LeastSurface(l.Shape, nil, enough)
			l.Idle = ranks - enough
		case l.Shape[0] > 2:
			l, err = l.Coarsened(2, 2, 2)
		default:
			return all, nil
		}
	}
	return nil, err
}

// newSolver makes the levels and their tasks, and sets the right side. It is collective.
func newSolver(ctx context.Context, c *comm.Comm, o options) (*solver, error) {
	s := &solver{c: c}
	err := program.Agree(ctx, c, s.allocate(o))
	for i := 0; i < len(s.levels) && err == nil; i++ {
		err = program.FromConstructor(s.connect(ctx, s.levels[i], s.levels[i+1:]))
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *solver) allocate(o options) error {
	stream, rank := s.c.Stream(), s.c.Rank()
	all, err := layouts(o, s.c.Size())
	if err != nil {
		return err
	}
	s.kernels, err = newKernels(stream)
	if err != nil {
		return err
	}
	s.OnClose(s.kernels.Close)

	for _, cut := range all {
		l := &level{layout: cut, block: block(cut.LocalShape(rank))}
		for _, f := range []*field{&l.u, &l.f, &l.r} {
			f.padded, err = buffers.New[float64](stream, halo.PaddedShape(cut, around, rank)...)
			if err != nil {
				return err
			}
			s.OnClose(f.padded.Free)
			f.own, err = halo.Interior(f.padded, cut, around)
			if err != nil {
				return err
			}
		}
		s.levels = append(s.levels, l)
	}
	return grid.Fill(stream, s.levels[0].f.own, all[0], rank, func(p grid.Point) float64 { return rightSide(p, o.side) })
}

// connect makes a level's tasks, and joins it to the next. It is collective.
func (s *solver) connect(ctx context.Context, l *level, below []*level) error {
	ghosts, err := halo.New(ctx, s.c, l.layout, around)
	if err != nil {
		return err
	}
	s.OnClose(ghosts.Close)
	for _, f := range []*field{&l.u, &l.r} {
		f.ghosts, err = s.newTask(ctx, ghosts, replace(f.padded, f.padded))
		if err != nil {
			return err
		}
	}
	if len(below) == 0 {
		return nil
	}
	next := below[0]
	if next.layout.Idle == l.layout.Idle {
		l.nesting = newNesting(next.layout.Block(s.c.Rank()), l.layout.Block(s.c.Rank()))
		return nil
	}

	fewer, err := transpose.New(ctx, s.c, next.layout, l.layout)
	if err != nil {
		return err
	}
	s.OnClose(fewer.Close)
	l.gather, err = s.newTask(ctx, fewer, replace(next.u.own, l.u.own), replace(next.f.own, l.f.own))
	if err != nil {
		return err
	}
	l.scatter, err = s.newTask(ctx, fewer.Reverse(), replace(l.u.own, next.u.own))
	return err
}

func replace(dst, src array) distributor.Field { return distributor.Pair(dst, src, op.Replace) }

// newTask returns a task that the solver owns. It is collective.
func (s *solver) newTask(ctx context.Context, p *distributor.Plan, fields ...distributor.Field) (*comm.Task, error) {
	task, err := distributor.NewTask(ctx, p, fields...)
	if err == nil {
		s.OnClose(task.Close)
	}
	return task, err
}
