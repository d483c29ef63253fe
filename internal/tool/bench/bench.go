// Package bench holds the suites of `ferry bench`, one in each file.
//
// The programs in bench/peers do the same work and time it in the same way, so a
// change to a pattern, a size or the method needs the same change there.
package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/internal/tool/bench/report"
)

var suites = []struct {
	name     string
	problems func(c Config, gpu bool) []problem
}{
	{"pack", packProblems},
	{"exchange", exchangeProblems},
	{"halo", haloProblems},
	{"patch", patchProblems},
	{"reverse", reverseProblems},
	{"mesh", meshProblems},
	{"transpose", transposeProblems},
	{"allreduce", allreduceProblems},
	{"value", valueProblems},
	{"message", messageProblems},
	{"progress", progressProblems},
	{"task", taskProblems},
	{"sort", sortProblems},
	{"setup", setupProblems},
	{"migrate", migrateProblems},
	{"scale", scaleProblems},
}

// Suites returns the names of the suites, in the order that they run.
func Suites() (names []string) {
	for _, s := range suites {
		names = append(names, s.name)
	}
	return names
}

// problem is some cases of one size that share what is costly to build.
type problem struct {
	suite, size string
	variants    []variant
	// alone says that only rank 0 runs it, as a Comm of one.
	alone bool
	// open builds what the cases share. It is collective.
	open func(ctx context.Context, s *session) (measure, error)
}

// variant is the work of a case, and the way in which Ferry is asked to do it.
type variant struct{ work, mode string }

// measure times and checks a case, and fills in the result. It is collective.
type measure func(v variant, r *report.Result) error

func (p problem) name(v variant) string {
	return report.Result{Suite: p.suite, Case: v.work, Mode: v.mode, Size: p.size}.Name()
}

// InputError is a fault in the Config, which all ranks report together.
type InputError struct{ error }

// choose returns the problems of a Config, each with just its chosen cases, and the names of those.
func choose(c *comm.Comm, config Config) (chosen []problem, names []string, err error) {
	for _, suite := range suites {
		if len(config.Suites) > 0 && !slices.Contains(config.Suites, suite.name) {
			continue
		}
		for _, p := range suite.problems(config, c.Stream().Device().IsGPU()) {
			all := p.variants
			p.suite, p.variants = suite.name, nil
			for _, v := range all {
				if config.Filter == nil || config.Filter.MatchString(p.name(v)) {
					p.variants, names = append(p.variants, v), append(names, p.name(v))
				}
			}
			if p.variants != nil {
				chosen = append(chosen, p)
			}
		}
	}
	if chosen == nil {
		return nil, nil, InputError{fmt.Errorf("no case matches %q: -list prints their names", config.Filter)}
	}
	return chosen, names, nil
}

// List returns the names of the cases that Run would measure on c's device. It is local.
func List(c *comm.Comm, config Config) ([]string, error) {
	_, names, err := choose(c, config)
	return names, err
}

// Run measures the chosen cases. It is collective. On rank 0 it names each case on
// progress as it starts, and emits its result once all ranks have checked their data.
func Run(ctx context.Context, c *comm.Comm, config Config, progress io.Writer, emit func(report.Result) error) (err error) {
	problems, names, err := choose(c, config)
	if err != nil {
		return err
	}
	if err := checkMatrix(ctx, c, config.Matrix); err != nil {
		return err
	}
	config.Time = cmp.Or(config.Time, scaled(config, 300*time.Millisecond, 40*time.Millisecond, time.Microsecond))
	r := &runner{place: describe(c), progress: progress, emit: emit, total: len(names)}
	all, one := newSession(c, config), newSession(c.Self(), config)
	for _, p := range problems {
		if !p.alone {
			err = r.run(ctx, all, p)
		} else if c.Rank() == 0 {
			err = r.run(ctx, one, p)
		}
		if err != nil {
			return err
		}
		if err := c.Barrier(ctx); err != nil {
			return err
		}
	}
	return nil
}

type runner struct {
	place       report.Result // with the fields that all results share
	progress    io.Writer
	emit        func(report.Result) error
	done, total int
}

func (r *runner) run(ctx context.Context, s *session, p problem) (err error) {
	defer func() { err = errors.Join(err, s.release(0)) }()
	var measure measure
	for _, v := range p.variants {
		r.done++
		if s.c.Rank() == 0 {
			_, _ = fmt.Fprintf(r.progress, "[%d/%d] %s\n", r.done, r.total, p.name(v))
		}
		if measure == nil {
			measure, err = p.open(ctx, s)
			if err != nil {
				return fmt.Errorf("%s: %w", p.name(v), err)
			}
		}
		result, shared := r.place, len(s.releases)
		result.Suite, result.Case, result.Mode, result.Size, result.Ranks = p.suite, v.work, v.mode, p.size, s.c.Size()
		if err := measure(v, &result); err != nil {
			return fmt.Errorf("%s: %w", p.name(v), err)
		}
		// This is only passed if every rank's data is right.
		result.Bytes, err = s.most(ctx, result.Bytes)
		if err != nil {
			return err
		}
		if err := s.release(shared); err != nil {
			return err
		}
		if s.c.Rank() == 0 {
			if err := r.emit(result); err != nil {
				return err
			}
		}
	}
	return nil
}
