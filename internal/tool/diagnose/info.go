package diagnose

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/internal/coll"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/gpu/driver"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/route"
	"github.com/ferrycomm/ferry/internal/sys/cores"
	"github.com/ferrycomm/ferry/internal/sys/mpi"
	"github.com/ferrycomm/ferry/op"
)

// Info starts a job, and on rank 0 emits what it gets. It is collective over a
// launcher's processes. If a forced route cannot work, it emits that and fails.
func Info(ctx context.Context, config Config, emit func(*Report) error) error {
	return supervise(config, func(j *job) error {
		var refused atomic.Bool
		err := j.run(ctx, j.Launch, func(ctx context.Context, c *comm.Comm) error {
			var all []account
			err := j.do(ctx, "trying the routes", func(ctx context.Context) error {
				mine, err := j.account(ctx, c)
				if err != nil {
					return err
				}
				refused.Store(slices.ContainsFunc(mine.Routes, func(r Route) bool { return r.Route == noRoute }))
				all, err = gather(ctx, c, mine)
				return err
			})
			if err != nil || c.Rank() != 0 {
				return err
			}
			return emit(j.report(router(c), all))
		})
		if err == nil && refused.Load() {
			return ErrFailed
		}
		return err
	})
}

// account is what a rank tells rank 0.
type account struct {
	Host         string
	Cores        []int
	CoreList     string
	Inventory    driver.Inventory
	NoGPU        string
	Ordinal      int // -1 for the CPU
	MPI          MPI
	NCCL         NCCL
	Routes       []Route // to this rank, each with one pair
	Slurm        bool
	RDMA         bool    // the node has such a network
	VisibleValue *string // of CUDA_VISIBLE_DEVICES, if that is set
}

// account is collective.
func (j *job) account(ctx context.Context, c *comm.Comm) (a account, err error) {
	a = account{Cores: cores.Allowed(), CoreList: cores.String(), Ordinal: c.Stream().Device().Ordinal(), Slurm: os.Getenv("SLURM_JOB_ID") != ""}
	a.Host, _ = os.Hostname() // without a name, a node still has its number
	if value, set := os.LookupEnv("CUDA_VISIBLE_DEVICES"); set {
		a.VisibleValue = &value
	}
	adapters, _ := os.ReadDir("/sys/class/infiniband") // without the folder there are none
	a.RDMA, a.NCCL = len(adapters) > 0, describeNCCL(c)
	a.Inventory, err = j.inventory(c)
	if err != nil {
		a.NoGPU = noGPU(err)
	}
	if j.launched() {
		a.MPI, err = runningMPI()
		if err != nil {
			return a, err
		}
	}
	spaces := []device.Space{device.Host}
	if highest, err := comm.AllreduceValue(ctx, c, a.Ordinal, op.Max); err != nil {
		return a, err
	} else if highest >= 0 {
		spaces = append(spaces, device.CUDA)
	}
	from := senders(router(c).Places, c.Rank(), j.All)
	if c.Size() == 1 {
		from = []int{0}
	}
	for _, space := range spaces {
		messages, err := probe(ctx, c, space, from)
		if errors.Is(err, comm.ErrRoute) { // on all ranks
			a.Routes = append(a.Routes, Route{Memory: space.String(), Route: noRoute, Reason: cause(err).Error()})
		} else if err != nil {
			return a, err
		}
		for _, m := range messages {
			a.Routes = append(a.Routes, Route{Memory: space.String(), Route: m.Route.String(), Reason: m.Reason, Pairs: [][2]int{{m.Rank, c.Rank()}}})
		}
	}
	return a, nil
}

// cause strips an error that all ranks have of the call and the rank that it came from.
func cause(err error) error {
	if blamed := new(*comm.RankError); errors.As(err, blamed) {
		return (*blamed).Err
	}
	return err
}

// inventory lists a rank's GPUs, whether or not it uses one.
func (j *job) inventory(c *comm.Comm) (driver.Inventory, error) {
	var (
		d   driver.Driver
		err error
	)
	if j.Launch.Driver != nil {
		d = j.Launch.Driver(int(router(c).Places[c.Rank()].Process))
	} else {
		d, err = gpu.CUDA()
	}
	if err != nil {
		return driver.Inventory{}, err
	}
	describer, ok := d.(driver.Describer)
	if !ok {
		return driver.Inventory{}, errors.New("the driver does not list its GPUs")
	}
	all, err := describer.Describe()
	if err == nil && len(all.GPUs) == 0 {
		err = errors.New("the driver sees none")
	}
	return all, err
}

// noGPU returns the cause in an error of inventory.
func noGPU(err error) string { return strings.TrimPrefix(err.Error(), "no GPU: ") }

func describeMPI(lib *mpi.Library) MPI {
	abis := map[mpi.ABI]string{mpi.OpenMPI: "openmpi", mpi.MPICH: "mpich", mpi.Standard: "standard"}
	return MPI{Name: lib.Name(), Path: lib.Path(), ABI: abis[lib.ABI()]}
}

