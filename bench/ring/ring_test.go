package main

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/comm/commtest"
)

func TestMain(m *testing.M) { commtest.Main(m) }

// onDefaultRoutes runs body on each device, without forced routes or tiny limits.
func onDefaultRoutes(t *testing.T, ranks int, body commtest.Body) {
	for _, s := range commtest.Setups() {
		if s.Route == comm.RouteAuto && !s.Small {
			s.Run(t, ranks, body)
		}
	}
}

func TestRankZeroPrintsALineForEachSize(t *testing.T) {
	for _, o := range []options{{ranks: 1}, {ranks: 3}, {ranks: 3, unbound: true}} {
		o.sizes = []int{8, 1000}
		t.Run(fmt.Sprintf("ranks=%d,unbound=%t", o.ranks, o.unbound), func(t *testing.T) {
			onDefaultRoutes(t, o.ranks, func(ctx context.Context, t testing.TB, c *comm.Comm) {
				var out strings.Builder
				require.NoError(t, benchmark(ctx, c, o, &out))
				if c.Rank() != 0 {
					assert.Empty(t, out.String())
					return
				}
				const rest = `\d+\.\d\d (self|direct|aware|staged)\n`
				assert.Regexp(t, fmt.Sprintf(`^ferry %[1]d 8 %[2]sferry %[1]d 1000 %[2]s$`, o.ranks, rest), out.String())
			})
		})
	}
}

func TestCheckCatchesStaleData(t *testing.T) {
	onDefaultRoutes(t, 1, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		r := &ring{c: c, n: 20}
		defer func() { assert.NoError(t, r.close()) }()
		require.NoError(t, r.open(ctx, false))
		require.NoError(t, r.fill(0))
		require.NoError(t, r.exchange(ctx, 1))
		assert.NoError(t, r.check(ctx, 0))
		assert.EqualError(t, r.check(ctx, 1), "dst[0] is 0, but should be 1")
	})
}

func TestBadArgumentsAreRefused(t *testing.T) {
	for _, args := range []string{"12", "0", "1k", "8589934592", "-ranks 0", "-runs"} {
		var stderr strings.Builder
		_, err := parse(strings.Fields(args), &stderr)
		assert.Error(t, err, args)
		assert.Contains(t, stderr.String(), "usage: ring", args)
	}
}
