package distributor_test

import (
	"context"
	"flag"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/comm/commtest"
	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/mpi"
	"github.com/ferrycomm/ferry/internal/testkit"
)

func TestMain(m *testing.M) {
	flag.Parse()
	if _, launched := mpi.Launcher(); launched { // the examples choose their own number of ranks
		skip := flag.Lookup("test.skip").Value
		if err := skip.Set(strings.TrimSuffix("^Example|"+skip.String(), "|")); err != nil {
			panic(err)
		}
	}
	commtest.Main(m)
}

var sendTypes = []distributor.SendType{
	distributor.Default, distributor.Isend, distributor.Send, distributor.Alltoall,
	distributor.Neighbor, distributor.AllToFew, distributor.NodeAware,
}

// on runs a body on the setups that keep accepts.
func on(t *testing.T, ranks int, keep func(commtest.Setup) bool, body commtest.Body) {
	t.Helper()
	for _, s := range commtest.Setups() {
		if keep(s) {
			s.Run(t, ranks, body)
		}
	}
}

// large accepts the setups that move much data quickly.
func large(s commtest.Setup) bool { return !s.Small && !s.Simulated }

// owned checks a constructor's results, and closes what it made when the test ends.
func owned[T interface{ Close() error }](made T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, made.Close()) })
		return made
	}
}

// dense returns an array on the Comm's device.
func dense[T any](t testing.TB, c *comm.Comm, data []T, shape ...int) *testkit.Array[T] {
	t.Helper()
	return testkit.NewArray(t, c.Stream(), device.CUDA, testkit.Dense, data, shape...)
}

// ring returns the plan that sends n items to the next rank.
func ring(ctx context.Context, t testing.TB, c *comm.Comm, n int, opts ...distributor.Option) *distributor.Plan {
	t.Helper()
	counts := make([]int, c.Size())
	counts[next(c)] = n
	return owned(distributor.FromCounts(ctx, c, counts, opts...))(t)
}

func next(c *comm.Comm) int     { return (c.Rank() + 1) % c.Size() }
func previous(c *comm.Comm) int { return (c.Rank() + c.Size() - 1) % c.Size() }

// requireBlames checks that an error is of a kind, names a rank and contains a text.
func requireBlames(t testing.TB, err, kind error, rank int, text string) {
	t.Helper()
	require.ErrorIs(t, err, kind)
	var blamed *comm.RankError
	require.ErrorAs(t, err, &blamed)
	require.Equal(t, rank, blamed.Rank, "%v", err)
	require.ErrorContains(t, err, text)
}
