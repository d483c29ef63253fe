package diagnose

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/internal/launch"
	"github.com/ferrycomm/ferry/internal/route"
	"github.com/ferrycomm/ferry/internal/transport"
)

func info(t *testing.T, config Config) (r *Report, err error) {
	err = Info(t.Context(), config, func(emitted *Report) error {
		assert.Nil(t, r, "it is emitted once")
		r = emitted
		return nil
	})
	return r, err
}

func (k cluster) info(t *testing.T) *Report {
	config, said := k.config(t)
	r, err := info(t, config)
	require.NoError(t, err, said.list())
	return r
}

func routeLines(r *Report) (lines []string) {
	for _, route := range r.Routes {
		lines = append(lines, fmt.Sprint(route.Memory, " ", route.Route, " ", route.Pairs))
	}
	return lines
}

// adviceIDs leaves out the advice that depends on the cores of the real machine.
func adviceIDs(r *Report) (ids []string) {
	for _, a := range r.Advice {
		if a.ID != "shared-cores" {
			ids = append(ids, a.ID)
		}
	}
	return ids
}

func TestEachPairHasItsRoute(t *testing.T) {
	const near, far = " [[0 1] [1 0]]", " [[0 2] [1 2] [2 0] [2 1]]"
	for name, c := range map[string]struct {
		cluster
		near, far string
		advice    []string
	}{
		"aware":       {cluster{gpus: 2, aware: true}, "direct", "aware", nil},
		"unaware":     {cluster{gpus: 2}, "direct", "staged", nil},
		"one GPU":     {cluster{gpus: 1}, "direct", "staged", []string{"shared-gpu"}},
		"hidden GPUs": {cluster{gpus: 2, hide: true, noIPC: true}, "direct", "staged", []string{"hidden-gpu"}},
		"no IPC":      {cluster{gpus: 2, aware: true, noIPC: true}, "direct", "aware", []string{"unreachable-gpu"}},
	} {
		t.Run(name, func(t *testing.T) {
			c.ranks, c.perNode = 3, 2
			r := c.info(t)
			assert.Equal(t, []string{"host direct" + near, "host staged" + far, "cuda " + c.near + near, "cuda " + c.far + far}, routeLines(r))
			assert.Equal(t, c.advice, adviceIDs(r))
			assert.Len(t, r.Nodes[0].GPUs, c.gpus)
			assert.Equal(t, fmt.Sprint("uuid-0-", 1%c.gpus), r.Nodes[0].GPUs[*r.Ranks[1].GPU].UUID)
			assert.Equal(t, c.noIPC, strings.Contains(r.Routes[2].Reason, "CUDA IPC failed"), r.Routes[2].Reason)
		})
	}
}

func TestGPUsAreListedForRanksOnTheCPU(t *testing.T) {
	config, _ := cluster{ranks: 1, perNode: 1, gpus: 2}.config(t)
	config.Launch.Target = launch.CPU
	r, err := info(t, config)
	require.NoError(t, err)
	assert.Equal(t, []string{"host self [[0 0]]"}, routeLines(r))
	assert.Equal(t, []string{"unused-gpu"}, adviceIDs(r))
	assert.Contains(t, r.Text(false), "\n  driver 535.104.05, for CUDA up to 12.2\n  GPU 0: Simulator, 80.0 GiB, compute capability 9.0, uuid-0-0\n")
}

func TestAForcedRouteThatCannotWorkIsShownAndFails(t *testing.T) {
	config, said := cluster{ranks: 3, perNode: 2}.config(t)
	config.Launch.Route = route.Direct
	r, err := info(t, config)
	require.ErrorIs(t, err, ErrFailed)
	assert.Empty(t, said.list())
	assert.Equal(t, []string{"host none []"}, routeLines(r))
	assert.Contains(t, r.Routes[0].Reason, "different nodes")
	assert.Contains(t, adviceIDs(r), "forced-route")
}

