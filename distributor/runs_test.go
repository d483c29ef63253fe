package distributor_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/test/ranktest"
	"github.com/ferrycomm/ferry/internal/test/testkit"
	"github.com/ferrycomm/ferry/op"
)

// Owners and slots each come in long runs or not, since each of the four has its own way to the owner.
func TestLongRequestsInRuns(t *testing.T) {
	const ranks, n, untouched = 3, 20_000, -7
	ranktest.On(t, ranks, ranktest.Plain, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		r, src := rand.New(rand.NewPCG(1, uint64(c.Rank()))), make([]int, 2*n)
		for i := range src {
			src[i] = ranks*i + c.Rank()
		}
		for _, longest := range [][2]int{{n, 1}, {n, n}, {50, 1}, {50, 50}, {2, 50}} {
			owners, slots, want := make([]int, n), make([]int, n), slices.Repeat([]int{untouched}, n)
			for i := range owners {
				owners[i], slots[i] = r.IntN(ranks+1)-1, r.IntN(n)
				if i > 0 && r.IntN(longest[0]) > 0 {
					owners[i] = owners[i-1]
				}
				if i > 0 && r.IntN(longest[1]) > 0 {
					slots[i] = slots[i-1] + 1
				}
				if owners[i] >= 0 {
					want[i] = ranks*slots[i] + owners[i]
				}
			}
			// With no context to end the call early, it sends from the caller's own slots.
			for _, ctx := range []context.Context{ctx, context.WithoutCancel(ctx)} {
				given := slices.Clone(slots)
				p := ranktest.Owned(distributor.FromRecvs(ctx, c, 2*n, owners, given))(t)
				clear(given)
				dst := ranktest.Dense(t, c, slices.Repeat([]int{untouched}, n))
				require.NoError(t, distributor.Do(ctx, p, dst.View, ranktest.Dense(t, c, src).View, op.Replace))
				testkit.RequireSameBits(t, want, dst.Values())
			}
		}
	})
}

// The rows of a box travel to their owner as its dims. Rows that overlap repeat slots.
func TestRequestsForTheRowsOfABox(t *testing.T) {
	const ranks, first, run, rows, planes = 2, 5, 8, 40, 30
	ranktest.On(t, ranks, ranktest.Plain, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		for _, strides := range [][2]int{{4, 1000}, {20, 1000}, {4, 4 * rows}, {20, 20 * rows}} {
			var slots, want []int
			owner := (c.Rank() + 1) % ranks
			for i := range run * rows * planes {
				slots = append(slots, first+i%run+i/run%rows*strides[0]+i/run/rows*strides[1])
				want = append(want, ranks*slots[i]+owner)
			}
			owners, src := slices.Repeat([]int{owner}, len(slots)), make([]int, slices.Max(slots)+1)
			for i := range src {
				src[i] = ranks*i + c.Rank()
			}
			_, err := distributor.FromRecvs(ctx, c, len(src)-1, owners, slots)
			require.ErrorContains(t, err, fmt.Sprintf("asks for slot %d of", len(src)-1))

			p := ranktest.Owned(distributor.FromRecvs(ctx, c, len(src), owners, slots))(t)
			dst := ranktest.Dense(t, c, make([]int, len(slots)))
			require.NoError(t, distributor.Do(ctx, p, dst.View, ranktest.Dense(t, c, src).View, op.Replace))
			testkit.RequireSameBits(t, want, dst.Values())

			sums, wantSums := ranktest.Dense(t, c, make([]int, len(src))), make([]int, len(src))
			for _, slot := range slots {
				wantSums[slot] += src[slot]
			}
			require.NoError(t, distributor.Do(ctx, p.Reverse(), sums.View, dst.View, op.Sum))
			testkit.RequireSameBits(t, wantSums, sums.Values())
		}
	})
}
