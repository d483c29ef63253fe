package hangs

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/internal/sys/spin"
	"github.com/ferrycomm/ferry/internal/test/ranktest"
	"github.com/ferrycomm/ferry/internal/test/testkit"
	"github.com/ferrycomm/ferry/op"
)

func requireExpired(t testing.TB, k call, err error) {
	t.Helper()
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.True(t, strings.HasPrefix(err.Error(), k.name), err)
}

func TestAnExpiredWaitNamesItsCallAndItsPeers(t *testing.T) {
	ranktest.On(t, 2, ranktest.Once, func(ctx context.Context, t testing.TB, world *comm.Comm) {
		for _, k := range slices.Concat(collectives, exchanges, messages) {
			// A constructor's steps run on a goroutine of their own, which a busy machine may not have started yet.
			for patience, named := 5*time.Millisecond, false; !named; patience *= 4 {
				require.Less(t, patience, 10*time.Second, "%s does not say whom it waits for", k.name)
				if r := newRank(ctx, t, ranktest.Owned(world.Dup(ctx))(t)); r.Rank() == 1 {
					brief, cancel := context.WithTimeout(ctx, patience)
					err := k.make(brief, r)
					cancel()
					requireExpired(t, k, err)
					named = strings.Contains(err.Error(), "waiting for rank 0")
				}
				named = testkit.Must(comm.AllreduceValue(ctx, world, named, op.Or))(t)
			}
		}
	})
}

// onGoroutines runs ranks on the CPU, for a test whose ranks share variables or end in an error.
func onGoroutines(t *testing.T, ranks int, body func(context.Context, *comm.Comm) error) error {
	t.Helper()
	ranktest.SkipUnderLauncher(t)
	t.Cleanup(func() { spin.SetLimit(0) })
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	return comm.Run(ctx, comm.Options{Ranks: ranks, Target: comm.TargetCPU}, body)
}

func TestTheTimeoutBoundsEveryCall(t *testing.T) {
	for _, k := range slices.Concat(collectives, exchanges, messages) {
		t.Run(k.name, func(t *testing.T) {
			ready := make(chan struct{})
			err := onGoroutines(t, 2, func(ctx context.Context, c *comm.Comm) error {
				r := newRank(ctx, t, c)
				if c.Rank() == 0 {
					close(ready)
					<-ctx.Done()
					return nil
				}
				<-ready
				spin.SetLimit(10 * time.Millisecond) // only now, since a busy machine may take longer to get here
				return k.make(context.Background(), r)
			})
			var blamed *comm.RankError
			require.ErrorAs(t, err, &blamed)
			requireExpired(t, k, blamed.Err)
			require.ErrorContains(t, err, "waiting for rank 0: FERRY_TIMEOUT of 10ms has passed")
		})
	}
}

func TestTheTimeoutIsSecondsOrADurationAndBoundsTheEndOfRun(t *testing.T) {
	for _, value := range []string{"0.02", "20ms"} {
		t.Setenv("FERRY_TIMEOUT", value)
		err := onGoroutines(t, 2, func(ctx context.Context, c *comm.Comm) error {
			if c.Rank() == 0 {
				<-ctx.Done()
				return context.Cause(ctx)
			}
			return nil
		})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorContains(t, err, "rank 1: comm: Run: waiting for the other ranks to return: FERRY_TIMEOUT of 20ms has passed")
	}
}
