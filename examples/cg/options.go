package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"strings"
)

// maxSide keeps the Poisson problem's rows within 32-bit indices.
const maxSide = 1290

type options struct {
	ranks         int
	matrix        string
	side          int
	tolerance     float64
	maxIterations int
	json          bool
}

func (o *options) flags() *flag.FlagSet {
	f := flag.NewFlagSet("cg", flag.ContinueOnError)
	f.SetOutput(io.Discard)
	f.IntVar(&o.ranks, "ranks", 4, "number of goroutine ranks, when no launcher starts the program")
	f.StringVar(&o.matrix, "matrix", "", "Matrix Market `file`, plain or gzipped; without it, a 3-D Poisson problem")
	f.IntVar(&o.side, "side", 48, "points along each side of the Poisson problem's cube")
	f.Float64Var(&o.tolerance, "tol", 1e-10, "stop at this residual norm, relative to the norm of b")
	f.IntVar(&o.maxIterations, "max-iterations", 10000, "give up after this many iterations")
	f.BoolVar(&o.json, "json", false, "print the result as one JSON object")
	return f
}

func parseOptions(args []string) (options, error) {
	var o options
	f := o.flags()
	if err := f.Parse(args); err != nil {
		return o, err
	}
	given := map[string]bool{}
	f.Visit(func(f *flag.Flag) { given[f.Name] = true })
	switch {
	case f.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q: name a file with -matrix", f.Arg(0))
	case given["matrix"] && o.matrix == "":
		return o, errors.New("-matrix needs a file name")
	case given["matrix"] && given["side"]:
		return o, errors.New("-side sizes the Poisson problem, so it cannot go with -matrix")
	case o.ranks < 1:
		return o, fmt.Errorf("-ranks is %d, but must be at least 1", o.ranks)
	case o.side < 1 || o.side > maxSide:
		return o, fmt.Errorf("-side is %d, but must be from 1 to %d", o.side, maxSide)
	case !(o.tolerance > 0 && o.tolerance < 1):
		return o, fmt.Errorf("-tol is %g, but must be above 0 and below 1", o.tolerance)
	case o.maxIterations < 1:
		return o, fmt.Errorf("-max-iterations is %d, but must be at least 1", o.maxIterations)
	}
	return o, nil
}

func usage() string {
	var text strings.Builder
	text.WriteString("usage: cg [flags]\n")
	f := new(options).flags()
	f.SetOutput(&text)
	f.PrintDefaults()
	return text.String()
}
