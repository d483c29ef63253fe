package bench

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/internal/tool/bench/report"
	"github.com/ferrycomm/ferry/layout"
	"github.com/ferrycomm/ferry/transpose"
)

// oneArray is the mode of a bound transpose whose two views are in one array.
const oneArray = "in-place"

// The matrix must match bench/peers/fftw.c, and on 4 ranks the pencils and the phase space must match alltoall_transpose.cu.
func transposeProblems(c Config, gpu bool) []problem {
	side, divisor := scaled(c, 4096, 1024, 24), scaled(c, 1, 4, 32)
	if !gpu {
		divisor *= 2
	}
	n, x := 512/divisor, 64/divisor
	return []problem{
		transposeProblem("matrix", gpu, []int{side, side}, matrix, realValue),
		transposeProblem("pencils", gpu, []int{n, n, n}, pencils, func(x float64) complex128 { return complex(x, -x) }),
		transposeProblem("phase", gpu, []int{x, x, 2 * x, 2 * x}, phase, realValue),
		permuteProblem([]int{n, n, n / 2}),
	}
}

func realValue(x float64) float64 { return x }

// layouts returns the two layouts of a transpose.
type layouts func(shape []int, ranks int) (to, from layout.Layout, err error)

// matrix goes from blocks of rows to blocks of columns, each stored as rows.
func matrix(shape []int, ranks int) (to, from layout.Layout, err error) {
	return layout.Layout{Shape: shape, Parts: []int{1, ranks}, Order: []int{1, 0}}, layout.Layout{Shape: shape, Parts: []int{ranks, 1}}, nil
}

// pencils goes from the pencils of axis 2 to those of axis 1, on the squarest grid.
func pencils(shape []int, ranks int) (to, from layout.Layout, err error) {
	rows := 1
	for r := 2; r*r <= ranks; r++ {
		if ranks%r == 0 {
			rows = r
		}
	}
	all, err := transpose.Pencils([3]int(shape), rows, ranks/rows)
	return all[1], all[2], err
}

// phase takes a phase space that is distributed over space to one that is distributed over velocity.
func phase(shape []int, ranks int) (to, from layout.Layout, err error) {
	from, err = layout.ByGCD(shape, []int{0, 1, 2, 3}, ranks, 0, 1)
	if err != nil {
		return to, from, err
	}
	to, err = layout.ByGCD(shape, []int{2, 3, 0, 1}, ranks, 2, 3)
	return to, from, err
}

func transposeProblem[T comparable](work string, gpu bool, shape []int, layouts layouts, element func(float64) T) problem {
	open := func(ctx context.Context, s *session) (measure, error) {
		to, from, err := layouts(shape, s.c.Size())
		if err != nil {
			return nil, err
		}
		plan, err := transpose.New(ctx, s.c, to, from)
		if err != nil {
			return nil, err
		}
		s.own(plan.Close)
		return func(v variant, r *report.Result) error {
			t, err := transposeTrial(s, v.mode, to, from, element)
			if err != nil {
				return err
			}
			t.call, err = exchanger(ctx, s, plan, v.mode, t.dst, t.src, r)
			if err != nil {
				return err
			}
			return t.run(ctx, s, r)
		}, nil
	}
	return problem{size: formatShape(shape), variants: append(planVariants(work, gpu), variant{work, oneArray}), open: open}
}

// permuteProblem copies an array on one rank, from a source that is permuted in each of the six orders.
func permuteProblem(shape []int) problem {
	p, orders := problem{size: formatShape(shape), alone: true}, map[string][]int{}
	for _, order := range [][]int{{0, 1, 2}, {1, 0, 2}, {0, 2, 1}, {2, 0, 1}, {1, 2, 0}, {2, 1, 0}} {
		work := fmt.Sprintf("permute-%d%d%d", order[0], order[1], order[2])
		p.variants, orders[work] = append(p.variants, variant{work, "local"}), order
	}
	p.open = func(ctx context.Context, s *session) (measure, error) {
		return func(v variant, r *report.Result) error {
			from := layout.Layout{Shape: shape, Parts: []int{1, 1, 1}}
			to := from
			to.Order = orders[v.work]
			t, err := transposeTrial(s, v.mode, to, from, realValue)
			if err != nil {
				return err
			}
			permuted := t.src.Permute(to.Order...)
			t.step = step{call: func() error { return buffers.Copy(s.c.Stream(), t.dst, permuted) }, queued: true}
			r.Bytes = product(shape) * valueBytes
			return t.run(ctx, s, r)
		}, nil
	}
	return p
}

// transposeTrial returns this rank's blocks and their data, with no call yet.
func transposeTrial[T comparable](s *session, mode string, to, from layout.Layout, element func(float64) T) (t trial[T], err error) {
	rank := s.c.Rank()
	t.source = func(salt int) contents[T] { return blockContents(from, rank, salt, element) }
	t.result = func(salt int) contents[T] { return blockContents(to, rank, salt, element) }
	if mode == oneArray {
		t.dst, t.src, err = inOneArray[T](s, to.LocalShape(rank), from.LocalShape(rank))
		return t, err
	}
	t.dst, err = allocate[T](s, mode, to.LocalShape(rank)...)
	if err != nil {
		return t, err
	}
	t.src, err = allocate[T](s, mode, from.LocalShape(rank)...)
	return t, err
}

// inOneArray returns two views that start together.
func inOneArray[T any](s *session, dstShape, srcShape []int) (dst, src buffers.View[T], err error) {
	all, err := allocate[T](s, bound, max(product(dstShape), product(srcShape)))
	if err != nil {
		return dst, src, err
	}
	dst, dstErr := all.Slice(0, 0, product(dstShape)).Reshape(dstShape...)
	src, srcErr := all.Slice(0, 0, product(srcShape)).Reshape(srcShape...)
	return dst, src, errors.Join(dstErr, srcErr)
}

// blockContents returns a rank's block, in which each element has the value of its row-major global index.
func blockContents[T any](l layout.Layout, rank, salt int, element func(float64) T) contents[T] {
	block, extents := l.Block(rank), l.LocalShape(rank)
	first, strides := 0, make([]int, len(extents))
	for i := range strides {
		axis := i
		if l.Order != nil {
			axis = l.Order[i]
		}
		strides[i] = product(l.Shape[axis+1:])
		first += block.Start[axis] * strides[i]
	}
	last := len(extents) - 1
	return inRows(extents[last], func(row, column int, out []T) {
		global := first + column*strides[last]
		for i := last - 1; i >= 0; i-- {
			global += row % extents[i] * strides[i]
			row /= extents[i]
		}
		for i := range out {
			out[i] = element(value(0, global+i*strides[last], salt))
		}
	})
}

func formatShape(shape []int) string {
	extents := make([]string, len(shape))
	for i, extent := range shape {
		extents[i] = strconv.Itoa(extent)
	}
	return strings.Join(extents, "x")
}
