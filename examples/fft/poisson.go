package main

import "context"

// The axes.
const (
	x = iota
	y
	z
)

// direction is the sign of a Fourier transform's exponent.
type direction int

const (
	forward direction = -1
	inverse direction = +1
)

// solve replaces f, in the z pencils, by the u of mean zero for which ∇²u = f. It is collective.
//
// In Fourier space that equation is -|k|² u = f. A 3-D transform is a 1-D one along
// each axis in turn, and a transpose between them gives every rank whole lines
// along the next. The spectrum is left in the x pencils, where it ends up.
func (s *solver) solve(ctx context.Context) error {
	for axis := z; axis >= x; axis-- {
		if err := s.pencils[axis].fft.Transform(forward); err != nil {
			return err
		}
		if axis > x {
			if err := s.pencils[axis].toLower.Do(ctx); err != nil {
				return err
			}
		}
	}

	// The transforms there and back multiply by the number of points, so undo that too.
	if err := s.kernels.Divide(s.pencils[x].data, s.squares, -1/float64(s.shape.Len())); err != nil {
		return err
	}

	for axis := x; axis <= z; axis++ {
		if err := s.pencils[axis].fft.Transform(inverse); err != nil {
			return err
		}
		if axis < z {
			if err := s.pencils[axis].toHigher.Do(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// squaredWaveNumbers returns k² for count coefficients from start, of a transform
// of n points. Those in its upper half stand for negative k.
func squaredWaveNumbers(start, count, n int) []float64 {
	squares := make([]float64, count)
	for i := range squares {
		k := min(start+i, n-(start+i))
		squares[i] = float64(k * k)
	}
	return squares
}
