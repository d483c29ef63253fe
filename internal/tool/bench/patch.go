package bench

import (
	"context"
	"errors"
	"fmt"

	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/tool/bench/report"
	"github.com/ferrycomm/ferry/layout"
	"github.com/ferrycomm/ferry/patch"
)

// level is a periodic grid of cubic blocks, all on one rank.
type level struct {
	// size is the number of blocks.
	size        string
	parts       [3]int
	side, width int
}

func patchProblems(c Config, _ bool) []problem {
	tiny := level{"12", [3]int{3, 2, 2}, 3, 2}
	filled := scaled(c, level{"4096", [3]int{16, 16, 16}, 16, 2}, level{"64", [3]int{4, 4, 4}, 16, 2}, tiny)
	problems := []problem{{
		size: filled.size, alone: true, open: filled.openFill,
		variants: []variant{{"fill", bound}, {"lists", bound}, {"dense", bound}},
	}}
	built := []level{{"1e3", [3]int{10, 10, 10}, 16, 2}, {"1e4", [3]int{25, 20, 20}, 16, 2}, {"1e5", [3]int{50, 50, 40}, 16, 2}}
	for _, l := range scaled(c, built[1:], built[:2], []level{tiny}) {
		problems = append(problems, problem{size: l.size, alone: true, open: l.openBuild, variants: []variant{{"build", onHost}}})
	}
	return problems
}

func (l level) set() patch.Set {
	cut := layout.Layout{Shape: []int{l.side * l.parts[0], l.side * l.parts[1], l.side * l.parts[2]}, Parts: l.parts[:]}
	s := patch.Set{Shape: cut.Shape, Periodic: []bool{true, true, true}, Ranks: make([]int, cut.Ranks()), Ghosts: []int{l.width, l.width, l.width}}
	for block := range cut.Ranks() {
		s.Blocks = append(s.Blocks, cut.Block(block))
	}
	return s
}

// pattern returns the edges of the level's Fill, worked out cell by cell.
func (l level) pattern() pattern {
	padded := l.side + 2*l.width
	cells := padded * padded * padded
	slots := product(l.parts[:]) * cells
	return pattern{slots, slots, func(i int) (owner, slot int) {
		block, cell := i/cells, i%cells
		part := [3]int{block / l.parts[2] / l.parts[1], block / l.parts[2] % l.parts[1], block % l.parts[2]}
		at := [3]int{cell / padded / padded, cell / padded % padded, cell % padded}
		block, cell = 0, 0
		for axis, parts := range l.parts {
			x := ((part[axis]+parts)*l.side + at[axis] - l.width) % (parts * l.side)
			block, cell = block*parts+x/l.side, cell*padded+x%l.side+l.width
		}
		if slot := block*cells + cell; slot != i {
			return 0, slot
		}
		return -1, 0
	}}
}

// inPlace is a pattern whose source and destination are one view, with the constructor of its plan.
type inPlace struct {
	pattern
	build func(context.Context, *session) (*distributor.Plan, error)
}

func (p inPlace) plan(ctx context.Context, s *session) (*distributor.Plan, error) {
	return p.build(ctx, s)
}

func (p inPlace) trial(s *session, mode string, _ *float64) (trial[float64], error) {
	u, err := allocate[float64](s, mode, p.numDst)
	return trial[float64]{
		dst: u, src: u,
		source: func(salt int) contents[float64] { return each(func(i int) float64 { return value(0, i, salt) }) },
		result: func(salt int) contents[float64] {
			return each(func(i int) float64 {
				if owner, slot := p.edge(i); owner >= 0 {
					return value(0, slot, salt)
				}
				return value(0, i, salt)
			})
		},
	}, err
}

// dense returns the pattern that gathers the same items into an array with no gaps.
func (p pattern) dense() pattern {
	var owners, slots []int
	for i := range p.numDst {
		if owner, slot := p.edge(i); owner >= 0 {
			owners, slots = append(owners, owner), append(slots, slot)
		}
	}
	return pattern{p.numSrc, len(slots), func(i int) (owner, slot int) { return owners[i], slots[i] }}
}

func (l level) fill(ctx context.Context, s *session) (*distributor.Plan, error) {
	plan, err := patch.Fill(ctx, s.c, l.set())
	if err == nil {
		s.own(plan.Close)
	}
	return plan, err
}

func (l level) openFill(ctx context.Context, s *session) (measure, error) {
	edges := l.pattern()
	return func(v variant, r *report.Result) error {
		var m movement
		switch v.work {
		case "fill":
			m = inPlace{edges, l.fill}
		case "lists":
			m = inPlace{edges, edges.plan}
		default:
			m = edges.dense()
		}
		run, err := openExchange(ctx, s, m)
		if err != nil {
			return err
		}
		return run(v, r)
	}, nil
}

// openBuild times making the plan and closing it. Its arrays would be too large to run it on, so its edges are counted.
func (l level) openBuild(ctx context.Context, s *session) (measure, error) {
	set := l.set()
	ghosts := set.Len(0) - product(set.Shape)
	build := func(whileOpen func() error) error {
		plan, err := patch.Fill(ctx, s.c, set)
		if err != nil {
			return err
		}
		if edges := plan.Recvs()[0].Count; edges != ghosts {
			err = fmt.Errorf("the plan has %d edges for %d ghosts", edges, ghosts)
		}
		return errors.Join(err, whileOpen(), plan.Close())
	}
	return func(_ variant, r *report.Result) error {
		r.Bytes = ghosts * valueBytes
		if err := s.time(ctx, step{call: func() error { return build(func() error { return nil }) }}, r); err != nil {
			return err
		}
		return s.weigh(ctx, build, r)
	}, nil
}
