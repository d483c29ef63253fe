package bench

import (
	"context"
	"encoding/binary"
	"io"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/comm/commtest"
	"github.com/ferrycomm/ferry/internal/gpu/driver"
	"github.com/ferrycomm/ferry/internal/gpu/sim"
	"github.com/ferrycomm/ferry/internal/test/ranktest"
	"github.com/ferrycomm/ferry/internal/tool/bench/report"
)

func TestMain(m *testing.M) {
	sim.Register("bench_busy", func(*sim.Memory, driver.Grid, []byte) {})
	sim.Register("bench_add_one", func(m *sim.Memory, _ driver.Grid, params []byte) {
		order := binary.NativeEndian
		for i := range order.Uint64(params[8:]) {
			x := m.At(order.Uint64(params)+8*i, 8)
			order.PutUint64(x, math.Float64bits(math.Float64frombits(order.Uint64(x))+1))
		}
	})
	sim.Register("bench_sleep", func(*sim.Memory, driver.Grid, []byte) {})
	for _, k := range cgKernels {
		sim.Register(k.name, cgTwin(k))
	}
	commtest.Main(m)
}

// arrow writes a matrix whose first row and column are full.
func arrow(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "arrow.mtx")
	text := "%%MatrixMarket matrix coordinate pattern symmetric\n6 6 6\n1 1\n2 1\n3 1\n4 1\n5 1\n6 1\n"
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// collect runs the suites, and returns the results on rank 0.
func collect(ctx context.Context, t testing.TB, c *comm.Comm, config Config) (results []report.Result) {
	require.NoError(t, Run(ctx, c, config, io.Discard, func(r report.Result) error {
		results = append(results, r)
		return nil
	}))
	return results
}

func TestEveryListedCaseIsMeasured(t *testing.T) {
	config := Config{Scale: Tiny, Matrix: arrow(t)}
	payloads := map[string]int{
		"exchange/ring/bound/5KiB": 5120, "exchange/random/unbound/5KiB": 5120, "exchange/matrix/bound/arrow": 4 * 8,
		"halo/cube/bound/5KiB": (7*7*7 - 3*3*3) * 2 * 8, "transpose/matrix/bound/24x24": 24 * 8 * 8,
	}
	keep := func(s commtest.Setup) bool { return ranktest.Plain(s) || s.Name == "sim-processes-auto" }
	if testing.Short() {
		keep = ranktest.Once
	}
	ranktest.On(t, 3, keep, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		results := collect(ctx, t, c, config)
		if c.Rank() != 0 {
			assert.Empty(t, results)
			return
		}
		var names []string
		for _, r := range results {
			names = append(names, r.Name())
			assert.True(t, 0 < r.Low && r.Low <= r.Median && r.Median <= r.High && r.Bytes > 0, "%+v", r)
			if want, ok := payloads[r.Name()]; ok {
				assert.Equal(t, want, r.Bytes, r.Name())
				assert.Positive(t, r.Copy, r.Name())
				assert.Regexp(t, "^(direct|staged)$", r.Route, r.Name())
			}
		}
		listed, err := List(c, config)
		require.NoError(t, err)
		assert.Equal(t, listed, names)
		for name := range payloads {
			assert.Contains(t, names, name)
		}
	})
}

func TestALoneRankExchangesWithItself(t *testing.T) {
	ranktest.On(t, 1, ranktest.Once, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		results := collect(ctx, t, c, Config{Scale: Tiny, Sizes: []int{16}, Filter: regexp.MustCompile("/bound/")})
		require.NotEmpty(t, results)
		for _, r := range results {
			assert.Equal(t, "self", r.Route, r.Name())
		}
	})
}

func TestAForcedRouteIsReported(t *testing.T) {
	staged := func(s commtest.Setup) bool { return s.Route == comm.RouteStaged }
	ranktest.On(t, 2, staged, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		results := collect(ctx, t, c, Config{Scale: Tiny, Sizes: []int{256}, Filter: regexp.MustCompile("^exchange/ring/bound")})
		if c.Rank() == 0 {
			require.Len(t, results, 1)
			assert.Equal(t, []string{"staged", "staged"}, []string{results[0].Forced, results[0].Route})
		}
	})
}

func TestStaleDataIsCaught(t *testing.T) {
	ranktest.On(t, 1, ranktest.Plain, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		s := newSession(c, Config{Time: time.Microsecond})
		defer func() { assert.NoError(t, s.release(0)) }()
		tr, err := ring(0, 1, 4).trial(s, bound, new(float64))
		require.NoError(t, err)
		moved := false
		tr.call = func() error {
			if moved {
				return nil
			}
			moved = true
			return buffers.Copy(c.Stream(), tr.dst.Slice(0, 0, 4), tr.src.Slice(0, 0, 4))
		}
		assert.EqualError(t, tr.run(ctx, s, new(report.Result)), "element 0 is 0, but should be 4.294967296e+09")
	})
}

var sink []byte

func TestAllocationsAreCounted(t *testing.T) {
	ranktest.On(t, 1, ranktest.Once, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		r := report.Result{Calls: 1000}
		st := step{call: func() error { sink = make([]byte, 64); return nil }}
		require.NoError(t, newSession(c, Config{}).countAllocs(ctx, st, &r))
		assert.Equal(t, 1, *r.Allocs)
	})
}

func TestContentsDoNotDependOnTheirChunks(t *testing.T) {
	rows := inRows(5, func(row, column int, out []int) {
		for i := range out {
			out[i] = 5*row + column + i
		}
	})
	got := make([]int, 9)
	rows(3, got)
	assert.Equal(t, []int{3, 4, 5, 6, 7, 8, 9, 10, 11}, got)
}

func TestTheGridIsNearlyCubic(t *testing.T) {
	for ranks, want := range map[int][]int{1: {1, 1, 1}, 2: {2, 1, 1}, 4: {2, 2, 1}, 12: {3, 2, 2}, 64: {4, 4, 4}} {
		assert.Equal(t, want, grid(ranks))
	}
}

func TestSizes(t *testing.T) {
	sizes, err := ParseSizes("16, 512B,4KiB,4096,1MiB,1GiB")
	require.NoError(t, err)
	assert.Equal(t, []int{16, 512, 4 << 10, 1 << 20, 1 << 30}, sizes)
	for text := range slices.Values(strings.Split("|1k|1KB|KiB|1.5MiB|0|-16|24|9GiB|9007199254740992KiB|16,", "|")) {
		_, err := ParseSizes(text)
		assert.Error(t, err, text)
	}
}

func TestAWrongSortIsCaught(t *testing.T) {
	sorted := []uint64{mix(0), mix(1), mix(2), mix(3)}
	slices.Sort(sorted)
	a, b, x, y := sorted[0], sorted[1], sorted[2], sorted[3]
	ranktest.On(t, 1, ranktest.Once, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		verdict := func(keys ...uint64) error {
			v, err := buffers.Of(keys)
			require.NoError(t, err)
			return checkSorted(ctx, newSession(c, Config{}), v, 4)
		}
		assert.NoError(t, verdict(a, b, x, y))
		assert.ErrorContains(t, verdict(a, b, x), "there are 3 keys")
		assert.ErrorContains(t, verdict(a, x, b, y), "key 2 is")
		assert.ErrorContains(t, verdict(a, b+1, x, y), "not those that were to be sorted")
	})
}
