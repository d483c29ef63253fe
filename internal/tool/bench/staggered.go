package bench

import (
	"context"
	"errors"

	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/tool/bench/report"
	"github.com/ferrycomm/ferry/op"
)

// staggeredProblem exchanges the halos of three fields on the faces of a grid's cells, in one exchange. Each is one
// point longer along its own axis, so it has its own plan. Beside them is one field with three values a cell.
func staggeredProblem(k cube) problem {
	k.values = 3
	const together, staggered = "vector", "staggered"
	open := func(ctx context.Context, s *session) (measure, error) {
		return func(v variant, r *report.Result) error {
			if v.work == staggered {
				return measureStaggered(ctx, s, k, v.mode, r)
			}
			measure, err := openExchange(ctx, s, k)
			if err != nil {
				return err
			}
			return measure(v, r)
		}, nil
	}
	return problem{
		size:     formatShape([]int{k.side, k.side, k.side}),
		variants: []variant{{together, bound}, {together, unbound}, {staggered, bound}, {staggered, unbound}}, open: open,
	}
}

func measureStaggered(ctx context.Context, s *session, k cube, mode string, r *report.Result) error {
	var (
		plans  []*distributor.Plan
		trials []trial[float64]
		fields []distributor.Field
	)
	k.values = 1
	for axis := range 3 {
		k.longer = [3]int{}
		k.longer[axis] = 1
		plan, err := k.plan(ctx, s)
		if err != nil {
			return err
		}
		t, err := k.trial(s, mode, new(float64))
		if err != nil {
			return err
		}
		plans, trials, fields = append(plans, plan), append(trials, t), append(fields, distributor.Pair(t.dst, t.src, op.Replace).On(plan))
		r.Bytes += payload(plan, t.dst)
	}
	call := func() error { return distributor.DoAll(ctx, plans[0], fields...) }
	if mode == bound {
		e, err := distributor.BindAll(ctx, plans[0], fields...)
		if err != nil {
			return err
		}
		s.own(e.Close)
		call, r.Route = func() error { return e.Do(ctx) }, routesOf(s, e)
	}
	for i := range trials {
		trials[i].call = call
	}
	return errors.Join(trials[0].run(ctx, s, r), trials[1].verify(ctx, s), trials[2].verify(ctx, s))
}
