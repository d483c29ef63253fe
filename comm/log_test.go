package comm_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/test/ranktest"
	"github.com/ferrycomm/ferry/op"
)

// withoutLauncher skips a test that calls Run with goroutine ranks in mind.
func TestTheLoggerGetsTheDecisionsOfItsLevel(t *testing.T) {
	ranktest.SkipUnderLauncher(t)
	const chosen = `msg="route chosen" rank=1 from=0 bytes=80000 bound=`
	for level, unbound := range map[slog.Level]int{slog.LevelInfo: 0, slog.LevelDebug: 1} {
		var log bytes.Buffer
		o := comm.Options{Ranks: 2, Target: comm.TargetCPU, Route: comm.RouteStaged}
		o.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: level}))
		require.NoError(t, comm.Run(t.Context(), o, func(ctx context.Context, c *comm.Comm) error {
			counts := []int{10_000 * c.Rank(), 10_000 * (1 - c.Rank())}
			plan, err := distributor.FromCounts(ctx, c, counts)
			if err != nil {
				return err
			}
			dst, _ := buffers.Of(make([]float64, 10_000))
			src, _ := buffers.Of(make([]float64, 10_000))
			e, err := distributor.Bind(ctx, plan, dst, src, op.Replace)
			return errors.Join(err, e.Do(ctx), e.Do(ctx), distributor.Do(ctx, plan, dst, src, op.Replace))
		}))
		require.Contains(t, log.String(), `msg="rank started" rank=1 ranks=2 node=0 device=cpu route=staged`)
		require.Equal(t, 1, strings.Count(log.String(), chosen+`true route=staged reason="the route is forced"`), log.String())
		require.Equal(t, unbound, strings.Count(log.String(), chosen+"false"), log.String())
	}
}

func TestWrongVariablesAreRefusedByName(t *testing.T) {
	ranktest.SkipUnderLauncher(t)
	for variable, value := range map[string]string{"FERRY_LOG": "loud", "FERRY_CHECK": "2", "FERRY_TIMEOUT": "-1"} {
		t.Run(variable, func(t *testing.T) {
			t.Setenv(variable, value)
			err := comm.Run(t.Context(), comm.Options{Target: comm.TargetCPU}, func(context.Context, *comm.Comm) error { return nil })
			require.ErrorIs(t, err, comm.ErrInvalid)
			require.ErrorContains(t, err, variable+` is "`+value+`", but must be`)
		})
	}
}
