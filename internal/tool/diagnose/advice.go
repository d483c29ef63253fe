package diagnose

import (
	"fmt"
	"slices"
	"strings"
)

// advise returns what would make a job faster.
func advise(r *Report, all []account) []Advice {
	advice := []Advice{}
	for _, a := range []Advice{
		{"forced-route", r.forcedRoute()},
		{"unused-gpu", r.unusedGPU()},
		{"missing-gpu", r.missingGPU(all)},
		{"hidden-gpu", r.hiddenGPU()},
		{"unreachable-gpu", r.unreachableGPU()},
		{"shared-gpu", r.sharedGPU()},
		{"unaware-mpi", r.unawareMPI()},
		{"thread-level", r.threadLevel(all)},
		{"mixed-mpi", r.mixedMPI()},
		{"no-shared-memory", r.noSharedMemory()},
		{"shared-cores", r.sharedCores()},
		{"unbound-ranks", r.unboundRanks()},
	} {
		if a.Text != "" {
			advice = append(advice, a)
		}
	}
	return advice
}

// first returns the lowest rank that has a property.
func (r *Report) first(has func(Rank) bool) (Rank, bool) {
	if i := slices.IndexFunc(r.Ranks, has); i >= 0 {
		return r.Ranks[i], true
	}
	return Rank{}, false
}

func onGPU(rank Rank) bool { return rank.Device == "cuda" }

func (r *Report) forcedRoute() string {
	if r.Forced == "" {
		return ""
	}
	return fmt.Sprintf("The %s route is forced. Without FERRY_ROUTE and -route, each pair takes its best.", r.Forced)
}

func (r *Report) unusedGPU() string {
	rank, found := r.first(func(rank Rank) bool { return !onGPU(rank) && len(rank.Visible) > 0 })
	if !found {
		return ""
	}
	return fmt.Sprintf("Rank %d sees a GPU, but runs on the CPU. Without FERRY_DEVICE and -device, it takes the GPU.", rank.Rank)
}

// missingGPU is silent about a machine that simply has none.
func (r *Report) missingGPU(all []account) string {
	rank, found := r.first(func(rank Rank) bool { return !onGPU(rank) && len(rank.Visible) == 0 })
	if !found {
		return ""
	}
	a := all[rank.Rank]
	_, othersHave := r.first(onGPU)
	hasDriver := !strings.Contains(a.NoGPU, "cannot open shared object")
	switch {
	case !r.Version.Cgo && strings.HasPrefix(r.Version.Platform, "linux/"):
		return "This build can use neither GPUs nor MPI. Build with CGO_ENABLED=1 and a C compiler."
	case hasDriver && a.VisibleValue != nil:
		return fmt.Sprintf("Rank %d sees no GPU, and its CUDA_VISIBLE_DEVICES is %q. Unset that, or name a GPU of its node.", rank.Rank, *a.VisibleValue)
	case hasDriver && a.Slurm:
		return fmt.Sprintf("Rank %d sees no GPU. Slurm shows a job only those that it asks for, as by --gpus-per-node.", rank.Rank)
	case othersHave:
		return fmt.Sprintf("Rank %d has no GPU (%s), so it runs on the CPU and the others will wait for it. "+
			"FERRY_DEVICE=cuda makes that an error.", rank.Rank, a.NoGPU)
	}
	return ""
}

// indirect returns the first pair of one node that cannot reach each other's memory of a kind, among those that keep accepts.
func (r *Report) indirect(memory string, keep func(from, to Rank) bool) (from, to Rank, found bool) {
	for _, route := range r.Routes {
		throughHost := memory == "cuda" && strings.Contains(route.Reason, "shared memory")
		if r.Forced != "" || route.Memory != memory || !route.SameNode || route.Route != "aware" && route.Route != "staged" && !throughHost {
			continue
		}
		for _, pair := range route.Pairs {
			from, to = r.Ranks[pair[0]], r.Ranks[pair[1]]
			if keep(from, to) {
				return from, to, true
			}
		}
	}
	return from, to, false
}

// hidden reports whether the receiver cannot see the sender's GPU.
func hidden(from, to Rank) bool { return from.GPU != nil && !slices.Contains(to.Visible, *from.GPU) }

func (r *Report) hiddenGPU() string {
	from, to, found := r.indirect("cuda", hidden)
	if !found {
		return ""
	}
	return fmt.Sprintf("Rank %d does not see the GPU of rank %d, and CUDA IPC between them fails. Let every rank see all GPUs of its "+
		"node, and Ferry gives each its own: under Slurm, ask for --gpus-per-node with --gpu-bind=none, not --gpus-per-task; "+
		"and set no CUDA_VISIBLE_DEVICES for each rank.", to.Rank, from.Rank)
}

func (r *Report) unreachableGPU() string {
	from, to, found := r.indirect("cuda", func(from, to Rank) bool { return !hidden(from, to) })
	if !found {
		return ""
	}
	return fmt.Sprintf("Rank %d sees the GPU of rank %d, but cannot reach its memory. Pick GPUs that have peer access, which "+
		"`nvidia-smi topo -p2p r` shows, and run a node's ranks in one container. CUDA IPC does not join MIG instances.", to.Rank, from.Rank)
}

