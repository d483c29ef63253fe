package distributor_test

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/comm/commtest"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/launch"
	"github.com/ferrycomm/ferry/internal/test/ranktest"
	"github.com/ferrycomm/ferry/internal/test/testkit"
	"github.com/ferrycomm/ferry/internal/transport"
	"github.com/ferrycomm/ferry/op"
)

// toFew binds the exchange in which every rank sends one item to each receiver, runs it once and checks it.
func toFew(ctx context.Context, t testing.TB, c *comm.Comm, sendType distributor.SendType, receivers ...int) (*distributor.Plan, *distributor.Exchange) {
	p := ranktest.Owned(distributor.FromSends(ctx, c, receivers, distributor.WithSendType(sendType)))(t)
	dst, src := ranktest.Dense(t, c, make([]int64, p.DstShape()[0])), ranktest.Dense(t, c, slices.Repeat([]int64{int64(c.Rank())}, len(receivers)))
	e := ranktest.Owned(distributor.Bind(ctx, p, dst.View, src.View, op.Replace))(t)
	require.NoError(t, e.Do(ctx))
	require.Equal(t, sequence(0, dst.Len()), dst.Values())
	return p, e
}

func others(messages []distributor.Message, hop, me int) (ranks []int) {
	for _, m := range messages {
		if m.Hop == hop && m.Rank != me {
			ranks = append(ranks, m.Rank)
		}
	}
	return ranks
}

func TestAllToFewPicksItsLeaders(t *testing.T) {
	for _, example := range []struct {
		ranks              int
		receivers, leaders []int
	}{{7, []int{1, 3}, []int{0, 2, 4, 6}}, {10, []int{9}, []int{0, 4, 8}}, {4, nil, nil}} {
		require.NoError(t, ranktest.Simulate(t, launch.Config{Ranks: example.ranks}, func(ctx context.Context, t testing.TB, c *comm.Comm) {
			p, e := toFew(ctx, t, c, distributor.AllToFew, example.receivers...)
			if slices.Contains(example.receivers, c.Rank()) {
				require.Equal(t, example.leaders, others(e.Recvs(), 1, c.Rank()))
			} else if example.receivers == nil {
				require.Zero(t, e.Traffic())
			}
			there, back := ranktest.Dense(t, c, make([]int64, p.DstShape()[0])), ranktest.Dense(t, c, make([]int64, len(example.receivers)))
			reverse := ranktest.Owned(distributor.Bind(ctx, p.Reverse(), back.View, there.View, op.Replace))(t)
			for hop := range 2 { // it retraces the path
				require.ElementsMatch(t, others(e.Recvs(), hop, c.Rank()), others(reverse.Sends(), 1-hop, c.Rank()))
			}
		}))
	}
}

func TestAllToFewCutsTheMessagesIntoOneRoot(t *testing.T) {
	require.NoError(t, ranktest.Simulate(t, launch.Config{Ranks: 256}, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		_, plain := toFew(ctx, t, c, distributor.Isend, 5)
		_, gathered := toFew(ctx, t, c, distributor.AllToFew, 5)
		if c.Rank() == 5 {
			require.Equal(t, 255, plain.Traffic().Received)
			require.Equal(t, 16, gathered.Traffic().Received)
		}
		// A root that is the lowest of its run also gathers that run.
		if _, e := toFew(ctx, t, c, distributor.AllToFew, 0); c.Rank() == 0 {
			require.Len(t, others(e.Recvs(), 0, 0), 15)
			require.Len(t, others(e.Recvs(), 1, 0), 15)
		}
	}))
}

// The receiver can finish only if the leaders pass data on while they wait for something else.
func TestAllToFewMovesBeforeItsWait(t *testing.T) {
	commtest.Run(t, 7, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		const root = 4
		p := ranktest.Owned(distributor.FromSends(ctx, c, []int{root}, distributor.WithSendType(distributor.AllToFew)))(t)
		dst := ranktest.Dense(t, c, make([]int64, p.DstShape()[0]))
		r := testkit.Must(distributor.Start(p, dst.View, ranktest.Dense(t, c, []int64{int64(c.Rank())}).View, op.Replace))(t)
		if c.Rank() == root {
			require.NoError(t, r.Wait(ctx))
			require.Equal(t, sequence(0, c.Size()), dst.Values())
		}
		require.NoError(t, c.Barrier(ctx))
		require.NoError(t, r.Wait(ctx))
	})
}

func TestNodeAwareSendsOneMessageForEachPairOfNodes(t *testing.T) {
	nodes := []int{0, 0, 0, 0, 1, 1, 1, 2, 3, 3, 0, 3}
	var (
		mu       sync.Mutex
		messages = map[[2]int]int{}
	)
	config := launch.Config{Ranks: len(nodes), Place: func(rank int, _ transport.Place) transport.Place {
		return transport.Place{Node: int32(nodes[rank]), Process: int32(rank)}
	}}
	require.NoError(t, ranktest.Simulate(t, config, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		_, e := toFew(ctx, t, c, distributor.NodeAware, identity(c.Size())...)
		require.Len(t, e.Sends(), e.Traffic().Sent+1) // and one to itself
		mu.Lock()
		defer mu.Unlock()
		for _, m := range e.Sends() {
			if pair := [2]int{nodes[c.Rank()], nodes[m.Rank]}; pair[0] != pair[1] {
				messages[pair]++
			}
		}
	}))
	require.Len(t, messages, 4*3)
	for pair, n := range messages {
		require.Equal(t, 1, n, "nodes %v", pair)
	}
}

