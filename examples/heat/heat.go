package main

import (
	"context"

	"github.com/ferrycomm/ferry/examples/internal/grid"
)

// step advances u by one time step. It is collective.
func (s *solver) step(ctx context.Context) error {
	u, next := s.u, s.next

	if err := u.ghosts.Start(); err != nil {
		return err
	}
	if err := s.stencil.Apply(next.padded, u.padded, s.interior); err != nil { // overlaps the exchange
		return err
	}
	if err := u.ghosts.Wait(ctx); err != nil {
		return err
	}
	if err := s.stencil.Apply(next.padded, u.padded, s.boundary); err != nil {
		return err
	}

	s.u, s.next = next, u
	return nil
}

// scheme is forward Euler in time, with central differences in space. A step adds
//
//	r[axis] * (left - 2*centre + right)
//
// to each point, for each axis.
type scheme struct {
	dt float64
	r  [3]float64 // dt / h², where h is the distance between points
}

// newScheme takes half the longest stable step. The r then add up to 1/4, so no
// mode changes its sign from one step to the next.
func newScheme(n grid.Shape) scheme {
	s := scheme{dt: 1 / float64(4*(n[0]*n[0]+n[1]*n[1]+n[2]*n[2]))}
	for axis := range n {
		s.r[axis] = s.dt * float64(n[axis]*n[axis])
	}
	return s
}

// box is the points of a padded block from lo up to hi.
type box struct{ lo, hi [3]int }

func (b box) shape() grid.Shape {
	return grid.Shape{b.hi[0] - b.lo[0], b.hi[1] - b.lo[1], b.hi[2] - b.lo[2]}
}

// split divides a block's own points into the interior, whose stencils use no
// ghost, and the faces around it. No box is empty, so a thin block has no interior.
func split(own grid.Shape) (interior, boundary []box) {
	if own.Len() == 0 {
		return nil, nil
	}
	rest := box{lo: [3]int{1, 1, 1}, hi: [3]int{1 + own[0], 1 + own[1], 1 + own[2]}}
	for axis := range own {
		if own[axis] <= 2 {
			return nil, append(boundary, rest)
		}
		low, high := rest, rest
		rest.lo[axis]++
		rest.hi[axis]--
		low.hi[axis], high.lo[axis] = rest.lo[axis], rest.hi[axis]
		boundary = append(boundary, low, high)
	}
	return []box{rest}, boundary
}
