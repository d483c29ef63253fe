package keys_test

import (
	"cmp"
	"context"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/internal/elem"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/kernels"
	"github.com/ferrycomm/ferry/internal/keys"
	"github.com/ferrycomm/ferry/internal/test/testkit"
)

// stableOrder is the oracle of every sort.
func stableOrder[K cmp.Ordered](words []K) []int {
	order := make([]int, len(words))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(words[a], words[b]) })
	return order
}

func draw[K any](n int, f func(*rand.Rand) K) []K {
	r, words := rand.New(rand.NewPCG(uint64(n), 0)), make([]K, n)
	for i := range words {
		words[i] = f(r)
	}
	return words
}

// checkSort sorts with g or, if that is nil, on the host.
func checkSort[K keys.Word](t *testing.T, g *keys.GPU, f func(*rand.Rand) K) {
	for _, n := range []int{0, 1, 25, kernels.RadixTile/2 + 1, kernels.RadixTile, kernels.RadixTile + 1, 20011} {
		if testing.Short() && n > 25 && n != kernels.RadixTile+1 {
			continue
		}
		checkSortOf(t, g, draw(n, f))
	}
}

func checkSortOf[K keys.Word](t *testing.T, g *keys.GPU, words []K) {
	n := len(words)
	var sorted, untracked []K
	var order []int
	if g == nil {
		sorted, order = keys.Sorted(words, true)
		untracked, _ = keys.Sorted(words, false)
	} else {
		sort := func(track bool) ([]K, keys.Array) {
			rows, order := g.Sort(keys.Rows{Addr: keys.Upload(g, words), Len: n, Words: 1, Kind: elem.Of[K]().Kind}, 0, track)
			return keys.Fetch[K](g, rows.Addr, n), order
		}
		var moved keys.Array
		sorted, moved = sort(true)
		if moved.Addr == 0 {
			moved = g.Iota(n, 0, 1)
		}
		order = g.Fetch(moved)
		untracked, _ = sort(false)
		require.True(t, g.Sync(), g.Err)
	}
	want := stableOrder(words)
	bits := testkit.Bytes(keys.Take(words, want))
	require.True(t, slices.Equal(want, order), "the order of %d keys of %T", n, words)
	require.True(t, slices.Equal(bits, testkit.Bytes(sorted)) && slices.Equal(bits, testkit.Bytes(untracked)), "%d keys of %T", n, words)
}

// everywhere runs a test on each GPU at hand, and with nil for the host.
func everywhere(t *testing.T, body func(*testing.T, *keys.GPU)) {
	testkit.OnEachDevice(t, func(t *testing.T, stream *device.Stream) {
		s := (*gpu.Stream)(stream)
		if s.Context() == nil {
			body(t, nil)
			return
		}
		g := &keys.GPU{Stream: s, Pool: s.Context().Pool, Wait: func() error { return s.Sync(context.Background()) }}
		defer g.Release()
		body(t, g)
	})
}

func TestSortIsStable(t *testing.T) {
	everywhere(t, func(t *testing.T, g *keys.GPU) {
		special := []float64{0, math.Copysign(0, -1), math.NaN(), -math.NaN(), math.Inf(1), math.Inf(-1), 5e-324, -5e-324, 1e-45, -1}
		floats := func(r *rand.Rand) float64 {
			if r.IntN(4) == 0 {
				return special[r.IntN(len(special))]
			}
			return r.NormFloat64()
		}
		checkSort(t, g, floats)
		checkSort(t, g, func(r *rand.Rand) float32 { return float32(floats(r)) })
		checkSort(t, g, (*rand.Rand).Uint64)
		checkSort(t, g, func(r *rand.Rand) int64 { return int64(r.Uint64()) >> r.IntN(64) })
		checkSort(t, g, func(r *rand.Rand) int32 { return r.Int32N(7) - 3 })
		checkSort(t, g, func(r *rand.Rand) uint32 { return r.Uint32() & 0x80100401 })
		checkSort(t, g, func(*rand.Rand) int { return -7 })
	})
}

