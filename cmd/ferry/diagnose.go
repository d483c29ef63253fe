package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"time"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/internal/launch"
	"github.com/ferrycomm/ferry/internal/tool/diagnose"
)

func init() {
	commands["info"] = command{
		summary: "shows what a job gets: its GPUs, MPI, cores and routes, and what would be faster",
		define: func(f *flag.FlagSet) action {
			d := newDiagnoseFlags(f, "`route` to force: auto, direct, aware, staged or nccl (default FERRY_ROUTE, or auto)", "print the report as a line of JSON")
			f.BoolVar(&d.config.All, "all", false, "try every pair and show every rank, even in a job of more than 16")
			return d.action(d.info)
		},
	}
	commands["check"] = command{
		summary: "moves and verifies data on every route that this machine offers",
		define: func(f *flag.FlagSet) action {
			d := newDiagnoseFlags(f, "check only this `route`, which must be on offer: auto, direct, aware, staged or nccl", "print a line of JSON for each case")
			return d.action(d.check)
		},
	}
}

// diagnoseFlags are those of info and check.
type diagnoseFlags struct {
	name   string
	config diagnose.Config
	json   bool
}

func newDiagnoseFlags(f *flag.FlagSet, routeUsage, jsonUsage string) *diagnoseFlags {
	d := &diagnoseFlags{name: f.Name()}
	l := &d.config.Launch
	f.IntVar(&l.Ranks, "ranks", 2, "`number` of goroutine ranks, when no launcher starts the program")
	f.Func("device", "`kind` of device: auto, cpu or cuda (default FERRY_DEVICE, or auto)", func(text string) error {
		var target comm.Target
		err := oneOf(&target, comm.TargetAuto, comm.TargetCPU, comm.TargetCUDA)(text)
		l.Target = launch.Target(target)
		return err
	})
	f.Func("route", routeUsage, oneOf(&l.Route, launch.ForcedRoutes...))
	f.DurationVar(&d.config.Timeout, "timeout", time.Minute, "fail if one step, such as starting MPI, takes longer than this `duration`")
	f.BoolVar(&d.json, "json", false, jsonUsage)
	return d
}

func (d *diagnoseFlags) action(run func(context.Context, io.Writer) error) action {
	return func(ctx context.Context, operands []string, stdout, stderr io.Writer) error {
		switch {
		case len(operands) > 0:
			return noOperands(operands)
		case d.config.Launch.Ranks < 1:
			return misuse("-ranks is %d, but must be at least 1", d.config.Launch.Ranks)
		case d.config.Timeout <= 0:
			return misuse("-timeout is %v, but must be a positive duration, such as 30s", d.config.Timeout)
		}
		d.config.Complain = func(err error) { _, _ = fmt.Fprintf(stderr, "ferry %s: %v\n", d.name, err) }
		err := run(ctx, stdout)
		if errors.Is(err, diagnose.ErrFailed) {
			return errReported
		}
		return err
	}
}

func noOperands(operands []string) error {
	return misuse("it takes only flags, and %q is none", operands[0])
}

func (d *diagnoseFlags) info(ctx context.Context, stdout io.Writer) error {
	return diagnose.Info(ctx, d.config, func(r *diagnose.Report) error {
		if d.json {
			return json.NewEncoder(stdout).Encode(r)
		}
		_, err := io.WriteString(stdout, r.Text(d.config.All))
		return err
	})
}

func (d *diagnoseFlags) check(ctx context.Context, stdout io.Writer) error {
	if !d.json {
		table := &diagnose.Table{W: stdout}
		return diagnose.Check(ctx, d.config, table.Write, table.Verdict)
	}
	return diagnose.Check(ctx, d.config, func(results []diagnose.Result) (err error) {
		for _, r := range results {
			err = errors.Join(err, json.NewEncoder(stdout).Encode(r))
		}
		return err
	}, func() error { return nil })
}
