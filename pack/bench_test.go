package pack_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/testkit"
	"github.com/ferrycomm/ferry/op"
	"github.com/ferrycomm/ferry/pack"
)

// BenchmarkBandwidth reports the speed of each call as a percentage of a plain
// copy of the same payload: cuMemcpyAsync on a GPU, and copy on the CPU.
func BenchmarkBandwidth(b *testing.B) {
	b.Run("cpu", func(b *testing.B) { bandwidth(b, device.CPU(), 8<<20) })
	b.Run("gpu", func(b *testing.B) { bandwidth(b, testkit.RealGPU(b), 128<<20) })
}

func bandwidth(b *testing.B, d *device.Device, bytes int) {
	s, n := testkit.NewStream(b, d), bytes/8
	x, y := upload(b, s, make([]float64, 2*n)), upload(b, s, make([]float64, 2*n))
	dense, half := y.Slice(0, 0, n), x.Slice(0, 0, n)
	plain := func() error {
		if ctx := (*gpu.Stream)(s).Context(); ctx != nil {
			return ctx.Context.Copy(s.Handle(), dense.Addr(), half.Addr(), bytes)
		}
		return buffers.Copy(s, dense, half)
	}
	measure := func(name string, call func() error) {
		b.Run(name, func(b *testing.B) {
			const rounds = 10
			var took, copying time.Duration
			timed(b, s, 1, call) // the first call classifies repeats and uploads the list
			for b.Loop() {
				took, copying = took+timed(b, s, rounds, call), copying+timed(b, s, rounds, plain)
			}
			calls := float64(b.N * rounds)
			b.ReportMetric(float64(took.Nanoseconds())/calls, "ns/op")
			b.ReportMetric(calls*float64(bytes)/float64(took.Nanoseconds()), "GB/s")
			b.ReportMetric(100*copying.Seconds()/took.Seconds(), "%copy")
		})
	}
	everyOther := func(run int) []int { return tabulate(n, func(i int) int { return i + i/run*run }) }
	for _, list := range []struct {
		name  string
		slots []int
	}{{"64B", everyOther(8)}, {"512B", everyOther(64)}, {"random", testkit.Seeded(b).Perm(n)}} {
		index := newIndex(b, list.slots)
		measure("gather/"+list.name, func() error { return pack.Gather(s, dense, x, index) })
		measure("scatter/"+list.name, func() error { return pack.Scatter(s, x, index, dense, op.Replace) })
		measure("move/"+list.name, func() error { return pack.Move(s, y, index, x, index, op.Replace) })
		measure("sum/"+list.name, func() error { return pack.Scatter(s, x, index, dense, op.Sum) })
	}
}

// timed returns how long the stream takes over some calls.
func timed(b *testing.B, s *device.Stream, rounds int, call func() error) time.Duration {
	b.Helper()
	start, end := testkit.Must(s.Device().NewEvent())(b), testkit.Must(s.Device().NewEvent())(b)
	require.NoError(b, s.Record(start))
	for range rounds {
		require.NoError(b, call())
	}
	require.NoError(b, s.Record(end))
	require.NoError(b, end.Sync(b.Context()))
	took := testkit.Must(end.Since(start))(b)
	require.NoError(b, start.Close())
	require.NoError(b, end.Close())
	return took
}
