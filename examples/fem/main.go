// Fem solves Poisson's equation -∇²u = f on a unit square, with u = 0 on its edge, by linear
// elements on an unstructured mesh of triangles, on GPUs where there are any.
//
//	go run ./examples/fem               # on goroutine ranks
//	mpirun -n 4 ./fem -side 500 -json   # on MPI ranks
//
// No matrix is assembled. Each triangle keeps its own copy of its corners' values, and a rank knows
// only its triangles and their corners' IDs. A product with the operator is then a pass over the
// triangles, and one sum of the copies by a plan from distributor.FromShared. Conjugate gradients
// do the rest, and the result is checked against the known solution sin(πx) sin(πy).
// FERRY_DEVICE and FERRY_ROUTE choose the device and the route. The exit status is 1 if the check
// or the run fails, and 2 for a wrong command line.
//
// The method is in solver.go, mesh.go makes the triangles, and kernels.go has the arithmetic.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/examples/internal/program"
)

type options struct{ side int }

// maxSide keeps a mistyped flag from taking all memory.
const maxSide = 10_000

func (o *options) Define(f *flag.FlagSet) {
	f.IntVar(&o.side, "side", 64, "number of triangles along each edge of the square")
}

func (o *options) Check(*flag.FlagSet) error {
	if o.side < 2 || o.side > maxSide {
		return fmt.Errorf("-side is %d, but must be from 2 to %d", o.side, maxSide)
	}
	return nil
}

func main() {
	os.Exit(run(context.Background(), os.Args[1:], os.Stdout, os.Stderr))
}

// run is the whole program, and returns its exit status.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	var o options
	return program.Run(ctx, "fem", &o, args, stdout, stderr, func(ctx context.Context, c *comm.Comm) (fmt.Stringer, error) {
		return solve(ctx, c, o)
	})
}

// solve finds u, and checks it. It is collective.
func solve(ctx context.Context, c *comm.Comm, o options) (r report, err error) {
	m := newMesh(o.side, c.Rank(), c.Size())
	s, err := newSolver(ctx, c, m)
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, s.Close()) }()

	iterations, err := s.iterate(ctx)
	if err != nil {
		return r, err
	}
	r, err = newReport(ctx, s, m, iterations)
	if err != nil {
		return r, err
	}
	return r, r.check()
}
