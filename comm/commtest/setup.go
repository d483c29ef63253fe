package commtest

import (
	"context"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/gpu/driver"
	"github.com/ferrycomm/ferry/internal/gpu/sim"
	"github.com/ferrycomm/ferry/internal/launch"
	"github.com/ferrycomm/ferry/internal/route"
	"github.com/ferrycomm/ferry/internal/sys/mpi"
	"github.com/ferrycomm/ferry/internal/transport"
)

// Setup is one way to run ranks. Only those from [Setups] can run.
type Setup struct {
	// Name names the subtest, such as "sim-processes-aware-small".
	Name string
	// MPI says that the ranks are the processes of a launcher.
	MPI bool
	// GPU says that the Comm's stream is on a GPU, and Simulated that this is not a real one.
	GPU, Simulated bool
	// Route is the forced route, or RouteAuto.
	Route comm.Route
	// Small says that all chunks, windows and limits are tiny, so that a few
	// hundred bytes go the way of a very long message. Large data is slow then.
	Small bool

	spread     spread
	lacks, why string
}

// spread is where ranks pretend to be.
type spread uint8

const (
	actual    spread = iota
	processes        // each in a process of its own
	nodes            // and two on each node, with two GPUs
)

var smallLimits = route.Limits{
	Inline: 48, HostSlot: 64, DeviceSlot: 128, StagedChunk: 80, AwareChunk: 112, Bulk: 400, Tags: 4, SmallReduction: 64,
}

// Setups returns the ways to run that this process has, and those that it lacks
// and will skip. Filter them to leave some out of a test.
func Setups() []Setup { return slices.Clone(setups()) }

var setups = sync.OnceValue(func() (all []Setup) {
	_, launched := mpi.Launcher()
	add := func(base Setup, small bool, routes ...comm.Route) {
		for _, r := range routes {
			s := base
			s.MPI, s.Route, s.Small = launched, r, small
			s.Name += [...]string{"", "-processes", "-nodes"}[s.spread] + "-" + r.String()
			if small {
				s.Name += "-small"
			}
			all = append(all, s)
		}
	}
	const auto, direct, aware, staged = comm.RouteAuto, comm.RouteDirect, comm.RouteAware, comm.RouteStaged
	cpu, simulated, cuda := Setup{Name: "cpu"}, Setup{Name: "sim", GPU: true, Simulated: true}, Setup{Name: "cuda", GPU: true}
	with := func(s Setup, where spread) Setup {
		s.spread = where
		return s
	}
	if launched {
		cpu.Name, simulated.Name, cuda.Name = "mpi-cpu", "mpi-sim", "mpi-cuda"
	}

	add(cpu, false, auto)
	add(simulated, false, auto)
	if launched {
		add(cpu, true, direct, staged)
		add(with(cpu, nodes), true, auto)
	} else {
		add(cpu, true, staged)
		add(with(cpu, processes), true, direct)
		add(with(simulated, processes), false, auto)
		add(with(simulated, processes), true, direct, aware, staged)
		add(with(simulated, nodes), true, auto)
		all = append(all, Setup{Name: "mpi", MPI: true, Route: auto, lacks: "mpi", why: "no launcher started this test"})
	}

	if _, err := gpu.CUDA(); err != nil {
		cuda.Route, cuda.MPI, cuda.lacks, cuda.why = auto, launched, "gpu", err.Error()
		return append(all, cuda)
	}
	add(cuda, false, auto, direct, staged)
	if !launched { // processes that share a GPU take turns, which makes tiny chunks too slow
		add(cuda, true, direct, staged)
		return all
	}
	if ok, why := cudaAware(); !ok {
		cuda.lacks, cuda.why = "aware", why
	}
	add(cuda, false, aware)
	add(with(cuda, nodes), false, auto)
	all[len(all)-1].lacks = ""
	return all
})

// cudaAware starts MPI, on the GPU as a solver would, and asks it.
func cudaAware() (ok bool, why string) {
	err := comm.Run(context.Background(), comm.Options{Target: comm.TargetAuto, Route: comm.RouteAuto, KeepMPI: true},
		func(context.Context, *comm.Comm) error {
			lib, err := mpi.Load()
			if err == nil {
				ok, why = lib.CUDAAware()
			}
			return err
		})
	if err != nil {
		return false, err.Error()
	}
	return ok, why
}

// seeds gives each simulated machine of a process its own timing.
var seeds atomic.Uint64

// config returns how to launch the setup, and what checks and ends its simulated machine.
func (s Setup) config(ranks int) (launch.Config, func() error) {
	c := launch.Config{Ranks: ranks, First: ranks, Target: launch.CPU, Route: route.Route(s.Route), KeepMPI: true}
	if s.GPU {
		c.Target = launch.CUDA
	}
	if s.Small {
		c.Limits = &smallLimits
	}
	c.Place = func(rank int, p transport.Place) transport.Place {
		if s.spread != actual {
			p.Process = int32(rank)
		}
		if s.spread == nodes {
			p.Node = p.Node*int32(ranks) + int32(rank/2)
		}
		if s.Simulated { // on several nodes some ranks differ, as where a job mixes two builds of MPI
			p.Aware = !s.MPI && s.spread != actual && (s.spread != nodes || rank < 3)
		}
		return p
	}
	if !s.Simulated {
		return c, func() error { return nil }
	}

	gpus := 1
	if s.spread == nodes {
		gpus = 2
	}
	machine, drivers := sim.New(gpus, seeds.Add(1)), map[int]driver.Driver{}
	if forced, _ := strconv.ParseBool(os.Getenv("FERRY_TASK_FLAGS")); forced { // whoever sets that vouches for the queues
		machine.SeparateQueues()
	}
	c.Driver = func(process int) driver.Driver {
		if drivers[process] == nil {
			drivers[process] = machine.Process(process)
		}
		return drivers[process]
	}
	c.Copy = func(dst, src gpu.Addr, bytes int) { machine.Transfer(dst.Host, src.Host, dst.Dev, src.Dev, bytes) }
	return c, func() error {
		for _, d := range drivers {
			gpu.Forget(d)
		}
		return machine.Fault()
	}
}