func TestALargeJobIsSampledAndSummarised(t *testing.T) {
	const ranks = 40
	config, _ := cluster{ranks: ranks, perNode: 4, gpus: 4, aware: true}.config(t)
	r, err := info(t, config)
	require.NoError(t, err)
	var pairs []int
	for _, route := range r.Routes {
		pairs = append(pairs, len(route.Pairs))
	}
	assert.Equal(t, []int{3 * ranks, ranks, 3 * ranks, ranks}, pairs)
	text := r.Text(false)
	assert.Less(t, strings.Count(text, "\n"), 40)
	assert.Contains(t, text, " and 6 more\n")
	assert.Contains(t, text, "These are 160 of the 1560 pairs")
	assert.Contains(t, r.Text(true), "\nnode 9: ")
}

func TestReasonsLoseWhatNamesAPair(t *testing.T) {
	assert.Equal(t, "shared memory failed (readlink /proc/PID/fd/N: permission denied)",
		general("shared memory failed (rank 12: readlink /proc/4711/fd/9: permission denied)"))
}

func TestSendersAreFewAndDistinct(t *testing.T) {
	for _, c := range [][2]int{{1, 1}, {16, 4}, {17, 17}, {17, 1}, {50, 16}, {1000, 8}, {1000, 128}} {
		ranks, perNode := c[0], c[1]
		places := make([]transport.Place, ranks)
		for rank := range places {
			places[rank].Node = int32(rank / perNode)
		}
		for rank := 0; rank < ranks; rank += 1 + ranks/50 {
			from := senders(places, rank, false)
			here := min(perNode, ranks-rank/perNode*perNode)
			want := min(here-1, few-1) + min(1, ranks-here)
			if ranks <= few {
				want = ranks - 1
			}
			assert.Len(t, slices.Compact(slices.Sorted(slices.Values(from))), want, c)
			assert.Len(t, from, want, c)
			assert.NotContains(t, from, rank, c)
			assert.Len(t, senders(places, rank, true), ranks-1, c)
		}
	}
}

// pair returns the report of two processes with a GPU and a core each, which leaves nothing to advise.
func pair() (*Report, []account) {
	r := &Report{
		Version: Version{"v1.2.3", "go1.25.0", "linux/amd64", true}, Launch: "processes", Launcher: "srun",
		MPI:    MPI{Name: "MPICH 4.3", Path: "/lib/libmpi.so.12", ABI: "mpich", Threads: "multiple", CUDA: &CUDA{true, "it says so", []string{"yes"}}},
		Nodes:  []Node{{Name: "a", Driver: "535.1", CUDA: "12.2", GPUs: []GPU{{"u0", "G", "9.0", 8}, {"u1", "G", "9.0", 8}}}},
		Routes: []Route{{"host", "direct", "shared", true, [][2]int{{0, 1}, {1, 0}}}}, Advice: []Advice{{"id", "text"}},
	}
	for i := range 2 {
		r.Ranks = append(r.Ranks, Rank{Rank: i, Device: "cuda", GPU: &i, Visible: []int{0, 1}, Cores: fmt.Sprint(i), cores: []int{i}, process: i})
	}
	return r, make([]account, 2)
}

