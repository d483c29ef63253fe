package distributor_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/comm/commtest"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/test/plantest"
	"github.com/ferrycomm/ferry/internal/test/ranktest"
	"github.com/ferrycomm/ferry/internal/test/testkit"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the random plans")
	seeds     = flag.Uint64("seeds", 18, "the number of random plans for each number of ranks and setup; -short halves it")
)

// exercise runs a plan in one of the ways there are, and holds each round against the model.
func exercise(k plantest.Maker, local *rand.Rand, m plantest.Model, p *distributor.Plan, about string) {
	about += ", " + m.About
	require.Equal(k.T, m.Src[k.Comm.Rank()], p.SrcShape(), about)
	require.Equal(k.T, m.Dst[k.Comm.Rank()], p.DstShape(), about)
	fields, check := k.AnyFields(local, m, about, testkit.Spaces(k.Comm.Stream()))
	rounds := [][]func() error{{func() error { return distributor.DoAll(k.Ctx, p, fields...) }}}
	if k.Rand.IntN(2) == 0 {
		e := ranktest.Owned(distributor.BindAll(k.Ctx, p, fields...))(k.T)
		wait := func(f func(context.Context) error) func() error { return func() error { return f(k.Ctx) } }
		rounds = [][]func() error{
			{wait(e.Do)},
			{e.PostSends, e.PostRecvs, wait(e.WaitSends), wait(e.WaitRecvs)},
			{e.PostRecvs, e.PostSends, wait(e.WaitRecvs), wait(e.WaitSends)},
		}
		local.Shuffle(len(rounds), func(i, j int) { rounds[i], rounds[j] = rounds[j], rounds[i] })
	}
	for _, round := range rounds {
		for _, call := range round {
			require.NoError(k.T, call(), about)
		}
		check(1)
	}
}

func TestRandomPlansMatchTheOracle(t *testing.T) {
	sizes, plans := []int{1, 2, 3, 4, 7}, *seeds
	if testing.Short() {
		sizes, plans = []int{2, 4}, plans/2
	}
	// The direct route has only the default type, so that comes up more often.
	types := append(slices.Clone(sendTypes), distributor.Default, distributor.Default)
	for _, ranks := range sizes {
		t.Run(fmt.Sprint(ranks, "ranks"), func(t *testing.T) {
			commtest.Run(t, ranks, func(ctx context.Context, t testing.TB, c *comm.Comm) {
				for seed := *firstSeed; seed < *firstSeed+plans; seed++ {
					sendType := types[seed%uint64(len(types))]
					k := plantest.Maker{
						Ctx: ctx, T: t, Comm: c, Rand: rand.New(rand.NewPCG(seed, uint64(ranks))),
						Options: []distributor.Option{distributor.WithSendType(sendType)},
					}
					local, about := rand.New(rand.NewPCG(k.Rand.Uint64(), uint64(c.Rank()))), fmt.Sprintf("seed %d, %v", seed, sendType)
					m, p := k.AnyPlan()
					exercise(k, local, m, p, about)
					exercise(k, local, m.Reverse(), p.Reverse(), about)
				}
			})
		})
	}
}
