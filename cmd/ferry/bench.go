package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/internal/tool/bench"
	"github.com/ferrycomm/ferry/internal/tool/bench/report"
)

func init() {
	commands["bench"] = command{
		operands: "[" + strings.Join(bench.Suites(), "] [") + "]",
		summary:  "times Ferry on this machine, and checks the data",
		define:   func(f *flag.FlagSet) action { return newBenchFlags(f).run },
	}
}

type benchFlags struct {
	launch                       comm.Options
	config                       bench.Config
	quick, list, json, benchstat bool
}

func newBenchFlags(f *flag.FlagSet) *benchFlags {
	b := new(benchFlags)
	f.IntVar(&b.launch.Ranks, "ranks", 2, "`number` of goroutine ranks, when no launcher starts the program")
	f.Func("device", "`kind` of device: auto, cpu or cuda (default FERRY_DEVICE, or auto)",
		oneOf(&b.launch.Target, comm.TargetAuto, comm.TargetCPU, comm.TargetCUDA))
	f.Func("route", "`route` to force: auto, direct, aware, staged or nccl (default FERRY_ROUTE, or auto)",
		oneOf(&b.launch.Route, comm.RouteAuto, comm.RouteDirect, comm.RouteAware, comm.RouteStaged, comm.RouteNCCL))
	f.Func("run", "run only the cases whose SUITE/CASE/MODE/SIZE has a match of `regexp`", func(text string) (err error) {
		b.config.Filter, err = regexp.Compile(text)
		return err
	})
	f.Func("sizes", "comma-separated `payloads` of pack, exchange, reverse, allreduce, message, task and sort, such as 512B,4KiB,1MiB", func(text string) (err error) {
		b.config.Sizes, err = bench.ParseSizes(text)
		return err
	})
	f.Func("time", "`duration` to time each case for (default 300ms, or 40ms with -quick)", func(text string) (err error) {
		b.config.Time, err = time.ParseDuration(text)
		if err != nil || b.config.Time <= 0 {
			return errors.New("must be a positive duration, such as 100ms")
		}
		return nil
	})
	f.StringVar(&b.config.Matrix, "matrix", "", "also exchange the ghosts of the matrix in this Matrix Market `file`")
	f.BoolVar(&b.quick, "quick", false, "use small problems and short timings")
	f.BoolVar(&b.list, "list", false, "print the names of the cases instead of running them")
	f.BoolVar(&b.json, "json", false, "print a line of JSON for each case")
	f.BoolVar(&b.benchstat, "benchstat", false, "print each batch in Go's benchmark format")
	return b
}

// oneOf returns a flag's parser that accepts the names of the choices.
func oneOf[T fmt.Stringer](value *T, choices ...T) func(string) error {
	return func(text string) error {
		var names []string
		for _, choice := range choices {
			if strings.EqualFold(text, choice.String()) {
				*value = choice
				return nil
			}
			names = append(names, choice.String())
		}
		return fmt.Errorf("must be one of %s", strings.Join(names, ", "))
	}
}

func (b *benchFlags) run(ctx context.Context, suites []string, stdout, stderr io.Writer) error {
	b.config.Suites = suites
	if b.quick {
		b.config.Scale = bench.Quick
	}
	switch err := b.config.Check(); {
	case err != nil:
		return usageError{err}
	case b.launch.Ranks < 1:
		return misuse("-ranks is %d, but must be at least 1", b.launch.Ranks)
	case b.json && b.benchstat:
		return misuse("-json and -benchstat exclude each other")
	}

	var refused atomic.Bool
	err := comm.Run(ctx, b.launch, func(ctx context.Context, c *comm.Comm) error {
		err := b.runRank(ctx, c, stdout, stderr)
		if !errors.As(err, new(bench.InputError)) {
			return err
		}
		// All ranks have this error, so there is no need to abort the job.
		refused.Store(true)
		if c.Rank() == 0 {
			_, _ = fmt.Fprintln(stderr, "ferry bench:", err)
		}
		return nil
	})
	if err == nil && refused.Load() {
		return errReported
	}
	return err
}

func (b *benchFlags) runRank(ctx context.Context, c *comm.Comm, stdout, stderr io.Writer) error {
	if c.Rank() != 0 {
		stdout, stderr = io.Discard, io.Discard
	}
	if b.list {
		names, err := bench.List(c, b.config)
		if err == nil {
			_, err = fmt.Fprintln(stdout, strings.Join(names, "\n"))
		}
		return err
	}
	out := report.NewTable(stdout)
	if b.json {
		out = report.NewJSON(stdout)
	} else if b.benchstat {
		out = report.NewBenchstat(stdout)
	}
	err := bench.Run(ctx, c, b.config, stderr, out.Write)
	return errors.Join(err, out.Flush())
}
