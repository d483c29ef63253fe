package main

import (
	"context"
	"fmt"
	"math"
	"math/cmplx"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/comm/commtest"
	"github.com/ferrycomm/ferry/examples/internal/grid"
	"github.com/ferrycomm/ferry/examples/internal/program"
	"github.com/ferrycomm/ferry/examples/internal/programtest"
)

func TestMain(m *testing.M) { commtest.Main(m) }

// The first shape gives uneven pencils, and the others empty ones. No rows means a timed grid.
func TestPoisson(t *testing.T) {
	uneven := grid.Shape{9, 14, 11}
	for _, run := range []struct {
		ranks    int
		problems []options
	}{
		{1, []options{{uneven, 0}, {grid.Shape{1, 1, 1}, 1}}},
		{4, []options{{uneven, 2}, {uneven, 0}, {grid.Shape{2, 1, 3}, 2}, {grid.Shape{2, 3, 2}, 4}}},
		{6, []options{{uneven, 2}, {uneven, 3}, {grid.Shape{3, 2, 1}, 1}}},
	} {
		t.Run(fmt.Sprintf("ranks=%d", run.ranks), func(t *testing.T) {
			programtest.OnRanks(t, run.ranks, func(ctx context.Context, t testing.TB, c *comm.Comm) {
				for _, o := range run.problems {
					r, err := solveProblem(ctx, c, o)
					require.NoError(t, err, "%v in %d rows", o.shape, o.rows)
					assert.Less(t, r.MaxError, 1e-14, "%v in %d rows", o.shape, o.rows)
					assert.Equal(t, run.ranks, r.Rows*r.Columns)
					assert.Equal(t, c.Stream().Device().IsGPU(), r.Device == "cuda")
				}
			})
		})
	}
}

// Each line is one wave, which has one coefficient. A solve would not notice swapped directions.
func TestTransformOfAWave(t *testing.T) {
	const lines, n = 6, 9
	programtest.OnRanks(t, 1, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		k, err := newKernels(c.Stream())
		require.NoError(t, err)
		defer func() { assert.NoError(t, k.Close()) }()
		values := make([]complex128, lines*n)
		for i := range values {
			values[i] = cmplx.Rect(1, grid.Angle(i/n, i%n, n))
		}
		a, err := buffers.Upload(c.Stream(), values, 2, lines/2, n)
		require.NoError(t, err)
		defer func() { assert.NoError(t, a.Free()) }()
		f, err := newFFT(k, a)
		require.NoError(t, err)
		defer func() { assert.NoError(t, f.Close()) }()

		require.NoError(t, f.Transform(forward))
		got, err := buffers.Download(ctx, c.Stream(), a)
		require.NoError(t, err)
		for i, coefficient := range got {
			if i/n == i%n {
				coefficient -= n
			}
			assert.Less(t, cmplx.Abs(coefficient), 1e-13, "line %d, coefficient %d", i/n, i%n)
		}
	})
}

func TestOneWrongPointFailsOnEveryRank(t *testing.T) {
	shape := grid.Shape{2, 3, 9}
	w := newWaves(shape)
	programtest.OnRanks(t, 4, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		s, err := newSolver(ctx, c, shape, 2, 2, w.source)
		require.NoError(t, err)
		defer func() { assert.NoError(t, s.Close()) }()
		require.NoError(t, s.solve(ctx))
		for _, fault := range []float64{1e-11, math.NaN()} {
			worst, err := maxError(ctx, s, func(p grid.Point) complex128 {
				if p == (grid.Point{1, 2, 8}) {
					return w.solution(p) + complex(0, fault)
				}
				return w.solution(p)
			})
			require.NoError(t, err)
			assert.ErrorAs(t, report{MaxError: worst}.check(), new(program.SharedError))
		}
	})
}
