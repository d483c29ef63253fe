package main

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/comm/commtest"
	"github.com/ferrycomm/ferry/layout"
)

const figures = `\d+\.\d\d \d+\.\d\d \S+ [a-z,]+\n`

func TestMain(m *testing.M) { commtest.Main(m) }

// onDefaultRoutes runs body on each device, without forced routes or tiny limits.
func onDefaultRoutes(t *testing.T, ranks int, body commtest.Body) {
	for _, s := range commtest.Setups() {
		if s.Route == comm.RouteAuto && !s.Small {
			s.Run(t, ranks, body)
		}
	}
}

// expectOutput runs the benchmark at its smallest.
func expectOutput(t *testing.T, o options, pattern string) {
	o.scale = 16
	onDefaultRoutes(t, o.ranks, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		var out strings.Builder
		require.NoError(t, benchmark(ctx, c, o, &out))
		if c.Rank() == 0 {
			assert.Regexp(t, pattern, out.String())
		} else {
			assert.Empty(t, out.String())
		}
	})
}

func TestRankZeroPrintsALineForEachCase(t *testing.T) {
	for _, ranks := range []int{3, 4} {
		t.Run(fmt.Sprintf("ranks=%d", ranks), func(t *testing.T) {
			expectOutput(t, options{ranks: ranks}, fmt.Sprintf(`^ferry pencils %[1]d %[2]sferry phase %[1]d %[2]s$`, ranks, figures))
		})
	}
}

func TestLocalPrintsALineForEachOrder(t *testing.T) {
	expectOutput(t, options{ranks: 1, local: true}, `^(local \d,\d,\d 1 `+figures+`){6}$`)
}

func TestLayoutsAreThoseOfTheBaselines(t *testing.T) {
	expect := func(l layout.Layout, parts, order []int) {
		assert.Equal(t, parts, l.Parts)
		assert.Equal(t, order, l.Order)
	}
	to, from, err := pencils(4, 1)
	require.NoError(t, err)
	expect(from, []int{2, 2, 1}, []int{0, 1, 2})
	expect(to, []int{2, 1, 2}, []int{2, 0, 1})
	to, from, err = phase(4, 1)
	require.NoError(t, err)
	expect(from, []int{4, 1, 1, 1}, []int{0, 1, 2, 3})
	expect(to, []int{1, 1, 4, 1}, []int{2, 3, 0, 1})
}

func TestCheckCatchesMisplacedAndStaleData(t *testing.T) {
	onDefaultRoutes(t, 1, func(_ context.Context, t testing.TB, c *comm.Comm) {
		from := layout.Layout{Shape: []int{3, 3}, Parts: []int{1, 1}}
		a := &arrays[float64]{c: c, to: from, from: from, value: realValue}
		a.to.Order = []int{1, 0}
		defer func() { assert.NoError(t, a.free()) }()
		require.NoError(t, a.allocate())
		require.NoError(t, plainCopy(c.Stream(), a.dst, a.src))
		assert.EqualError(t, a.check(), "element 1 of dst is 4294967297, but should be 4294967299")
		require.NoError(t, buffers.Copy(c.Stream(), a.dst, a.src.Permute(1, 0)))
		assert.NoError(t, a.check())
		require.NoError(t, a.refill())
		assert.EqualError(t, a.check(), "element 0 of dst is 4294967296, but should be 8589934592")
	})
}

func TestBadArgumentsAreRefused(t *testing.T) {
	for _, args := range []string{"pencils", "-ranks 0", "-scale 0", "-scale 3", "-scale 32", "-unbound"} {
		var stderr strings.Builder
		_, err := parse(strings.Fields(args), &stderr)
		assert.Error(t, err, args)
		assert.Contains(t, stderr.String(), "usage: transpose", args)
	}
}
