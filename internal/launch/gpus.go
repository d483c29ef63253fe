package launch

import (
	"errors"
	"fmt"
	"hash/crc32"
	"sync"

	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/gpu/driver"
	"github.com/ferrycomm/ferry/internal/route"
	"github.com/ferrycomm/ferry/internal/sys/mpi"
	"github.com/ferrycomm/ferry/internal/transport"
)

// gpus holds the GPUs that ranks have picked. They stay open until the process
// ends, as the CUDA runtime's do: a CUDA-aware MPI keeps using their contexts, and
// a repeated Run need not make them again.
var gpus struct {
	sync.Mutex
	open map[int]*gpu.Device
}

// openForGood returns a GPU from gpus, opening it at first use.
func openForGood(d driver.Driver, ordinal int) (*gpu.Device, error) {
	gpus.Lock()
	defer gpus.Unlock()
	if gpus.open[ordinal].Check() != nil {
		opened, err := gpu.Open(d, ordinal)
		if err != nil {
			return nil, fmt.Errorf("opening GPU %d (FERRY_DEVICE=cpu does without it): %w", ordinal, err)
		}
		if gpus.open == nil {
			gpus.open = map[int]*gpu.Device{}
		}
		gpus.open[ordinal] = opened
	}
	return gpus.open[ordinal], nil
}

// localRanks returns each rank's number on its node.
func localRanks(places []transport.Place) []int {
	counts, locals := map[int32]int{}, make([]int, len(places))
	for rank, p := range places {
		locals[rank] = counts[p.Node]
		counts[p.Node]++
	}
	return locals
}

// thisProcess remembers the process's number on its node, where the launcher does not tell that.
var thisProcess struct {
	sync.Once
	localRank int
}

// localRank returns the number by which an MPI rank picks its GPU. It is the same in all of the process's worlds.
func (c *Config) localRank(places []transport.Place, rank int) int {
	if c.Driver != nil { // simulated GPUs are where the ranks pretend to be
		return localRanks(places)[rank]
	}
	if local, known := mpi.LocalRank(); known {
		return local
	}
	thisProcess.Do(func() { thisProcess.localRank = localRanks(places)[rank] })
	return thisProcess.localRank
}

// pickBeforeInit picks the rank's GPU, and returns the context that MPI_Init should find current:
// PSM2 and smcuda bind to that. It leaves any failure to join, which tells all ranks of it.
func (c *Config) pickBeforeInit() mpi.CUDAContext {
	local, known := mpi.LocalRank()
	if !known || c.Driver != nil {
		return mpi.CUDAContext{}
	}
	if c.Stream != nil { // which is asked only once
		s, err := c.Stream(local)
		c.Stream = func(int) (*gpu.Stream, error) { return s, err }
	}
	s, release, err := c.stream(0, local)
	if err != nil {
		return mpi.CUDAContext{}
	}
	defer func() { _ = release() }() // nothing has run on the stream
	ctx := s.Context()
	if ctx == nil || !ctx.Info.Primary || ctx.Info.Push == 0 { // then MPI gets no device addresses
		return mpi.CUDAContext{}
	}
	if _, err := openForGood(ctx.Driver, ctx.Info.Ordinal); err != nil { // MPI may outlive the owner's use of it
		return mpi.CUDAContext{}
	}
	return mpi.CUDAContext{Push: ctx.Info.Push, Pop: ctx.Info.Pop, Handle: ctx.Info.Handle}
}

// stream returns a rank's stream, and what gives it up.
func (c *Config) stream(process, localRank int) (*gpu.Stream, func() error, error) {
	if c.Stream != nil {
		s, err := c.Stream(localRank)
		if err == nil {
			err = s.Hold()
		}
		if err != nil {
			return nil, nil, fmt.Errorf("Options.Stream: %w", err)
		}
		return s, func() error { s.Release(); return nil }, nil
	}
	d, err := c.device(process, localRank)
	if err != nil {
		return nil, nil, err
	}
	closeDevice := func() error { return nil }
	if c.Driver != nil {
		closeDevice = d.Close
	}
	s, err := d.NewStream()
	if err != nil {
		return nil, nil, errors.Join(err, closeDevice())
	}
	_ = s.Hold() // it is new; the hold keeps the context even if the user closes the stream
	return s, func() error {
		s.Release()
		return errors.Join(s.Close(), closeDevice())
	}, nil
}

func (c *Config) device(process, localRank int) (*gpu.Device, error) {
	if c.Target == CPU {
		return gpu.CPU, nil
	}
	load := gpu.CUDA
	if c.Driver != nil {
		load = func() (driver.Driver, error) { return c.Driver(process), nil }
	}
	d, err := load()
	count := 0
	if err == nil {
		count, err = d.Count()
	}
	switch broken := err != nil && !errors.As(err, new(driver.Absent)); {
	case broken:
		return nil, fmt.Errorf("the CUDA driver does not work (set FERRY_DEVICE=cpu to do without it): %w", err)
	case count == 0 && c.Target == AutoTarget:
		return gpu.CPU, nil
	case err != nil:
		return nil, fmt.Errorf("the target is cuda: %w", err)
	case c.Driver != nil || count == 0:
		return gpu.Open(d, localRank%max(1, count))
	}
	return openForGood(d, localRank%count)
}

// requirePrimary takes away a rank's use of device addresses unless its context, if it has
// one, is the primary one. UCX works in that whichever is current, and with memory
// of another it aborts or delivers zeros. It returns why the rank has no such use.
func requirePrimary(p *transport.Place, ctx *gpu.Context, unaware string) string {
	if !p.Aware || ctx == nil || ctx.Info.Primary {
		return unaware
	}
	p.Aware = false
	return "the CUDA context is not its GPU's primary one, which CUDA-aware MPIs assume"
}

// gpuOf returns a Place's number for the GPU of a context.
func gpuOf(ctx *gpu.Context) uint32 {
	if ctx == nil {
		return 0
	}
	return crc32.ChecksumIEEE(ctx.Info.UUID[:]) | 1<<31
}

// checkAware refuses a forced aware route that some pair of ranks could not take.
func (c *Config) checkAware(places []transport.Place, rank int, unaware string) error {
	if c.Route == route.Aware && len(places) > 1 && !places[rank].Aware {
		return fault.New(fault.ErrRoute, "the aware route is forced, but %s", unaware)
	}
	return nil
}