func identity(n int) []int {
	ranks := make([]int, n)
	for i := range ranks {
		ranks[i] = i
	}
	return ranks
}

func TestSendsStartAtTheNextRankAndUseTheTransport(t *testing.T) {
	commtest.Run(t, 4, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		for _, sendType := range sendTypes[1:] {
			_, e := toFew(ctx, t, c, sendType, identity(c.Size())...)
			for _, m := range e.Sends() {
				require.NotEqual(t, comm.RouteDirect, m.Route, "%v", e)
			}
			if me := c.Rank(); sendType <= distributor.Send {
				require.Equal(t, []int{(me + 1) % 4, (me + 2) % 4, (me + 3) % 4}, others(e.Sends(), 0, me))
			}
			if home := (*group.Comm)(c).Home(); home.MPI != nil && !home.Serialized && (sendType == distributor.Alltoall || sendType == distributor.Neighbor) {
				require.Contains(t, e.String(), "an MPI collective")
				require.Equal(t, 3, e.Traffic().Sent)
			}
		}
	})
}

func TestTuningAgreesAndLeavesDstAlone(t *testing.T) {
	ranktest.On(t, 3, auto, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		for _, candidates := range [][]distributor.SendType{nil, {distributor.Send, distributor.NodeAware}} {
			p := ring(ctx, t, c, 50, distributor.WithTuning(candidates...))
			dst, src := ranktest.Dense(t, c, sequence(0, 50)), ranktest.Dense(t, c, slices.Repeat([]int64{int64(c.Rank() + 1)}, 50))
			e := ranktest.Owned(distributor.Bind(ctx, p, dst.View, src.View, op.Sum))(t)
			require.Equal(t, sequence(0, 50), dst.Values())
			require.Zero(t, p.Traffic())
			require.Equal(t, slices.Repeat([]distributor.SendType{e.SendType()}, 3), testkit.Must(comm.AllgatherValue(ctx, c, e.SendType()))(t))
			if candidates != nil {
				require.Contains(t, candidates, e.SendType())
			}
			require.NoError(t, e.Do(ctx))
			require.Equal(t, sequence(previous(c)+1, 50), dst.Values())
		}
	})
}

// footprint returns the bytes that v keeps alive, apart from the rank's own state, which all plans share.
func footprint(v reflect.Value, seen map[uintptr]bool) (bytes int) {
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() || seen[v.Pointer()] || v.Type() == reflect.TypeFor[*group.Home]() || v.Type() == reflect.TypeFor[*endpoint.Endpoint]() {
			return 0
		}
		seen[v.Pointer()] = true
		return int(v.Type().Elem().Size()) + footprint(v.Elem(), seen)
	case reflect.Struct:
		for i := range v.NumField() {
			bytes += footprint(v.Field(i), seen)
		}
	case reflect.Slice:
		bytes = v.Cap() * int(v.Type().Elem().Size())
		for i := range v.Len() {
			bytes += footprint(v.Index(i), seen)
		}
	case reflect.Map:
		for key, value := range v.Seq2() {
			bytes += int(key.Type().Size()+value.Type().Size()) + footprint(value, seen)
		}
	default:
	}
	return bytes
}

func TestSparsePlanCostsTheSameOnManyRanks(t *testing.T) {
	if testing.Short() {
		t.Skip("1,024 ranks take too long for -short")
	}
	bytes, traffic := map[int]int{}, map[int]comm.Traffic{}
	for _, ranks := range []int{64, 1024} {
		require.NoError(t, ranktest.Simulate(t, launch.Config{Ranks: ranks}, func(ctx context.Context, t testing.TB, c *comm.Comm) {
			var dest []int
			for i := range 6 * 20 {
				dest = append(dest, (c.Rank()+[]int{1, 4, 16, ranks - 1, ranks - 4, ranks - 16}[(i+i*i/40)%6])%ranks)
			}
			p := ranktest.Owned(distributor.FromSends(ctx, c, dest))(t)
			require.Len(t, p.Sends(), 6)
			before := c.Traffic()
			testkit.Must(distributor.Apply(ctx, p, testkit.Must(buffers.Of(dest))(t)))(t)
			require.Equal(t, 6, c.Traffic().Sent-before.Sent)
			if c.Rank() == 0 {
				bytes[ranks], traffic[ranks] = footprint(reflect.ValueOf(p), map[uintptr]bool{}), p.Traffic()
			}
		}))
	}
	t.Log("bytes of a plan on a rank:", bytes)
	require.Equal(t, traffic[64], traffic[1024])
	require.Equal(t, bytes[64], bytes[1024])
	require.Greater(t, bytes[64], 6*20*8, "the count misses the index lists")
}
