// Cg solves a sparse, symmetric and positive definite system by conjugate
// gradients with a Jacobi preconditioner, on GPUs where there are any.
//
//	go run ./examples/cg                    # a 3-D Poisson problem, on goroutine ranks
//	mpirun -n 4 ./cg -matrix A.mtx -json    # a Matrix Market file, on MPI ranks
//
// The right-hand side is A times ones, so the solution is known. Of P ranks, rank
// r owns rows n*r/P up to n*(r+1)/P. FERRY_DEVICE and FERRY_ROUTE choose the
// device and the route. The exit status is 1 if the system could not be solved,
// and 2 for a wrong command line.
//
// The method is in cg.go, and solver.go sets up its ghost exchange.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"github.com/ferrycomm/ferry/comm"
)

func main() {
	os.Exit(run(context.Background(), os.Args[1:], os.Stdout, os.Stderr))
}

// run is the whole program, and returns its exit status.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	o, err := parseOptions(args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		printOnce(ctx, stdout, usage())
		return 0
	case err != nil:
		printOnce(ctx, stderr, fmt.Sprintf("cg: %v\n%s", err, usage()))
		return 2
	}

	var status atomic.Int32
	err = comm.Run(ctx, comm.Options{Ranks: o.ranks}, func(ctx context.Context, c *comm.Comm) error {
		r, err := solveProblem(ctx, c, o, newProgress(c, stderr))
		switch {
		case errors.As(err, new(sharedError)):
			// No rank is left waiting, so there is no need to abort the job.
			status.Store(1)
			if c.Rank() == 0 {
				_, _ = fmt.Fprintln(stderr, "cg:", err)
			}
			return nil
		case err != nil || c.Rank() != 0:
			return err
		case o.json:
			return r.writeJSON(stdout)
		}
		return r.writeText(stdout)
	})
	if err != nil {
		_, _ = fmt.Fprintln(stderr, "cg:", err)
		return 1
	}
	return int(status.Load())
}

// solveProblem loads the system, solves it and reports on that. It is collective.
func solveProblem(ctx context.Context, c *comm.Comm, o options, show *progress) (r report, err error) {
	sys, err := loadSystem(o, c.Rank(), c.Size())
	if err := agree(ctx, c, err); err != nil {
		return r, err
	}
	s, err := newSolver(ctx, c, sys)
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, s.close()) }()

	defer show.clear()
	iterations, residual, err := s.solve(ctx, o.tolerance, o.maxIterations, show.update)
	if err != nil {
		return r, err
	}
	return newReport(ctx, s, sys, iterations, residual)
}

// printOnce prints text from just one of the processes that a launcher may have started.
func printOnce(ctx context.Context, w io.Writer, text string) {
	o := comm.Options{Target: comm.TargetCPU, Route: comm.RouteAuto}
	err := comm.Run(ctx, o, func(_ context.Context, c *comm.Comm) error {
		if c.Rank() == 0 {
			_, _ = io.WriteString(w, text)
		}
		return nil
	})
	if err != nil { // without ranks, nobody knows who is first
		_, _ = io.WriteString(w, text)
	}
}
