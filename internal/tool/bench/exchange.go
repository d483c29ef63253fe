package bench

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"sort"
	"strings"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/tool/bench/report"
	"github.com/ferrycomm/ferry/internal/tool/sparse"
)

func exchangeProblems(c Config, gpu bool) (problems []problem) {
	for _, work := range []string{"ring", "random"} {
		full := []int{kib, 16 * kib, 128 * kib, mib, 8 * mib, 128 * mib}
		if work == "random" {
			full = full[:len(full)-1]
		}
		for _, bytes := range c.payloads(full, []int{kib, 128 * kib, 2 * mib}) {
			problems = append(problems, problem{
				size:     report.FormatBytes(bytes),
				variants: append(planVariants(work, gpu), variant{work + computing, bound}),
				open: func(ctx context.Context, s *session) (measure, error) {
					return openExchange(ctx, s, patterns[work](s.c.Rank(), s.c.Size(), bytes/valueBytes))
				},
			})
		}
	}
	if c.Matrix != "" {
		problems = append(problems, problem{
			size:     strings.TrimSuffix(strings.TrimSuffix(strings.TrimSuffix(filepath.Base(c.Matrix), ".gz"), ".bz2"), ".mtx"),
			variants: planVariants("matrix", gpu),
			open: func(ctx context.Context, s *session) (measure, error) {
				p, err := ghosts(s.c, c.Matrix)
				if err != nil {
					return nil, err
				}
				return openExchange(ctx, s, p)
			},
		})
	}
	if gpu {
		problems = append(problems, overlapProblem(scaled(c, 64*mib, 8*mib, 5*kib)))
	}
	return problems
}

// movement is a pattern or a cube.
type movement interface {
	plan(ctx context.Context, s *session) (*distributor.Plan, error)
	trial(s *session, mode string, added *float64) (trial[float64], error)
}

func openExchange(ctx context.Context, s *session, p movement) (measure, error) {
	plan, err := p.plan(ctx, s)
	return func(v variant, r *report.Result) error {
		var added float64
		t, err := p.trial(s, v.mode, &added)
		if err != nil {
			return err
		}
		exchange, err := exchanger(ctx, s, plan, v.mode, t.dst, t.src, r)
		if err != nil {
			return err
		}
		t.call, added, err = s.withCompute(v.work, t.src, exchange)
		if err != nil {
			return err
		}
		return t.run(ctx, s, r)
	}, err
}

// ghosts returns the entries of a vector that this rank's rows of a matrix need from other ranks.
func ghosts(c *comm.Comm, path string) (pattern, error) {
	rows, err := sparse.ReadStructure(path, c.Rank(), c.Size())
	if err != nil {
		return pattern{}, err
	}
	return ghostPattern(c, rows.N, ghostColumns(rows)), nil
}

// ghostColumns returns the columns that some rows use beyond their own, in order.
func ghostColumns(rows *sparse.Rows) []int64 {
	lo, hi := rows.First, rows.First+len(rows.Start)-1
	columns := slices.DeleteFunc(slices.Clone(rows.Col), func(j int64) bool { return int(j) >= lo && int(j) < hi })
	slices.Sort(columns)
	return slices.Compact(columns)
}

// ghostPattern fetches some entries of a vector of length n, which the ranks share as they do a matrix's rows.
func ghostPattern(c *comm.Comm, n int, columns []int64) pattern {
	lo, hi := sparse.Share(n, c.Rank(), c.Size())
	return pattern{hi - lo, len(columns), func(i int) (owner, slot int) {
		column := int(columns[i])
		owner = sort.Search(c.Size(), func(part int) bool {
			_, end := sparse.Share(n, part, c.Size())
			return column < end
		})
		first, _ := sparse.Share(n, owner, c.Size())
		return owner, column - first
	}}
}

// checkMatrix refuses a file that some rank cannot read, before anything is timed. It is collective.
func checkMatrix(ctx context.Context, c *comm.Comm, path string) error {
	if path == "" {
		return nil
	}
	_, err := ghosts(c, path)
	err = c.Agree(ctx, err)
	if blamed := new(*comm.RankError); errors.As(err, blamed) && !errors.Is(err, comm.ErrAborted) {
		return InputError{(*blamed).Err}
	}
	return err
}
