package bench

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/tool/bench/report"
	"github.com/ferrycomm/ferry/internal/tool/scale"
	"github.com/ferrycomm/ferry/op"
)

// The modes of making a plan from IDs.
const (
	byShared = "shared" // FromShared
	byIDs    = "ids"    // FromIDs, which is told the owners
)

// The sizes of the sums must match bench/peers/hexes.c.
func meshProblems(c Config, gpu bool) (problems []problem) {
	side := scaled(c, 20, 8, 2)
	for _, work := range []string{"sum" + lone, "sum"} {
		problems = append(problems, problem{
			size: fmt.Sprintf("%dx%[1]dx%[1]d", side), variants: []variant{{work, bound}, {work, unbound}}, alone: work != "sum",
			open: func(ctx context.Context, s *session) (measure, error) {
				return openMeshSum(ctx, s, hexes{[3]int{side, side, side}, s.c.Size()})
			},
		})
	}
	if gpu {
		return problems
	}
	share := scaled(c, [3]int{10, 14, 14}, [3]int{4, 7, 7}, [3]int{1, 2, 2})
	for _, work := range []string{"setup", "setup-hashed"} {
		problems = append(problems, problem{
			size: strconv.Itoa(product(share[:]) * hexPoints), variants: []variant{{work, byIDs}, {work, byShared}},
			open: func(ctx context.Context, s *session) (measure, error) {
				h := hexes{[3]int{share[0] * s.c.Size(), share[1], share[2]}, s.c.Size()}
				return openMeshSetup(ctx, s, h, work != "setup")
			},
		})
	}
	ranks := scaled(c, 256, 64, 6)
	return append(problems, problem{
		size: strconv.Itoa(ranks), variants: []variant{{"distinct", counted}, {"one-id", counted}}, alone: true,
		open: func(ctx context.Context, _ *session) (measure, error) {
			return func(v variant, r *report.Result) error {
				err := measureCost(ctx, ranks, countShared(v.work == "one-id"), r)
				r.Bytes = sharedItems * valueBytes
				return err
			}, nil
		},
	})
}

// sharedSum returns the array and data of a sum in place over a mesh's copies, with no call yet.
func sharedSum(s *session, h hexes) (t trial[float64], err error) {
	rank := s.c.Rank()
	t.source = func(salt int) contents[float64] { return each(func(i int) float64 { return value(rank, i, salt) }) }
	t.result = func(salt int) contents[float64] { return h.sums(rank, salt) }
	t.src, err = allocate[float64](s, bound, h.items(rank))
	t.dst = t.src
	return t, err
}

func openMeshSum(ctx context.Context, s *session, h hexes) (measure, error) {
	plan, err := distributor.FromShared(ctx, s.c, h.ids(s.c.Rank()))
	s.own(plan.Close)
	return func(v variant, r *report.Result) error {
		t, err := sharedSum(s, h)
		if err != nil {
			return err
		}
		t.call, err = combiner(ctx, s, plan, v.mode, t.dst, t.src, op.Sum, r)
		if err != nil {
			return err
		}
		r.Bytes = t.dst.Len() * valueBytes
		return t.run(ctx, s, r)
	}, err
}

// openMeshSetup times the two constructors that can join a mesh's copies. Hashed IDs have no runs.
func openMeshSetup(ctx context.Context, s *session, h hexes, hashed bool) (measure, error) {
	ids := h.ids(s.c.Rank())
	for i := 0; hashed && i < len(ids); i++ {
		ids[i] = int64(mix(uint64(ids[i])) >> 1)
	}
	numbers, err := distributor.Number(ctx, s.c, ids)
	var owned []int64
	for i, owner := range numbers.Owned {
		if owner {
			owned = append(owned, ids[i])
		}
	}
	return func(v variant, r *report.Result) error {
		construct := func() (*distributor.Plan, error) {
			if v.mode == byIDs {
				return distributor.FromIDs(ctx, s.c, owned, ids)
			}
			return distributor.FromShared(ctx, s.c, ids)
		}
		r.Bytes = len(ids) * valueBytes
		err := s.time(ctx, step{call: func() error {
			plan, err := construct()
			return errors.Join(err, plan.Close())
		}}, r)
		if err != nil {
			return err
		}
		plan, err := construct()
		if err != nil {
			return err
		}
		s.own(plan.Close)
		return checkMeshPlan(ctx, s, h, plan, v.mode)
	}, err
}

// checkMeshPlan sums a mesh's copies: by a plan from FromIDs, into the owners and back.
func checkMeshPlan(ctx context.Context, s *session, h hexes, plan *distributor.Plan, mode string) error {
	t, err := sharedSum(s, h)
	if err != nil {
		return err
	}
	t.call = func() error { return distributor.Do(ctx, plan, t.dst, t.src, op.Sum) }
	if mode == byIDs {
		owners, err := allocate[float64](s, bound, plan.SrcShape()...)
		if err != nil {
			return err
		}
		t.call = func() error {
			return errors.Join(distributor.Do(ctx, plan.Reverse(), owners, t.src, op.Sum), distributor.Do(ctx, plan, t.dst, owners, op.Replace))
		}
	}
	return t.verify(ctx, s)
}

// sharedItems is how many items each of many ranks gives FromShared.
const sharedItems = 1000

// countShared counts FromShared of distinct IDs, or of one that every item has.
func countShared(one bool) scale.Work {
	return func(ctx context.Context, c *comm.Comm) (scale.Call, error) {
		ids, copies := make([]int64, sharedItems), 1
		for i := 0; !one && i < len(ids); i++ {
			ids[i] = int64(c.Rank()*sharedItems + i)
		}
		if one {
			copies = c.Size() * sharedItems
		}
		var plan *distributor.Plan
		s := newSession(c, Config{})
		ones, err := allocate[float64](s, bound, sharedItems)
		return scale.Call{
			Run: func() (err error) {
				plan, err = distributor.FromShared(ctx, c, ids)
				return err
			},
			Finish: func() error {
				return errors.Join(fill(s, ones, constant(1.0)), distributor.Do(ctx, plan, ones, ones, op.Sum),
					check(s, ones, constant(float64(copies))), plan.Close(), s.release(0))
			},
		}, err
	}
}
