// Multigrid solves Poisson's equation -∇²u = f in a periodic unit cube by V-cycles, on GPUs where there are any.
//
//	go run ./examples/multigrid             # on goroutine ranks
//	mpirun -n 8 ./multigrid -side 256 -json # on MPI ranks
//
// Each level's blocks line up with those of the level above, so restriction and prolongation
// need only a halo. A level with too few points for its ranks is gathered on fewer by a
// transpose, and the others sit idle until its correction comes back. A whole cycle is one graph.
//
// The right side is made from a known solution, against which the result is checked. FERRY_DEVICE
// and FERRY_ROUTE choose the device and the route. The exit status is 1 if the check or the run
// fails, and 2 for a wrong command line.
//
// The cycle is in cycle.go, and solver.go makes its levels and their tasks.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/bits"
	"os"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/examples/internal/program"
)

func main() {
	os.Exit(run(context.Background(), os.Args[1:], os.Stdout, os.Stderr))
}

// run is the whole program, and returns its exit status.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	var o options
	return program.Run(ctx, "multigrid", &o, args, stdout, stderr, func(ctx context.Context, c *comm.Comm) (fmt.Stringer, error) {
		return solve(ctx, c, o)
	})
}

type options struct{ side, cycles, share int }

func (o *options) Define(f *flag.FlagSet) {
	f.IntVar(&o.side, "side", 64, "`points` along each axis, a power of two")
	f.IntVar(&o.cycles, "cycles", 10, "number of V-cycles")
	f.IntVar(&o.share, "share", 4096, "gather a level on fewer ranks if each would have fewer `points`")
}

func (o *options) Check(*flag.FlagSet) error {
	switch {
	case o.side < 4 || o.side > 4096 || bits.OnesCount(uint(o.side)) != 1:
		return fmt.Errorf("-side is %d, but must be a power of two from 4 to 4096", o.side)
	case o.cycles < 1:
		return fmt.Errorf("-cycles is %d, but must be at least 1", o.cycles)
	case o.share < 1:
		return fmt.Errorf("-share is %d, but must be at least 1", o.share)
	}
	return nil
}

// solve runs the cycles from u = 0, and checks the result. It is collective.
func solve(ctx context.Context, c *comm.Comm, o options) (r report, err error) {
	s, err := newSolver(ctx, c, o)
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, s.Close()) }()

	elapsed, err := s.iterate(ctx, o.cycles)
	if err != nil {
		return r, err
	}
	r, err = newReport(ctx, s, o, elapsed)
	if err != nil {
		return r, err
	}
	return r, r.check()
}
