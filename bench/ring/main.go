// Ring times a ring exchange of strided data, as bench/peers/petscsf_ring.c does on PetscSF.
//
//	[mpirun -n RANKS] ring [-ranks RANKS] [-unbound] [BYTES...]
//
// For a payload of BYTES, each rank takes n = BYTES/8 float64s, in runs of 8 at a
// stride of 16, from the src of the rank before it, and puts them in the same
// places of its own dst. Each exchange is finished before the next begins. For
// each size, rank 0 prints
//
//	ferry RANKS BYTES MICROSECONDS ROUTE
//
// with the time of one exchange in the median batch, once every value on every
// rank has been checked. FERRY_DEVICE and FERRY_ROUTE choose the device and the route.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"strconv"

	"github.com/ferrycomm/ferry/comm"
)

const valueBytes = 8

type options struct {
	ranks   int
	unbound bool
	sizes   []int // of the payloads, in bytes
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
		fmt.Fprintln(os.Stderr, "ring:", err)
		os.Exit(1)
	}
}

// parse reads the command line, and explains any error on stderr.
func parse(args []string, stderr io.Writer) (options, error) {
	var o options
	flags := flag.NewFlagSet("ring", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.IntVar(&o.ranks, "ranks", 2, "number of goroutine ranks, when no launcher starts the program")
	flags.BoolVar(&o.unbound, "unbound", false, "time distributor.Do instead of a bound exchange")
	flags.Usage = func() {
		_, _ = fmt.Fprintln(stderr, "usage: ring [-ranks RANKS] [-unbound] [BYTES...]")
		flags.PrintDefaults()
	}
	refuse := func(err error) (options, error) {
		_, _ = fmt.Fprintln(stderr, "ring:", err)
		flags.Usage()
		return o, err
	}
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if o.ranks < 1 {
		return refuse(fmt.Errorf("-ranks is %d, but must be at least 1", o.ranks))
	}
	for _, arg := range flags.Args() {
		size, err := strconv.Atoi(arg)
		if err != nil || size <= 0 || size%valueBytes != 0 || size/valueBytes > math.MaxInt32/2 {
			return refuse(fmt.Errorf("bad size %q: a size is a positive multiple of %d bytes, below 8 GiB", arg, valueBytes))
		}
		o.sizes = append(o.sizes, size)
	}
	if o.sizes == nil {
		o.sizes = []int{1 << 10, 128 << 10, 8 << 20, 128 << 20}
	}
	return o, nil
}

// benchmark measures each size in turn. It is collective, and only rank 0 writes.
func benchmark(ctx context.Context, c *comm.Comm, o options, out io.Writer) error {
	for _, size := range o.sizes {
		m, err := measure(ctx, c, size/valueBytes, o.unbound)
		if err != nil {
			return fmt.Errorf("%d bytes: %w", size, err)
		}
		if c.Rank() == 0 {
			if _, err := fmt.Fprintf(out, "ferry %d %d %.2f %v\n", c.Size(), size, m.seconds*1e6, m.route); err != nil {
				return err
			}
		}
	}
	return nil
}
