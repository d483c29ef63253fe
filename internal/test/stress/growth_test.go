package stress

import (
	"context"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/test/ranktest"
	"github.com/ferrycomm/ferry/internal/test/testenv"
	"github.com/ferrycomm/ferry/internal/test/testkit"
	"github.com/ferrycomm/ferry/op"
)

// flood has rank 0 start n messages of so many words, each with a tag of its own, before rank 1 starts to receive them.
type flood struct {
	name          string
	words         int
	reversed, any bool
}

func (f flood) run(ctx context.Context, t testing.TB, c *comm.Comm, n int) {
	data := make([]int64, n*f.words)
	all, requests := testkit.Must(buffers.Of(data))(t), make([]*comm.Request, n)
	block := func(i int) buffers.View[int64] { return all.Slice(0, i*f.words, (i+1)*f.words) }
	for i := 0; c.Rank() == 0 && i < n; i++ {
		data[i*f.words] = int64(i)
		requests[i] = testkit.Must(comm.Isend(c, block(i), 1, i))(t)
	}
	require.NoError(t, c.Barrier(ctx))
	for i := 0; c.Rank() == 1 && i < n; i++ {
		tag := i
		if f.reversed {
			tag = n - 1 - i
		}
		requests[i] = testkit.Must(comm.Irecv(c, block(tag), 0, tag))(t)
	}
	for i := 0; f.any && i < n; i++ {
		requests[testkit.Must(comm.WaitAny(ctx, requests...))(t)] = nil
	}
	require.NoError(t, comm.WaitAll(ctx, requests...))
	for i := range n {
		if data[i*f.words] != int64(i) {
			t.Fatalf("message %d holds %d", i, data[i*f.words])
		}
	}
}

func TestTenTimesTheMessagesTakeAboutTenTimesTheLooks(t *testing.T) {
	for _, f := range []flood{
		{name: "short", words: 1},
		{name: "long", words: 1000},
		{name: "short, in reverse", words: 1, reversed: true},
		{name: "long, in reverse", words: 1000, reversed: true},
		{name: "short, waiting by one", words: 1, any: true},
	} {
		t.Run(f.name, func(t *testing.T) {
			ranktest.On(t, 2, ranktest.Once, func(ctx context.Context, t testing.TB, c *comm.Comm) {
				e := (*group.Comm)(c).Engine()
				looks := func() int {
					e.Lock()
					defer e.Unlock()
					return e.Looks
				}
				// A look is at a step, an offer, a receive or a request. Searching them all each time would take n/2 for a message.
				const looksForEach = 24
				for _, n := range []int{500, 5000} {
					before := looks()
					f.run(ctx, t, c, n)
					require.LessOrEqual(t, looks()-before, looksForEach*n, "%d messages", n)
				}
			})
		})
	}
}

// Rank 1 takes no message until rank 0 has had every chance to send them all.
func TestAReceiverHoldsABoundedAmountForASender(t *testing.T) {
	const bytes, n = 3000, 5000
	ranktest.On(t, 2, ranktest.Once, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		v, counts := testkit.Must(buffers.Of(make([]byte, bytes)))(t), [][]int{{0, bytes}, {0, 0}}
		for i, start := range []func() (*comm.Request, error){
			func() (*comm.Request, error) {
				if c.Rank() == 0 {
					return comm.Isend(c, v, 1, 0)
				}
				return comm.Irecv(c, v, 0, 0)
			},
			func() (*comm.Request, error) {
				if c.Rank() == 0 {
					return comm.Ialltoallv(c, v.Slice(0, 0, 0), counts[1], v, counts[0])
				}
				return comm.Ialltoallv(c, v, []int{bytes, 0}, v.Slice(0, 0, 0), counts[1])
			},
		} {
			side, ahead := ranktest.Owned(c.Dup(ctx))(t), 0
			var open *comm.Request
			for ended := c.Rank() == 0; ended && ahead < n; ahead++ {
				open = testkit.Must(start())(t)
				soon, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
				ended = open.Wait(soon) == nil
				cancel()
			}
			ahead = testkit.Must(comm.BcastValue(ctx, side, ahead, 0))(t)
			require.LessOrEqual(t, (ahead-1)*bytes, endpoint.CreditBytes)
			if i == 0 {
				require.Greater(t, ahead, 1000, "a modest number of small sends return at once")
			}
			for j := 0; c.Rank() == 1 && j < ahead; j++ {
				require.NoError(t, testkit.Must(start())(t).Wait(ctx))
			}
			require.NoError(t, open.Wait(ctx))
		}
	})
}

// Credit comes back in batches, so some of it may be missing although the receiver holds nothing.
func TestTheDocumentedNumberOfSmallSendsReturnsAtOnceEveryTime(t *testing.T) {
	ranktest.On(t, 2, ranktest.Once, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
		defer cancel()
		for _, burst := range []struct{ bytes, n int }{{3840, 1000}, {3840, 1000}, {8, 700}, {8, 15_000}} {
			v := testkit.Must(buffers.Of(make([]byte, burst.bytes)))(t)
			for i := range burst.n {
				require.NoError(t, comm.Send(ctx, c, v, 1-c.Rank(), 0), "message %d of %+v", i, burst)
			}
			for range burst.n {
				testkit.Must(comm.Recv(ctx, c, v, 1-c.Rank(), 0))(t)
			}
			require.NoError(t, c.Barrier(ctx))
		}
	})
}

func TestRepeatedSmallCallsAllocateNothing(t *testing.T) {
	if testenv.Race {
		t.Skip("the race detector makes sync.Pool drop what it holds")
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // the runtime allocates while it fills the caches of each processor
	ranktest.On(t, 2, ranktest.Once, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		const n = 16
		peer := 1 - c.Rank()
		p := ranktest.Owned(distributor.FromRecvs(ctx, c, n, slices.Repeat([]int{peer}, n), make([]int, n)))(t)
		reverse, a, b := p.Reverse(), ranktest.Dense(t, c, make([]float64, n)).View, ranktest.Dense(t, c, make([]float64, n)).View
		for i, call := range []func() error{
			func() error {
				a, b = b, a
				return distributor.Do(ctx, p, a, b, op.Replace)
			},
			func() error { return distributor.Do(ctx, reverse, a, b, op.Sum) },
			func() error {
				if err := comm.Send(ctx, c, a, peer, 0); err != nil {
					return err
				}
				_, err := comm.Recv(ctx, c, b, peer, 0)
				return err
			},
			func() error {
				_, err := comm.BcastValue(ctx, c, 1.5, 1)
				return err
			},
			func() error {
				_, err := comm.ExscanValue(ctx, c, 1.5, op.Sum)
				return err
			},
		} {
			const calls = 1000
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			for range calls {
				if err := call(); err != nil {
					t.Fatal(err)
				}
			}
			runtime.ReadMemStats(&after)
			require.Less(t, after.Mallocs-before.Mallocs, uint64(calls/2), "call %d", i)
		}
	})
}
