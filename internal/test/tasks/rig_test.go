package tasks

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/comm/commtest"
	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/gpu/driver"
	"github.com/ferrycomm/ferry/internal/gpu/sim"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/launch"
	"github.com/ferrycomm/ferry/internal/sys/mpi"
	"github.com/ferrycomm/ferry/internal/test/ranktest"
	"github.com/ferrycomm/ferry/internal/test/testkit"
	"github.com/ferrycomm/ferry/internal/transport"
	"github.com/ferrycomm/ferry/op"
)

func TestMain(m *testing.M) { ranktest.Main(m) }

// topology is simulated ranks, placed in a way that commtest's setups don't. Its name says if they have NCCL, and if they are threadless.
type topology struct {
	name  string
	gpus  int
	place func(rank int) (node, process int)
}

var topologies = []topology{
	{"sim-gpus", 16, func(int) (int, int) { return 0, 0 }},
	{"sim-two-gpus", 2, func(int) (int, int) { return 0, 0 }},
	{"sim-processes-gpus", 16, func(rank int) (int, int) { return 0, rank }},
	// Pairs of goroutines, two such processes on a node's GPU, and several nodes.
	{"sim-mixed", 1, func(rank int) (int, int) { return rank / 4, rank / 2 }},
	// Two processes on a node, with a GPU each, and NCCL between nodes.
	{"sim-nccl", 2, func(rank int) (int, int) { return rank / 2, rank }},
	{"sim-nccl-threadless", 1, func(rank int) (int, int) { return rank, rank }},
}

func (s topology) cluster(t *testing.T, ranks int) (*sim.Machine, launch.Config) {
	places := make([]transport.Place, ranks)
	for rank := range places {
		node, process := s.place(rank)
		places[rank] = transport.Place{Node: int32(node), Process: int32(process)}
	}
	machine, config := ranktest.ClusterOf(t, s.gpus, places...)
	if strings.Contains(s.name, "nccl") {
		config.NCCL = func(_ int, d driver.Driver) (driver.NCCL, error) { return sim.NCCL(d), nil }
	}
	if strings.Contains(s.name, "threadless") {
		config.NoThread = errors.New("MPI allows no thread")
	}
	return machine, config
}

// distinct leaves out the setups that give a task no way of their own.
func distinct(s commtest.Setup) bool {
	return s.Route == comm.RouteAuto || s.Route == comm.RouteStaged && s.GPU && (s.Small || s.MPI)
}

// everywhere runs a body on every setup and topology, and with flags forced between ranks of one context.
func everywhere(t *testing.T, ranks int, body commtest.Body) {
	t.Helper()
	ranktest.On(t, ranks, distinct, body)
	if _, launched := mpi.Launcher(); launched {
		return
	}
	for _, s := range topologies {
		t.Run(s.name, func(t *testing.T) {
			_, config := s.cluster(t, ranks)
			require.NoError(t, ranktest.Simulate(t, config, body))
		})
	}
	withFlags(t, ranks, body)
}

// withFlags needs a hardware queue for each stream, which a real GPU has only if the environment says so.
func withFlags(t *testing.T, ranks int, body commtest.Body) {
	t.Run("flags", func(t *testing.T) {
		t.Setenv("FERRY_TASK_FLAGS", "1")
		ranktest.On(t, ranks, func(s commtest.Setup) bool {
			return ranktest.Plain(s) && s.GPU && (s.Simulated || ranks <= 4 && os.Getenv("CUDA_DEVICE_MAX_CONNECTIONS") == "32")
		}, body)
	})
}

func contextOf(c *comm.Comm) *gpu.Context { return (*gpu.Stream)(c.Stream()).Context() }

func machineOf(c *comm.Comm) *sim.Machine {
	if contextOf(c) == nil {
		return nil
	}
	return sim.MachineOf(contextOf(c).Driver)
}

// sharesProcess reports whether some ranks meet on the host.
func sharesProcess(c *comm.Comm) bool {
	places := (*group.Comm)(c).Router().Places
	return len(places) > 1 && places[0].Process == places[1].Process
}

