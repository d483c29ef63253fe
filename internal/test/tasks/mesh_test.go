package tasks

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/test/plantest"
	"github.com/ferrycomm/ferry/internal/test/testkit"
)

// eachMaker runs a body with several seeds and send types.
func eachMaker(t *testing.T, body func(k plantest.Maker, local *rand.Rand, about string)) {
	types, seeds := []distributor.SendType{distributor.Default, distributor.NodeAware, distributor.Default, distributor.AllToFew}, 16
	if testing.Short() {
		seeds = 4
	}
	everywhere(t, 5, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		for seed := range seeds {
			k := plantest.Maker{
				Ctx: ctx, T: t, Comm: c, Rand: rand.New(rand.NewPCG(uint64(seed), 0)),
				Options: []distributor.Option{distributor.WithSendType(types[seed%len(types)])},
			}
			body(k, rand.New(rand.NewPCG(uint64(seed), uint64(1+c.Rank()))), fmt.Sprint("seed ", seed))
		}
	})
}

func TestSharedPlansMatchTheOracle(t *testing.T) {
	eachMaker(t, func(k plantest.Maker, local *rand.Rand, about string) {
		m, p := k.Shared()
		fields, check := k.AnyFields(local, m, about, reachable(k.Comm))
		task := testkit.Must(distributor.NewTask(k.Ctx, p, fields...))(k.T)
		check(run(k.Ctx, k.T, k.Comm, task, local))
		require.NoError(k.T, task.Close())
	})
}

// Edges meet in the slots of these plans, and none leave one item, so the fields that fetch have chains of several rows.
func TestPlansByKeyMatchTheOracle(t *testing.T) {
	eachMaker(t, func(k plantest.Maker, local *rand.Rand, about string) {
		m, p := k.Keys()
		for range 3 {
			fields, check := k.AnyFields(local, m, about, reachable(k.Comm))
			task := testkit.Must(distributor.NewTask(k.Ctx, p, fields...))(k.T)
			check(run(k.Ctx, k.T, k.Comm, task, local))
			require.NoError(k.T, task.Close())
		}
	})
}
