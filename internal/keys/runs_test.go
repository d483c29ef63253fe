package keys

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

// Stretches keep to a stride for a while, and then may leave it.
func TestRunsAreTheStretchesThatWereAdded(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		var (
			runs            Runs
			starts, lengths []int
		)
		first, stride, usual, n := 50+r.IntN(5), r.IntN(12)-3, 1+r.IntN(4), 1+r.IntN(8)
		for i := range n {
			start, length := first+i*stride, usual
			if r.IntN(8) == 0 {
				start, length = start+r.IntN(3), 1+r.IntN(4)
			}
			runs.add(start, length, i+1, n)
			if last := len(starts) - 1; last >= 0 && starts[last]+lengths[last] == start {
				lengths[last] += length
			} else {
				starts, lengths = append(starts, start), append(lengths, length)
			}
		}
		if e, even := runs.Even(); even {
			require.Positive(t, e.Stride)
			for i := range starts {
				require.Equal(t, []int{starts[i], lengths[i]}, []int{e.First + i*e.Stride, e.Length})
			}
		}
		gotStarts, gotLengths := runs.Lists()
		require.Equal(t, [][]int{starts, lengths, {len(starts)}}, [][]int{gotStarts, gotLengths, {runs.Len()}})
	}
}

func TestEvenRunsTakeNoMemory(t *testing.T) {
	require.Zero(t, testing.AllocsPerRun(1, func() {
		var runs Runs
		for i := range 10_000 {
			runs.add(16*i, 8, i+1, 10_000)
		}
	}))
}