// reachable returns the spaces that a task's views can be in.
func reachable(c *comm.Comm) []device.Space {
	if contextOf(c) == nil {
		return []device.Space{device.Host}
	}
	return []device.Space{device.CUDA, device.Pinned}
}

// ring is a task that adds the previous rank's src to dst, and one that sums dst's first element over all ranks.
type ring struct {
	t            testing.TB
	c            *comm.Comm
	solver       *testkit.Solver
	dst, src     buffers.View[int64]
	total        buffers.View[int64]
	plan         *distributor.Plan
	shift, count *comm.Task
}

// The lengths of a message that travels as words, and of one that is pulled.
const short, long = 5, 2500

func vector(t testing.TB, c *comm.Comm, n int, value int64) buffers.View[int64] {
	v := testkit.Must(buffers.Upload(c.Stream(), slices.Repeat([]int64{value}, n)))(t)
	t.Cleanup(func() { require.NoError(t, v.Free()) })
	return v
}

func newRing(ctx context.Context, t testing.TB, c *comm.Comm, n int) *ring {
	r := &ring{t: t, c: c, solver: testkit.NewSolver(t, c.Stream())}
	r.dst, r.src, r.total = vector(t, c, n, 0), vector(t, c, n, int64(c.Rank()+1)), vector(t, c, 1, 0)
	r.plan = ranktest.Owned(distributor.FromSends(ctx, c, slices.Repeat([]int{(c.Rank() + 1) % c.Size()}, n)))(t)
	r.shift = ranktest.Owned(distributor.NewTask(ctx, r.plan, distributor.Pair(r.dst, r.src, op.Sum)))(t)
	r.count = ranktest.Owned(comm.AllreduceTask(ctx, c, r.total, r.dst.Slice(0, 0, 1), op.Sum))(t)
	return r
}

func (r *ring) both(ctx context.Context) error {
	if err := r.shift.Enqueue(ctx); err != nil {
		return err
	}
	return r.count.Enqueue(ctx)
}

func (r *ring) repeat(ctx context.Context, n int, f func(context.Context) error) {
	r.t.Helper()
	for range n {
		require.NoError(r.t, f(ctx))
	}
}

func (r *ring) requireShifted(ctx context.Context, rounds int) {
	r.t.Helper()
	previous := (r.c.Rank()+r.c.Size()-1)%r.c.Size() + 1
	got := testkit.Must(buffers.Download(ctx, r.c.Stream(), r.dst))(r.t)
	require.Equal(r.t, slices.Repeat([]int64{int64(rounds * previous)}, r.dst.Len()), got)
}

// require checks the state after some rounds of both.
func (r *ring) require(ctx context.Context, rounds int) {
	r.t.Helper()
	r.requireShifted(ctx, rounds)
	ranks := r.c.Size()
	require.Equal(r.t, []int64{int64(rounds * ranks * (ranks + 1) / 2)}, testkit.Must(buffers.Download(ctx, r.c.Stream(), r.total))(r.t))
}

func capture(ctx context.Context, t testing.TB, c *comm.Comm, fn func(context.Context) error) *device.Graph {
	t.Helper()
	return ranktest.Owned(c.Stream().Capture(ctx, fn))(t)
}

// soon returns a context that ends after the time within which a stream must be released. A busy machine gets more.
func soon(ctx context.Context, t testing.TB) context.Context { return within(ctx, t, 10*time.Second) }

var (
	oneContext = topology{"one-context", 1, topologies[0].place}
	oneGPU     = topology{"processes-one-gpu", 1, topologies[2].place}
	nodes      = topology{"nodes", 1, func(rank int) (int, int) { return rank, rank }}
)

func within(ctx context.Context, t testing.TB, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(ctx, d)
	t.Cleanup(cancel)
	return ctx
}

func sumTask(ctx context.Context, t testing.TB, c *comm.Comm, n int) (*comm.Task, buffers.View[int64]) {
	x := vector(t, c, n, 1)
	return ranktest.Owned(comm.AllreduceTask(ctx, c, x, x, op.Sum))(t), x
}
