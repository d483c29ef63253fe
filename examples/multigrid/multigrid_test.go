package main

import (
	"context"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/comm/commtest"
	"github.com/ferrycomm/ferry/examples/internal/programtest"
)

func TestMain(m *testing.M) { commtest.Main(m) }

// Five ranks cut at odd points. With a share of 1 they also have empty blocks, and with 20 the levels are gathered twice.
func TestAllRanksFindWhatOneDoes(t *testing.T) {
	programtest.OnRanksWithTwins(t, 5, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		for _, want := range []struct {
			share  int
			levels []placement
		}{
			{1, []placement{{8, 5}, {4, 5}, {2, 5}}},
			{20, []placement{{8, 5}, {4, 5}, {4, 3}, {2, 3}, {2, 1}}},
		} {
			o := options{side: 8, cycles: 2, share: want.share}
			alone, err := solve(ctx, c.Self(), o)
			require.NoError(t, err)
			together, err := solve(ctx, c, o)
			require.NoError(t, err)
			require.Equal(t, want.levels, together.Levels)
			require.Equal(t, alone.MaxError, together.MaxError)
		}
	})
}

func TestCyclesConvergeAlikeOnEveryGrid(t *testing.T) {
	programtest.SkipUnderLauncher(t)
	for _, args := range [][]string{{"-side", "4", "-cycles", "25"}, {"-side", "16", "-cycles", "25"}, {"-side", "32", "-cycles", "4"}} {
		status, stdout, stderr := programtest.Run(t, run, args...)
		require.Zero(t, status, stderr)
		require.Contains(t, stdout, args[1]+"^3 on 4, ")
		require.Contains(t, stdout, ", 2^3 on 1\n")
	}
}

func TestFailures(t *testing.T) {
	programtest.SkipUnderLauncher(t)
	programtest.Fails(t, run, []programtest.Failure{
		{Args: "-side 12", Status: 2, Message: "-side is 12, but must be a power of two"},
		{Args: "-cycles 0", Status: 2, Message: "-cycles is 0"},
		{Args: "-share 0", Status: 2, Message: "-share is 0"},
	})
	require.Error(t, report{MaxError: math.NaN(), Limit: 1}.check())
}
