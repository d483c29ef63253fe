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
	"github.com/ferrycomm/ferry/internal/ranktest"
	"github.com/ferrycomm/ferry/internal/testkit"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the random plans")
	seeds     = flag.Uint64("seeds", 18, "the number of random plans for each number of ranks and setup; -short halves it")
)

// trial is one field of an exchange, with what checks it after each round.
type trial struct {
	field distributor.Field
	check func()
}

// draw returns a field of random values, op, spaces and strides. What differs between ranks comes from local.
func draw[T any](k maker, local *rand.Rand, m model, about string) trial {
	me, item := k.c.Rank(), [][]int{{}, {}, {1}, {2}, {3}, {2, 4}}[k.r.IntN(6)]
	src := make([][]T, k.c.Size())
	for rank := range src {
		src[rank] = testkit.Random[T](k.r, product(m.src[rank])*product(item))
	}
	ops, mixed := testkit.Ops[T](), k.r.IntN(3) == 0
	o, want := ops[local.IntN(len(ops))], testkit.Random[T](local, product(m.dst[me])*product(item))
	array := func(data []T, shape []int) *testkit.Array[T] {
		spaces := testkit.Spaces(k.c.Stream())
		if !mixed {
			spaces = spaces[:1]
		}
		layout := testkit.Layout(local.IntN(int(testkit.Layouts)))
		return testkit.NewArray(k.t, k.c.Stream(), spaces[local.IntN(len(spaces))], layout, data, slices.Concat(shape, item)...)
	}
	to, from := array(want, m.dst[me]), array(src[me], m.src[me])
	return trial{distributor.Pair(to.View, from.View, o), func() {
		want = run(m, me, want, src, product(item), o)
		testkit.RequireSameBits(k.t, want, to.Values(), "%s: %v of %v into %v", about, o, from, to)
		testkit.RequireSameBits(k.t, src[me], from.Values(), about)
	}}
}

var draws = []func(maker, *rand.Rand, model, string) trial{
	draw[float64], draw[float64], draw[float32], draw[complex64], draw[complex128], draw[bool], draw[testkit.Odd],
	draw[int8], draw[int16], draw[int32], draw[int64], draw[uint8], draw[uint16], draw[uint32], draw[uint64],
}

// exercise runs a plan in one of the ways there are, and holds each round against the model.
func exercise(k maker, local *rand.Rand, m model, p *distributor.Plan, about string) {
	about += ", " + m.about
	require.Equal(k.t, m.src[k.c.Rank()], p.SrcShape(), about)
	require.Equal(k.t, m.dst[k.c.Rank()], p.DstShape(), about)
	var (
		fields []distributor.Field
		checks []func()
	)
	for range max(1, k.r.IntN(6)-2) {
		t := draws[k.r.IntN(len(draws))](k, local, m, about)
		fields, checks = append(fields, t.field), append(checks, t.check)
	}
	rounds := [][]func() error{{func() error { return distributor.DoAll(k.ctx, p, fields...) }}}
	if k.r.IntN(2) == 0 {
		e := ranktest.Owned(distributor.BindAll(k.ctx, p, fields...))(k.t)
		wait := func(f func(context.Context) error) func() error { return func() error { return f(k.ctx) } }
		rounds = [][]func() error{
			{wait(e.Do)},
			{e.PostSends, e.PostRecvs, wait(e.WaitSends), wait(e.WaitRecvs)},
			{e.PostRecvs, e.PostSends, wait(e.WaitRecvs), wait(e.WaitSends)},
		}
		local.Shuffle(len(rounds), func(i, j int) { rounds[i], rounds[j] = rounds[j], rounds[i] })
	}
	for _, round := range rounds {
		for _, call := range round {
			require.NoError(k.t, call(), about)
		}
		for _, check := range checks {
			check()
		}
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
					k := maker{ctx, t, c, rand.New(rand.NewPCG(seed, uint64(ranks))), []distributor.Option{distributor.WithSendType(sendType)}}
					local, about := rand.New(rand.NewPCG(k.r.Uint64(), uint64(c.Rank()))), fmt.Sprintf("seed %d, %v", seed, sendType)
					m, p := k.plan()
					exercise(k, local, m, p, about)
					exercise(k, local, m.reverse(), p.Reverse(), about)
				}
			})
		})
	}
}
