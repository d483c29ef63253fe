package main

import (
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/examples/internal/grid"
	"github.com/ferrycomm/ferry/examples/internal/program"
)

// known is the solution. It has waves of all lengths, a mean of 0, and no value beyond 1.
func known(p grid.Point, side int) float64 {
	x, y, z := grid.Angle(1, p[0], side), grid.Angle(1, p[1], side), grid.Angle(2, p[2], side)
	return math.Sin(x) * math.Exp(math.Cos(x)*math.Cos(2*y)+math.Sin(y+z)-2)
}

// rightSide applies the stencil to the known solution, which so is that of the scheme itself.
func rightSide(p grid.Point, side int) float64 {
	f := 6 * known(p, side)
	for axis := range p {
		for _, step := range [...]int{1, side - 1} {
			q := p
			q[axis] = (p[axis] + step) % side
			f -= known(q, side)
		}
	}
	return f
}

// report describes a finished run.
type report struct {
	Levels   []placement `json:"levels"`
	Device   string      `json:"device"` // rank 0's: "cpu" or "cuda"
	Cycles   int         `json:"cycles"`
	MaxError float64     `json:"max_error"`
	Limit    float64     `json:"limit"`
	// CycleMicroseconds is the mean time of a cycle, by rank 0's clock.
	CycleMicroseconds float64 `json:"cycle_us"`
}

// placement is a level's points along an axis, and the number of ranks that hold it.
type placement struct {
	Side  int `json:"side"`
	Ranks int `json:"ranks"`
}

// newReport compares u with the known solution. It is collective.
func newReport(ctx context.Context, s *solver, o options, elapsed time.Duration) (report, error) {
	r := report{
		Device: program.Device(s.c), Cycles: o.cycles, CycleMicroseconds: program.Microseconds(elapsed, o.cycles),
		// A cycle's four sweeps leave (5/7)⁴ = 0.26 of a short wave. Rounding follows the condition number.
		Limit: math.Pow(0.3, float64(o.cycles)) + 1e-15*float64(o.side*o.side),
	}
	for _, l := range s.levels {
		r.Levels = append(r.Levels, placement{l.layout.Shape[0], grid.Shape(l.layout.Parts).Len()})
	}
	finest, worst := s.levels[0], 0.0
	u, err := buffers.Download(ctx, s.c.Stream(), finest.u.own)
	if err != nil {
		return r, err
	}
	for i, p := range grid.Points(finest.layout, s.c.Rank()) {
		worst = max(worst, math.Abs(u[i]-known(p, o.side)))
	}
	r.MaxError, err = grid.Max(ctx, s.c, worst)
	return r, err
}

// check fails on every rank if u is too far from the known solution, or is NaN.
func (r report) check() error {
	if r.MaxError <= r.Limit {
		return nil
	}
	return program.SharedErrorf("the result is wrong: against the known solution, max error %.2e, limit %.2e", r.MaxError, r.Limit)
}

func (r report) String() string {
	var levels []string
	for _, l := range r.Levels {
		levels = append(levels, fmt.Sprintf("%d^3 on %d", l.Side, l.Ranks))
	}
	return fmt.Sprintf(`levels     %s
cycles     %d on %s
max error  %.2e, limit %.2e
wall time  %.1f us a cycle
`, strings.Join(levels, ", "), r.Cycles, r.Device, r.MaxError, r.Limit, r.CycleMicroseconds)
}
