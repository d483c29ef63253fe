package main

import (
	"math"

	"github.com/ferrycomm/ferry/examples/internal/grid"
)

// periods counts the mode's periods along x, y and z. They differ, so that a mix-up of axes shows.
var periods = [3]int{1, 2, 3}

// mode is the product of sin(kx + 1) along each axis, where k is 2π times its
// periods. The equation and the scheme both keep its form, and only shrink it. The
// shift by one radian keeps it from vanishing on any grid.
type mode struct{ sines [3][]float64 }

func newMode(shape grid.Shape) mode {
	var m mode
	for axis, n := range shape {
		for i := range n {
			m.sines[axis] = append(m.sines[axis], math.Sin(grid.Angle(periods[axis], i, n)+1))
		}
	}
	return m
}

func (m mode) at(p grid.Point) float64 { return m.sines[0][p[0]] * m.sines[1][p[1]] * m.sines[2][p[2]] }

// decay returns the mode's amplitude after some steps, by the scheme and by the
// equation, and a bound on their difference that is of order dt + h².
func (m mode) decay(s scheme, steps int) (discrete, continuous, bound float64) {
	factor := 1.0     // what a step of the scheme multiplies the mode by
	rate := 0.0       // the equation multiplies it by exp(-rate dt)
	spaceError := 0.0 // the leading term of the differences' error in that rate
	for axis, sines := range m.sines {
		k, h := 2*math.Pi*float64(periods[axis]), 1/float64(len(sines))
		factor -= 4 * s.r[axis] * math.Pow(math.Sin(k*h/2), 2)
		rate += k * k
		spaceError += math.Pow(k, 4) * h * h / 12
	}
	exact, n := math.Exp(-rate*s.dt), float64(steps)

	// Each step errs by at most the leading terms, and its error decays with the mode.
	stepError := s.dt * (rate*rate*s.dt/2 + spaceError)
	return math.Pow(factor, n), math.Pow(exact, n), n * stepError * math.Pow(max(factor, exact), n-1)
}
