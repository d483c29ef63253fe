// Transpose times bound transposes, as bench/peers/alltoall_transpose.cu does with MPI_Alltoall.
//
//	[mpirun -n RANKS] transpose [-ranks RANKS] [-scale DIVISOR]
//	transpose -local [-scale DIVISOR]
//
// There are two cases:
//
//	pencils   512^3 complex128, from the pencils of axis 2 to those of axis 1
//	phase     64 x 64 x 128 x 128 float64, from (x, y, vx, vy) distributed over
//	          x and y to (vx, vy, x, y) distributed over vx and vy
//
// Each transpose is finished before the next begins. For each case, rank 0 prints
//
//	ferry CASE RANKS MICROSECONDS COPY PERCENT ROUTES
//
// with the time of one transpose in the median batch, once one more, of fresh
// data, has put every element in its place on every rank. COPY is the
// microseconds that a plain copy of the whole array takes on rank 0's device
// while the others wait, and PERCENT is the transpose's share of that speed.
//
// With -local, one rank instead copies 512 x 512 x 256 float64 into a row-major
// view, from a source permuted in each of the six orders, and prints
//
//	local ORDER 1 MICROSECONDS COPY PERCENT self
//
// FERRY_DEVICE and FERRY_ROUTE choose the device and the route.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/ferrycomm/ferry/comm"
)

type options struct {
	ranks int
	scale int // divides each extent
	local bool
}

func main() {
	o, err := parse(os.Args[1:], os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return
	}
	if err != nil {
		os.Exit(2)
	}
	err = comm.Run(context.Background(), comm.Options{Ranks: o.ranks}, func(ctx context.Context, c *comm.Comm) error {
		return benchmark(ctx, c, o, os.Stdout)
	})
	if err != nil {
		fmt.Fprintln(os.Stderr, "transpose:", err)
		os.Exit(1)
	}
}

// parse reads the command line, and explains any error on stderr.
func parse(args []string, stderr io.Writer) (options, error) {
	var o options
	flags := flag.NewFlagSet("transpose", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.IntVar(&o.ranks, "ranks", 4, "number of goroutine ranks, when no launcher starts the program")
	flags.IntVar(&o.scale, "scale", 1, "divide each extent by 1, 2, 4, 8 or 16")
	flags.BoolVar(&o.local, "local", false, "time permuted copies on one rank instead")
	flags.Usage = func() {
		_, _ = fmt.Fprintln(stderr, "usage: transpose [-ranks RANKS] [-scale DIVISOR] [-local]")
		flags.PrintDefaults()
	}
	refuse := func(err error) (options, error) {
		_, _ = fmt.Fprintln(stderr, "transpose:", err)
		flags.Usage()
		return o, err
	}
	switch err := flags.Parse(args); {
	case err != nil:
		return o, err
	case flags.NArg() > 0:
		return refuse(fmt.Errorf("unexpected argument %q", flags.Arg(0)))
	case o.ranks < 1:
		return refuse(fmt.Errorf("-ranks is %d, but must be at least 1", o.ranks))
	case !slices.Contains([]int{1, 2, 4, 8, 16}, o.scale):
		return refuse(fmt.Errorf("-scale is %d, but must be 1, 2, 4, 8 or 16", o.scale))
	}
	if o.local {
		o.ranks = 1
	}
	return o, nil
}

// benchmark measures each case in turn. It is collective, and only rank 0 writes.
func benchmark(ctx context.Context, c *comm.Comm, o options, out io.Writer) error {
	if o.local {
		if c.Rank() != 0 {
			return nil
		}
		return measureLocal(ctx, c.Self(), o.scale, out)
	}
	for _, k := range cases {
		m, err := k.measure(ctx, c, o.scale)
		if err != nil {
			return fmt.Errorf("%s: %w", k.name, err)
		}
		if c.Rank() == 0 {
			if _, err := fmt.Fprintln(out, "ferry", k.name, c.Size(), m); err != nil {
				return err
			}
		}
	}
	return nil
}