func TestAdviceFollowsTheFault(t *testing.T) {
	library := func(name, abi string, evidence ...string) func(*Report, []account) {
		return func(r *Report, _ []account) { r.MPI = MPI{Name: name, ABI: abi, CUDA: &CUDA{Evidence: evidence}} }
	}
	blind := func(a account) func(*Report, []account) {
		return func(r *Report, all []account) { r.Ranks[1], all[1] = Rank{Rank: 1, Device: "cpu"}, a }
	}
	for _, c := range []struct {
		id, text string
		change   func(*Report, []account)
	}{
		{"unaware-mpi", "OMPI_MCA_opal_cuda_support=1", library("Open MPI v5", "openmpi", "no")},
		{"unaware-mpi", "MPIR_CVAR_ENABLE_GPU=1", library("MPICH 4.0", "mpich", "no")},
		{"unaware-mpi", "MPICH_GPU_SUPPORT_ENABLED=1", library("CRAY MPICH version 8", "mpich")},
		{"unaware-mpi", "MVP_ENABLE_GPU=1", library("MVAPICH 4", "mpich", "no")},
		{"unaware-mpi", "no way to ask, so Ferry stages", library("Intel(R) MPI Library", "mpich")},
		{"unaware-mpi", "FERRY_MPI_LIB", library("MPICH 5.0", "standard")},
		{"thread-level", "FERRY_MPI_THREADS=serialized", func(r *Report, all []account) { r.MPI.PML, all[0].RDMA = "ob1", true }},
		{"mixed-mpi", "rank 1 differs", func(r *Report, _ []account) { r.Ranks[1].MPI = &MPI{CUDA: &CUDA{Aware: true}} }},
		{"missing-gpu", `CUDA_VISIBLE_DEVICES is ""`, blind(account{VisibleValue: new(string)})},
		{"missing-gpu", "--gpus-per-node", blind(account{Slurm: true})},
		{"missing-gpu", "FERRY_DEVICE=cuda", blind(account{Slurm: true, NoGPU: "cannot open shared object file"})},
		{"no-shared-memory", "Ranks 0 and 1", func(r *Report, _ []account) { r.Routes[0].Route = "staged" }},
		{"shared-cores", "only 1 core between", func(r *Report, _ []account) { r.Ranks[1].Cores = "0" }},
		{"unbound-ranks", "cores 0-1", func(r *Report, _ []account) {
			r.Ranks[0].Cores, r.Ranks[1].Cores, r.Ranks[0].cores = "0-1", "0-1", []int{0, 1}
		}},
	} {
		r, all := pair()
		require.Empty(t, advise(r, all))
		c.change(r, all)
		advice := advise(r, all)
		require.Len(t, advice, 1, c.text)
		assert.Equal(t, c.id, advice[0].ID)
		assert.Contains(t, advice[0].Text, c.text)
	}
}

func TestALowerThreadLevelIsAdvisedOnlyWhereItMayBringUCX(t *testing.T) {
	for _, c := range []struct {
		threads, pml string
		rdma         bool
	}{{"multiple", "ucx", true}, {"multiple", "cm", true}, {"serialized", "ob1", true}, {"multiple", "ob1", false}} {
		r, all := pair()
		r.MPI.Threads, r.MPI.PML, all[0].RDMA = c.threads, c.pml, c.rdma
		assert.Empty(t, advise(r, all), c)
	}
}

// Scripts rely on these names.
func TestTheJSONKeepsItsFormat(t *testing.T) {
	r, _ := pair()
	r.Forced, r.MPI.Mpirun, r.MPI.Error, r.Nodes[0].NoGPU, r.Ranks[1].MPI = "direct", "mpirun", "none", "why", &MPI{Name: "other"}
	r.MPI.PML, r.NCCL = "ucx", NCCL{"2.28.9", "why"}
	text, err := json.Marshal([]any{r, Result{"staged", "host", "bound", "small", 8, 2, Failed, "why"}})
	require.NoError(t, err)
	assert.JSONEq(t, `[{
		"nccl": {"version": "2.28.9", "error": "why"},
		"version": {"ferry": "v1.2.3", "go": "go1.25.0", "platform": "linux/amd64", "cgo": true},
		"launch": "processes", "launcher": "srun", "forced": "direct",
		"mpi": {"name": "MPICH 4.3", "path": "/lib/libmpi.so.12", "abi": "mpich", "mpirun": "mpirun", "error": "none",
			"threads": "multiple", "pml": "ucx", "cuda": {"aware": true, "reason": "it says so", "evidence": ["yes"]}},
		"nodes": [{"name": "a", "driver": "535.1", "cuda": "12.2", "no_gpu": "why", "gpus": [
			{"uuid": "u0", "name": "G", "compute_capability": "9.0", "memory_bytes": 8},
			{"uuid": "u1", "name": "G", "compute_capability": "9.0", "memory_bytes": 8}]}],
		"ranks": [
			{"rank": 0, "node": 0, "device": "cuda", "gpu": 0, "visible_gpus": [0, 1], "cores": "0"},
			{"rank": 1, "node": 0, "device": "cuda", "gpu": 1, "visible_gpus": [0, 1], "cores": "1", "mpi": {"name": "other"}}],
		"routes": [{"memory": "host", "route": "direct", "reason": "shared", "same_node": true, "pairs": [[0, 1], [1, 0]]}],
		"advice": [{"id": "id", "text": "text"}]
	}, {
		"route": "staged", "memory": "host", "operation": "bound", "size": "small", "bytes": 8, "pairs": 2, "status": "failed", "reason": "why"
	}]`, string(text))
}