// sharedGPU leaves out the ranks of one process, which share a context and so take no turns.
func (r *Report) sharedGPU() string {
	users := map[[2]int]Rank{}
	for _, rank := range r.Ranks {
		if rank.GPU == nil {
			continue
		}
		gpu := [2]int{rank.Node, *rank.GPU}
		if other, used := users[gpu]; used && other.process != rank.process {
			return fmt.Sprintf("Ranks %d and %d are processes that share a GPU, so they take turns on it. Start one rank for each GPU, "+
				"or start MPS on the node first: `nvidia-cuda-mps-control -d`.", other.Rank, rank.Rank)
		}
		users[gpu] = rank
	}
	return ""
}

func (r *Report) unawareMPI() string {
	library := func(rank Rank) *MPI {
		if rank.MPI != nil {
			return rank.MPI
		}
		return &r.MPI
	}
	rank, found := r.first(func(rank Rank) bool { return onGPU(rank) && library(rank).CUDA != nil && !library(rank).CUDA.Aware })
	if !found {
		return ""
	}
	return fmt.Sprintf("GPU data between nodes is staged through the host, as the MPI of rank %d is not CUDA-aware. %s", rank.Rank, cudaSwitch(library(rank)))
}

// cudaSwitch says how to get CUDA support from a library that has none.
func cudaSwitch(m *MPI) string {
	switch {
	case strings.Contains(m.Name, "CRAY MPICH"):
		return "Set MPICH_GPU_SUPPORT_ENABLED=1."
	case m.ABI == "standard":
		return "The standard ABI has no way to ask: set FERRY_MPI_LIB to the same MPI's own library, such as libmpi.so.12."
	case len(m.CUDA.Evidence) == 0:
		return "This library has no way to ask, so Ferry stages whatever is set. Use one that has MPIX_Query_cuda_support, such as Open MPI or MPICH."
	case m.ABI == "openmpi":
		return "Use an Open MPI that was built --with-cuda, and set OMPI_MCA_opal_cuda_support=1."
	case strings.Contains(m.Name, "MVAPICH"):
		return "Use MVAPICH-Plus with MVP_ENABLE_GPU=1, or MVAPICH2-GDR with MV2_USE_CUDA=1."
	case strings.Contains(m.Name, "Intel"):
		return "Set I_MPI_OFFLOAD=1."
	}
	return "Use an MPICH that was built --with-cuda, and set MPIR_CVAR_ENABLE_GPU=1."
}

// threadLevel goes by the symptom, as Open MPI does not say why it has passed over UCX.
func (r *Report) threadLevel(all []account) string {
	if r.MPI.Threads != "multiple" || r.MPI.PML != "ob1" || !all[0].RDMA {
		return ""
	}
	return "The node has an RDMA network, but Open MPI sends by ob1, and not by UCX. Under MPI_THREAD_MULTIPLE it passes over a UCX that " +
		"was built without --enable-mt. Set FERRY_MPI_THREADS=serialized, and keep that if this command then shows ucx."
}

func (r *Report) mixedMPI() string {
	rank, found := r.first(func(rank Rank) bool { return rank.MPI != nil })
	if !found {
		return ""
	}
	return fmt.Sprintf("The MPI of rank %d differs from that of rank 0: it is %s at %s, and %s. Have the launcher pass the same "+
		"environment to all ranks.", rank.Rank, rank.MPI.Name, rank.MPI.Path, rank.MPI.CUDA.Reason)
}

func (r *Report) noSharedMemory() string {
	from, to, found := r.indirect("host", func(Rank, Rank) bool { return true })
	if !found {
		return ""
	}
	return fmt.Sprintf("Ranks %d and %d are on one node, but cannot share memory, which they open through /proc/PID/fd. Run a node's "+
		"ranks as one user in one container, or in containers that share their PID and user namespaces.", from.Rank, to.Rank)
}

// teams returns the ranks that have the same cores on the same node, in the order of their first ranks.
func (r *Report) teams() (teams [][]Rank) {
	type key struct {
		node  int
		cores string
	}
	index := map[key]int{}
	for _, rank := range r.Ranks {
		k := key{rank.Node, rank.Cores}
		if _, known := index[k]; !known {
			index[k], teams = len(teams), append(teams, nil)
		}
		teams[index[k]] = append(teams[index[k]], rank)
	}
	return slices.DeleteFunc(teams, func(team []Rank) bool { return len(team) < 2 || team[0].Cores == "" })
}

const binding = "`mpirun --bind-to core` for Open MPI, `mpiexec -bind-to core` for MPICH, or `srun --cpu-bind=cores`"

func (r *Report) sharedCores() string {
	for _, team := range r.teams() {
		if len(team) > len(team[0].cores) {
			text := fmt.Sprintf("%d ranks, from rank %d on, have only %s between them, so they wait for each other's turns. Start fewer",
				len(team), team[0].Rank, count(len(team[0].cores), "core"))
			if r.Launch == "processes" {
				return text + ", or give each its own cores: " + binding + "."
			}
			return text + "."
		}
	}
	return ""
}

func (r *Report) unboundRanks() string {
	for _, team := range r.teams() {
		if r.Launch == "processes" && len(team) <= len(team[0].cores) {
			return fmt.Sprintf("Ranks %d and %d may both run on cores %s, so they can meet on one, or move away from their memory. "+
				"Give each its own cores: %s.", team[0].Rank, team[1].Rank, team[0].Cores, binding)
		}
	}
	return ""
}
