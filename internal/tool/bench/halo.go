package bench

import (
	"context"
	"slices"

	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/halo"
	"github.com/ferrycomm/ferry/layout"
)

// cube is each rank's block of a periodic grid, with ghosts from all 26 neighbours.
type cube struct {
	// size is roughly that of the ghosts.
	size                string
	side, width, values int
	// longer is added to the side along each axis.
	longer [3]int
}

// These must match bench/peers/exchange.c.
var cubes = []cube{newCube("1KiB", 4, 1, 1), newCube("128KiB", 52, 1, 1), newCube("8MiB", 104, 3, 5), newCube("128MiB", 64, 8, 64)}

func newCube(size string, side, width, values int) cube {
	return cube{size: size, side: side, width: width, values: values}
}

// extents returns those of the cube with so many ghost layers.
func (k cube) extents(layers int) (extents [3]int) {
	for axis := range extents {
		extents[axis] = k.side + k.longer[axis] + 2*layers
	}
	return extents
}

func haloProblems(c Config, gpu bool) (problems []problem) {
	for _, k := range scaled(c, cubes, cubes[:2], []cube{newCube("5KiB", 3, 2, 2)}) {
		problems = append(problems, problem{
			size:     k.size,
			variants: append(planVariants("cube", gpu), variant{"cube" + computing, bound}),
			open:     func(ctx context.Context, s *session) (measure, error) { return openExchange(ctx, s, k) },
		})
	}
	for _, side := range scaled(c, []int{16, 128}, []int{16}, []int{3}) {
		problems = append(problems, staggeredProblem(cube{side: side, width: 2}))
	}
	return problems
}

// grid returns the parts along three axes. Each prime factor of ranks, largest first, goes to the first axis with the fewest.
func grid(ranks int) []int {
	var factors []int
	for f := 2; ranks > 1; f++ {
		for ; ranks%f == 0; ranks /= f {
			factors = append(factors, f)
		}
	}
	parts := []int{1, 1, 1}
	for _, f := range slices.Backward(factors) {
		parts[slices.Index(parts, slices.Min(parts))] *= f
	}
	return parts
}

func (k cube) layout(ranks int) layout.Layout {
	parts, own := grid(ranks), k.extents(0)
	return layout.Layout{Shape: []int{own[0] * parts[0], own[1] * parts[1], own[2] * parts[2]}, Parts: parts}
}

// plan returns a plan that the session owns. It is collective.
func (k cube) plan(ctx context.Context, s *session) (*distributor.Plan, error) {
	spec := halo.Spec{Width: []int{k.width, k.width, k.width}, Periodic: []bool{true, true, true}, Corners: true}
	plan, err := halo.New(ctx, s.c, k.layout(s.c.Size()), spec)
	if err == nil {
		s.own(plan.Close)
	}
	return plan, err
}

// trial returns the cube's array and data, with no call yet. The call adds *added to the source.
func (k cube) trial(s *session, mode string, added *float64) (trial[float64], error) {
	l, n := k.layout(s.c.Size()), k.extents(k.width)
	start := l.Block(s.c.Rank()).Start
	padded, err := allocate[float64](s, mode, n[0], n[1], n[2], k.values)
	return trial[float64]{
		dst: padded, src: padded,
		source: func(salt int) contents[float64] { return k.contents(l.Shape, start, value(0, 0, salt), false) },
		result: func(salt int) contents[float64] { return k.contents(l.Shape, start, value(0, 0, salt)+*added, true) },
	}, err
}

// contents returns a padded block in which each value is its index in the global grid plus an offset.
func (k cube) contents(shape, start []int, offset float64, withGhosts bool) contents[float64] {
	own, padded := k.extents(0), k.extents(k.width)
	return inRows(k.values, func(cell, column int, out []float64) {
		global, ghost := 0, false
		for axis, i := range [3]int{cell / padded[2] / padded[1], cell / padded[2] % padded[1], cell % padded[2]} {
			i -= k.width
			global = global*shape[axis] + (start[axis]+i+shape[axis])%shape[axis]
			ghost = ghost || i < 0 || i >= own[axis]
		}
		for i := range out {
			out[i] = float64(global*k.values+column+i) + offset
			if ghost && !withGhosts {
				out[i] = untouched
			}
		}
	})
}
