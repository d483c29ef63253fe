package ranktest

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/comm/commtest"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/gpu/driver"
	"github.com/ferrycomm/ferry/internal/gpu/sim"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/launch"
	"github.com/ferrycomm/ferry/internal/route"
	"github.com/ferrycomm/ferry/internal/sys/mpi"
	"github.com/ferrycomm/ferry/internal/transport"
)

// rankT runs a rank's cleanups when its body ends.
type rankT struct {
	testing.TB
	cleanups []func()
}

func (t *rankT) Cleanup(f func()) { t.cleanups = append(t.cleanups, f) }

// SkipUnderLauncher is for tests that start goroutine ranks of their own.
func SkipUnderLauncher(t *testing.T) {
	t.Helper()
	if _, launched := mpi.Launcher(); launched {
		t.Skip("goroutine ranks are tested without a launcher")
	}
}

// Simulate runs goroutine ranks as a test arranges them, by default on the CPU.
func Simulate(t *testing.T, config launch.Config, body commtest.Body) error {
	t.Helper()
	SkipUnderLauncher(t)
	config.Route = max(config.Route, route.Auto)
	config.Target = launch.CPU
	if config.Driver != nil {
		config.Target = launch.CUDA
	}
	return Launch(t, config, body)
}

// Launch runs ranks as a configuration says, also under a launcher.
func Launch(t *testing.T, config launch.Config, body commtest.Body) error {
	return launch.Run(t.Context(), config, func(ctx context.Context, c *group.Comm) error {
		rank := &rankT{TB: t}
		body(ctx, rank, (*comm.Comm)(c))
		for _, f := range slices.Backward(rank.cleanups) {
			f()
		}
		return nil
	})
}

// Cluster returns a simulated GPU, and ranks on it that are processes in the
// given places. When the test ends, it checks that they have left nothing behind.
func Cluster(t *testing.T, places ...transport.Place) (*sim.Machine, launch.Config) {
	return ClusterOf(t, 1, places...)
}

// ClusterOf is Cluster with any number of GPUs.
func ClusterOf(t *testing.T, gpus int, places ...transport.Place) (*sim.Machine, launch.Config) {
	machine, drivers := sim.New(gpus, 1), map[int]driver.Driver{}
	for _, p := range places {
		drivers[int(p.Process)] = machine.Process(int(p.Process))
	}
	t.Cleanup(func() {
		require.NoError(t, machine.Fault())
		left := machine.Counts()
		require.Zero(t, left.Allocations+left.Streams+left.Events+left.Graphs+left.Communicators, "%+v", left)
	})
	return machine, launch.Config{
		Ranks:  len(places),
		Place:  func(rank int, _ transport.Place) transport.Place { return places[rank] },
		Driver: func(process int) driver.Driver { return drivers[process] },
		Copy:   func(dst, src gpu.Addr, n int) { machine.Transfer(dst.Host, src.Host, dst.Dev, src.Dev, n) },
	}
}
