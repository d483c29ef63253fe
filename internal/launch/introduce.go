package launch

import (
	"context"
	"crypto/sha256"
	"errors"
	"os"
	"runtime"
	"slices"
	"unsafe"

	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/route"
	"github.com/ferrycomm/ferry/internal/sys/cores"
	"github.com/ferrycomm/ferry/internal/sys/mpi"
	"github.com/ferrycomm/ferry/internal/sys/shm"
	"github.com/ferrycomm/ferry/internal/transport"
)

// rankInfo is what a rank tells the others of itself.
type rankInfo struct {
	machine, node, cores [16]byte
	aware                bool
	route                route.Route
	threads              Threads
	mpiSums, audit       bool
	refused              bool // the rank's options are wrong, so they are not compared
}

func digest(text string) [16]byte {
	sum := sha256.Sum256([]byte(text))
	return [16]byte(sum[:])
}

// hostHashes returns a hash for the machine, and one for the node, which tells apart containers of one machine too.
func hostHashes() (machine, node [16]byte) {
	host, _ := os.Hostname()                                  // either part alone nearly always serves,
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // and a wrong guess only costs a failed mapping
	return digest(string(boot)), digest(string(boot) + host)
}

func allgather[T any](ctx context.Context, comm mpi.Comm, mine T) ([]T, error) {
	size, err := comm.Size()
	if err != nil {
		return nil, err
	}
	var cpu *gpu.Context
	each := int(unsafe.Sizeof(mine))
	buffer, err := cpu.Allocate(gpu.CHeap, (size+1)*each)
	if err != nil {
		return nil, err
	}
	values := unsafe.Slice((*T)(buffer.Host), size+1)
	values[size] = mine
	addr, err := transport.Expose(buffer, (size+1)*each)
	var request mpi.Request
	if err == nil {
		request, err = comm.Iallgather(addr+uintptr(size*each), addr, each)
	}
	if err == nil {
		err = await(ctx, func() (done bool, err error) {
			_, done, err = request.Test()
			return done, err
		})
	}
	if err != nil { // MPI may still write the buffer
		return nil, err
	}
	all := slices.Clone(values[:size])
	return all, cpu.Deallocate(gpu.CHeap, buffer)
}

// roster is what a rank learns of the others before it has a transport.
type roster struct {
	rank   int
	places []transport.Place
	// machines has, for each rank, the first on its machine, and gpusSeen how many GPUs it sees.
	machines, gpusSeen []int32
	// crowded says that more ranks share this one's cores than there are of those.
	crowded bool
	// disagreement, if the ranks' options differ, is the same on all.
	disagreement error
}

func introduce(ctx context.Context, c *Config, comm mpi.Comm, aware, refused bool) (all roster, err error) {
	all.rank, err = comm.Rank()
	if err != nil {
		return all, err
	}
	machine, node := hostHashes()
	mine := rankInfo{machine, node, digest(cores.String()), aware, c.Route, c.Threads, c.MPISums, c.Audit, refused}
	cards, err := allgather(ctx, comm, mine)
	if err != nil {
		return all, err
	}
	machines, nodes, rivals := map[[16]byte]int32{}, map[[16]byte]int32{}, 0
	all.gpusSeen = make([]int32, len(cards))
	for rank, their := range cards {
		if _, known := machines[their.machine]; !known {
			machines[their.machine] = int32(rank)
		}
		all.machines = append(all.machines, machines[their.machine])
		if _, known := nodes[their.node]; !known {
			nodes[their.node] = int32(len(nodes))
		}
		place := transport.Place{Node: nodes[their.node], Process: int32(rank), Aware: their.aware}
		if c.Place != nil {
			place = c.Place(rank, place)
		}
		all.places = append(all.places, place)
		if their.node == mine.node && their.cores == mine.cores {
			rivals++
		}
	}
	all.crowded, all.disagreement = rivals > runtime.NumCPU(), compare(cards)
	return all, nil
}

// compare blames the first rank whose options differ from those of rank 0.
func compare(cards []rankInfo) error {
	if slices.ContainsFunc(cards, func(c rankInfo) bool { return c.refused }) {
		return nil
	}
	for rank, their := range cards {
		switch first := cards[0]; {
		case their.route != first.route:
			return fault.At(rank, fault.New(fault.ErrMismatch, "the route is %v, but that of rank 0 is %v", their.route, first.route))
		case their.mpiSums != first.mpiSums:
			return fault.At(rank, fault.New(fault.ErrMismatch, "Options.MPISums differs from that of rank 0"))
		case their.threads != first.threads:
			return fault.At(rank, fault.New(fault.ErrMismatch, "FERRY_MPI_THREADS differs from that of rank 0: have the launcher pass it on to all"))
		case their.audit != first.audit:
			return fault.At(rank, fault.New(fault.ErrMismatch, "FERRY_CHECK differs from that of rank 0: have the launcher pass it on to all"))
		}
	}
	return nil
}

// connect returns the rank's transport, which is a Node if the rank has neighbors and shared memory.
// It also tells all ranks this one's GPUs, and what has become of its Aware.
func (all roster) connect(ctx context.Context, c *Config, comm mpi.Comm) (transport.Transport, error) {
	var residents []transport.Resident
	for rank, p := range all.places {
		if p.Node == all.places[all.rank].Node {
			residents = append(residents, transport.Resident{Rank: rank})
		}
	}
	var (
		source = c.shared(all.rank)
		own    *shm.Segment
		name   shm.Name
	)
	if len(residents) > 1 {
		own, _ = transport.NewSegment(source, len(residents))
		if own != nil { // without one, MPI carries the packets
			name = own.Name
		}
	}
	var t transport.Transport
	type address struct {
		name  shm.Name
		aware bool
		gpu   uint32
		seen  int32
	}
	addresses, err := allgather(ctx, comm, address{name, all.places[all.rank].Aware, all.places[all.rank].GPU, all.gpusSeen[all.rank]})
	if err == nil {
		for rank, a := range addresses {
			all.places[rank].Aware, all.places[rank].GPU, all.gpusSeen[rank] = a.aware, a.gpu, a.seen
		}
		t, err = transport.OverMPI(comm, all.rank, len(all.places), transport.ForCalls)
	}
	switch {
	case own == nil:
		return t, err
	case err != nil:
		return nil, errors.Join(err, own.Close())
	}
	for i := range residents {
		residents[i].Name = addresses[residents[i].Rank].name
	}
	return transport.OnNode(t, source, own, residents, all.rank, len(all.places), c.Route != route.Aware && c.Route != route.Staged), nil
}
