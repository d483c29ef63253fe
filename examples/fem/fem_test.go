package main

import (
	"context"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/examples/internal/programtest"
)

func TestTheErrorFallsWithTheSquareOfTheMeshSize(t *testing.T) {
	programtest.OnRanksWithTwins(t, 3, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		coarse, err := solve(ctx, c, options{side: 6})
		require.NoError(t, err)
		fine, err := solve(ctx, c, options{side: 24})
		require.NoError(t, err)
		require.Equal(t, int64(25*25), fine.Nodes)
		require.InDelta(t, 2, math.Log(coarse.MaxError/fine.MaxError)/math.Log(4), 0.4)
	})
}

// With 5 ranks, the smallest mesh leaves one without triangles.
func TestAllRanksFindWhatOneDoes(t *testing.T) {
	programtest.OnRanksWithTwins(t, 5, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		for _, side := range []int{2, 9} {
			alone, err := solve(ctx, c.Self(), options{side})
			require.NoError(t, err)
			together, err := solve(ctx, c, options{side})
			require.NoError(t, err)
			require.InDelta(t, alone.MaxError, together.MaxError, 1e-9)
			require.Equal(t, alone.Worst, together.Worst)
		}
	})
}

func TestCommandLine(t *testing.T) {
	programtest.SkipUnderLauncher(t)
	status, stdout, stderr := programtest.Run(t, run, "-side", "10")
	require.Zero(t, status, stderr)
	require.Contains(t, stdout, "200 triangles, 121 nodes")
	programtest.Fails(t, run, []programtest.Failure{{Args: "-side 1", Status: 2, Message: "-side is 1"}})
	require.Error(t, report{MaxError: math.NaN(), Limit: 1}.check())
}