func runningMPI() (MPI, error) {
	lib, err := mpi.Load()
	if err != nil {
		return MPI{}, err
	}
	m, support := describeMPI(lib), lib.CUDASupport()
	m.CUDA = &CUDA{Aware: support.Aware, Reason: support.Why, Evidence: append([]string{}, support.Evidence...)}
	m.PML = lib.PML()
	m.Threads, err = lib.ThreadLevel()
	return m, err
}

func foreseenMPI() (m MPI) {
	lib, mpirun, err := mpi.Foresee()
	if err != nil {
		return MPI{Mpirun: mpirun, Error: strings.TrimPrefix(err.Error(), "mpi: ")}
	}
	m = describeMPI(lib)
	m.Mpirun = mpirun
	return m
}

// gather returns all ranks' accounts on rank 0. It is collective. They go as
// messages, which a forced route does not apply to.
func gather(ctx context.Context, c *comm.Comm, mine account) ([]account, error) {
	if c.Rank() != 0 {
		text, err := json.Marshal(mine)
		if err != nil {
			return nil, err
		}
		words := make([]int, len(text)/4+1) // enough for an int of either size
		copy(move.Bytes(words), text)
		_, err = coll.Swap(ctx, (*group.Comm)(c), []coll.Message{{Rank: 0, Words: words}}, nil)
		return nil, err
	}
	messages, err := coll.Swap(ctx, (*group.Comm)(c), nil, senders(router(c).Places, 0, true))
	if err != nil {
		return nil, err
	}
	all := make([]account, c.Size())
	all[0] = mine
	for _, l := range messages {
		if err := json.Unmarshal(bytes.TrimRight(move.Bytes(l.Words), "\x00"), &all[l.Rank]); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// report puts the accounts together.
func (j *job) report(world *route.Router, all []account) *Report {
	r := &Report{Version: Build(), Launch: "goroutines", MPI: all[0].MPI, NCCL: all[0].NCCL}
	if l, _ := mpi.Launcher(); j.launched() {
		r.Launch, r.Launcher = "processes", l.Name
	} else {
		r.MPI = foreseenMPI()
	}
	if world.Forced != route.Auto {
		r.Forced = world.Forced.String()
	}
	nodes := map[int32]int{}
	for rank, a := range all {
		place := world.Places[rank]
		if _, known := nodes[place.Node]; !known {
			nodes[place.Node] = len(r.Nodes)
			r.Nodes = append(r.Nodes, Node{Name: a.Host, GPUs: []GPU{}, NoGPU: a.NoGPU})
		}
		mine := Rank{Rank: rank, Node: nodes[place.Node], Device: "cpu", Cores: a.CoreList, cores: a.Cores, process: int(place.Process)}
		mine.Visible = r.Nodes[mine.Node].add(a.Inventory)
		if a.Ordinal >= 0 {
			mine.Device = "cuda"
		}
		if a.Ordinal >= 0 && a.Ordinal < len(mine.Visible) {
			mine.GPU = &mine.Visible[a.Ordinal]
		}
		if !reflect.DeepEqual(a.MPI, all[0].MPI) {
			mine.MPI = &a.MPI
		}
		r.Ranks = append(r.Ranks, mine)
	}
	r.mergeRoutes(all)
	r.Advice = advise(r, all)
	return r
}

// add adds what one of the node's ranks sees, and returns the indices of its GPUs.
func (n *Node) add(seen driver.Inventory) []int {
	n.Driver, n.CUDA = cmp.Or(n.Driver, seen.Version), cmp.Or(n.CUDA, seen.CUDA)
	indices := []int{}
	for _, g := range seen.GPUs {
		if !slices.Contains(n.GPUs, GPU(g)) {
			n.GPUs, n.NoGPU = append(n.GPUs, GPU(g)), ""
		}
		indices = append(indices, slices.Index(n.GPUs, GPU(g)))
	}
	return indices
}

// mergeRoutes groups the pairs that agree in all else.
func (r *Report) mergeRoutes(all []account) {
	type key struct {
		memory, route, reason string
		sameNode              bool
	}
	groups := map[key][][2]int{}
	for _, a := range all {
		for _, found := range a.Routes {
			k := key{found.Memory, found.Route, found.Reason, false}
			if len(found.Pairs) > 0 {
				from, to := r.Ranks[found.Pairs[0][0]], r.Ranks[found.Pairs[0][1]]
				if k.memory == "cuda" && (from.Device != "cuda" || to.Device != "cuda") {
					continue
				}
				k.sameNode = from.Node == to.Node
			}
			groups[k] = append(groups[k], found.Pairs...)
		}
	}
	r.Routes = []Route{}
	for k, pairs := range groups {
		slices.SortFunc(pairs, func(a, b [2]int) int { return slices.Compare(a[:], b[:]) })
		r.Routes = append(r.Routes, Route{k.memory, k.route, k.reason, k.sameNode, append([][2]int{}, pairs...)})
	}
	slices.SortFunc(r.Routes, func(a, b Route) int { // the host first, and then the nearest
		return cmp.Or(cmp.Compare(b.Memory, a.Memory), cmp.Compare(b.where(), a.where()), cmp.Compare(a.Route, b.Route), cmp.Compare(a.Reason, b.Reason))
	})
}

func (r Route) where() string {
	switch {
	case r.Route == noRoute:
		return "-"
	case r.SameNode:
		return "within a node"
	}
	return "between nodes"
}
