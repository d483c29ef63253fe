package main

import (
	"context"
	"fmt"
	"math/cmplx"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/examples/internal/grid"
	"github.com/ferrycomm/ferry/examples/internal/program"
)

// tolerance allows for rounding alone, as the method is exact for waves that the
// grid can hold. Each has the amplitude 1 in f.
const tolerance = 1e-12

// report describes a solved problem.
type report struct {
	Shape   grid.Shape `json:"shape"`
	Rows    int        `json:"rows"` // of the grid of ranks
	Columns int        `json:"columns"`
	Ranks   int        `json:"ranks"`
	Device  string     `json:"device"` // rank 0's: "cpu" or "cuda"
	// MaxError is the largest distance of u from the known solution.
	MaxError float64 `json:"max_error"`
}

// maxError returns the largest distance of the z pencils from want, on any rank. It is collective.
func maxError(ctx context.Context, s *solver, want func(grid.Point) complex128) (float64, error) {
	u, err := buffers.Download(ctx, s.c.Stream(), s.pencils[z].data)
	if err != nil {
		return 0, err
	}
	worst := 0.0
	for i, p := range grid.Points(s.pencils[z].layout, s.c.Rank()) {
		worst = max(worst, cmplx.Abs(u[i]-want(p)))
	}
	return grid.Max(ctx, s.c, worst)
}

// check fails on every rank if the error is too large, or NaN.
func (r report) check() error {
	if r.MaxError <= tolerance {
		return nil
	}
	return program.SharedErrorf("the result is wrong: against the known solution, max error %.2e, limit %.2e", r.MaxError, tolerance)
}

func (r report) String() string {
	return fmt.Sprintf(`grid       %v points
ranks      %d on %s, as %d by %d
max error  %.2e
`, r.Shape, r.Ranks, r.Device, r.Rows, r.Columns, r.MaxError)
}
