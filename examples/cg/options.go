package main

import (
	"errors"
	"flag"
	"fmt"
)

// maxSide keeps the Poisson problem's rows within 32-bit indices.
const maxSide = 1290

type options struct {
	matrix        string
	side          int
	tolerance     float64
	maxIterations int
	queued        bool
}

func (o *options) Define(f *flag.FlagSet) {
	f.StringVar(&o.matrix, "matrix", "", "Matrix Market `file`, plain, .gz or .bz2; without it, a 3-D Poisson problem")
	f.IntVar(&o.side, "side", 48, "points along each side of the Poisson problem's cube")
	f.Float64Var(&o.tolerance, "tol", 1e-10, "stop at this residual norm, relative to the norm of b")
	f.IntVar(&o.maxIterations, "max-iterations", 10000, "give up after this many iterations")
	f.BoolVar(&o.queued, "queued", false, "queue each iteration's kernels and tasks, instead of launching them as a graph")
}

func (o *options) Check(f *flag.FlagSet) error {
	given := map[string]bool{}
	f.Visit(func(f *flag.Flag) { given[f.Name] = true })
	switch {
	case f.NArg() > 0:
		return fmt.Errorf("unexpected argument %q: name a file with -matrix", f.Arg(0))
	case given["matrix"] && o.matrix == "":
		return errors.New("-matrix needs a file name")
	case given["matrix"] && given["side"]:
		return errors.New("-side sizes the Poisson problem, so it cannot go with -matrix")
	case o.side < 1 || o.side > maxSide:
		return fmt.Errorf("-side is %d, but must be from 1 to %d", o.side, maxSide)
	case !(o.tolerance > 0 && o.tolerance < 1):
		return fmt.Errorf("-tol is %g, but must be above 0 and below 1", o.tolerance)
	case o.maxIterations < 1:
		return fmt.Errorf("-max-iterations is %d, but must be at least 1", o.maxIterations)
	}
	return nil
}