// The GPU sorts by the high bits, and then settles ties. A sample is likely to miss one small cluster.
func TestSortSettlesClustersOfAnyLength(t *testing.T) {
	everywhere(t, func(t *testing.T, g *keys.GPU) {
		for _, length := range []int{2, kernels.SettleReach + 1, kernels.SettleReach + 2, 2*kernels.SettleReach + 2} {
			for _, step := range []uint64{0, math.MaxUint64} {
				words := draw(40000, (*rand.Rand).Uint64)
				for i := range length {
					words[length*i] = 0xabcdef<<40 | uint64(i)*step/2%256
				}
				checkSortOf(t, g, words)
			}
		}
	})
}

func TestMergeIsStable(t *testing.T) {
	everywhere(t, func(t *testing.T, g *keys.GPU) {
		for runs := 2; runs <= 19; runs++ {
			words := draw(50*runs, func(r *rand.Rand) int { return r.IntN(60) - 30 })
			starts := append(draw(runs-1, func(r *rand.Rand) int { return r.IntN(len(words) + 1) }), 0, len(words))
			slices.Sort(starts)
			for r := range runs {
				slices.Sort(words[starts[r]:starts[r+1]])
			}
			want := stableOrder(words)
			if natural := keys.Natural[int](); g == nil {
				merged, order := natural.Merge(slices.Clone(words), starts, true)
				require.Equal(t, want, order)
				require.Equal(t, keys.Take(words, want), merged)
				continue
			}
			merged := keys.Fetch[int](g, g.Merge(g.Upload(words).Rows(), starts).Addr, len(words))
			places := g.Fetch(g.Places(g.Upload(words).Rows(), starts))
			require.True(t, g.Sync(), g.Err)
			require.Equal(t, keys.Take(words, want), merged)
			require.Equal(t, stableOrder(want), places)
		}
	})
}

func TestGroups(t *testing.T) {
	everywhere(t, func(t *testing.T, g *keys.GPU) {
		for _, limit := range []int{1, 2, 255, 256, 257, 70000} {
			for _, longestRun := range []int{1, 200} {
				rank, left := 0, 0
				ranks := draw(9000, func(r *rand.Rand) int {
					left--
					if left < 0 {
						rank, left = r.IntN(limit+2)-2, r.IntN(longestRun)
					}
					return rank
				})
				want, got := map[int][]int{}, map[int][]int{}
				for i, rank := range ranks {
					if rank >= 0 {
						want[rank] = append(want[rank], i)
					}
				}
				if g == nil {
					groups := keys.Groups(ranks)
					for i, rank := range slices.Sorted(maps.Keys(want)) {
						require.Equal(t, keys.Group{Key: rank, Positions: want[rank]}, groups[i])
					}
					require.Len(t, groups, len(want))
					continue
				}
				onDevice, spans := g.Groups(g.Upload(ranks), limit)
				order := g.Fetch(onDevice)
				require.True(t, g.Sync(), g.Err)
				for rank, s := range spans {
					if s.End > s.Begin {
						got[rank] = order[s.Begin:s.End]
						require.Equal(t, keys.Span{Begin: s.Begin, End: s.End, First: order[s.Begin], Last: order[s.End-1]}, s)
					}
				}
				require.Equal(t, want, got)
			}
		}
	})
}

func TestSumsOfWidenedNumbers(t *testing.T) {
	everywhere(t, func(t *testing.T, g *keys.GPU) {
		if g == nil {
			t.Skip("the host has plain loops for these")
		}
		for _, n := range []int{1, kernels.ScanTile, kernels.ScanTile + 1, 3*kernels.ScanTile + 7} {
			numbers := draw(n, func(r *rand.Rand) int32 { return int32(r.Uint32()) })
			want := make([]int, n)
			for i, x := range numbers[:n-1] {
				want[i+1] = want[i] + int(x)
			}
			sums := g.Widen(keys.Upload(g, numbers), n)
			g.Scan(sums)
			got := g.Fetch(sums)
			require.True(t, g.Sync(), g.Err)
			require.Equal(t, want, got, "%d numbers", n)
		}
	})
}
