package main

var (
	petscSF         = peer{"PetscSF", "petscsf", ""}
	petscCG         = peer{"PETSc's CG", "petsc", ""}
	tpetra          = peer{"Tpetra", "tpetra", ""}
	fftw            = peer{"FFTW", "fftw", ""}
	pyTorch         = peer{"PyTorch", "pytorch", ""}
	cub             = peer{"CUB", "cub", ""}
	stdlib          = peer{"slices.Sort of a rank's own keys", "go", ""}
	goLoop          = peer{"the same sums in a Go loop", "go", "loop"}
	byHand          = peer{"MPI from C", "mpi", ""}
	computingByHand = peer{"MPI from C", "mpi", "computing"}
	unpipelined     = peer{"staging without a pipeline", "mpi", "staged"}
	alltoall        = peer{"CUDA-aware MPI_Alltoall", "mpi", "aware"}
	mirrors         = peer{"MPI_Alltoall on host mirrors", "mpi", "mirrors"}
	cudaQueued      = peer{"CUDA by hand", "cuda", "queued"}
	ncclQueued      = peer{"NCCL by hand", "nccl", "queued"}
	ncclGraph       = peer{"NCCL by hand", "nccl", "graph"}
	cudaGraph       = peer{"CUDA by hand", "cuda", "graph"}
)

var (
	hostDriven     = timeOfMode("Do and Allreduce", "host")
	allreduceValue = timeOfCase("AllreduceValue", "allreduce")
	indexLists     = timeOfCase("the same edges as index lists", "lists")
	denseGather    = timeOfCase("a gather of those cells into a dense array", "dense")
	// taskTimes are for goroutine ranks that wait by flags, as ranks with a GPU each do.
	taskTimes = timeAllowed(map[string]float64{
		"2 task/ring/queued/1KiB":   15,
		"2 task/ring/graph/1KiB":    5.5,
		"2 task/ring/queued/128KiB": 15,
		"2 task/ring/graph/128KiB":  8,
		"2 task/ring/queued/8MiB":   36,
		"2 task/ring/graph/8MiB":    34,
		"2 task/sum/queued/8B":      14,
		"2 task/sum/graph/8B":       4.5,
		"2 task/cg/queued/48x48x48": 70,
		"2 task/cg/graph/48x48x48":  30,
		"4 task/cube/graph/1KiB":    10,
		"4 task/cg/graph/48x48x48":  35,
	})
)

// Parts of what a comparison is of.
const (
	gpuProcesses   = `cuda \d+ processes auto `
	gpuGoroutines  = `cuda \d+ goroutines auto `
	gpuFlags       = `cuda \d+ goroutines auto\+flags `
	gpuAlone       = `cuda 1 \w+ \w+ `
	hostProcesses  = `cpu 2 processes auto `
	hostGoroutines = `cpu 2 goroutines auto `

	regular   = `(exchange/ring|halo/cube)`
	anyEdges  = `(exchange/(ring|random)|halo/cube)`
	computing = anyEdges + `-compute/bound/.*`
	large     = `(128KiB|\d+MiB)`
	tasks     = `task/\w+/(queued|graph)/.*`
)

var comparisons = []comparison{
	{title: "GPU, bound", of: gpuProcesses + regular + `/bound/.*`, measure: speedOf(petscSF), goal: atLeast(2.8)},
	{title: "GPU, bound, with a kernel between exchanges", of: gpuProcesses + computing, measure: speedOf(petscSF)},
	{title: "GPU, random edges", of: gpuProcesses + `exchange/random/.*`, measure: speedOf(petscSF)},
	{
		title: "GPU, unbound, up to 8 MiB", of: gpuProcesses + regular + `/unbound/(\d+KiB|[1-8]MiB)`,
		measure: speedOf(petscSF), goal: atLeast(1.2),
	},
	{title: "GPU, unbound, 128 MiB", of: gpuProcesses + `exchange/ring/unbound/128MiB`, measure: speedOf(petscSF), goal: atLeast(1.3)},
	{title: "GPU, aware route", of: `cuda \d+ processes aware ` + regular + `/bound/.*`, measure: timeOf(petscSF), goal: atMost(1.05)},
	{
		title: "GPU, staged route, 128 MiB", of: `cuda \d+ processes staged ` + regular + `/bound/128MiB`,
		measure: speedOf(unpipelined), goal: atLeast(1.5),
	},
	{
		title: "GPU, 4 goroutine ranks", of: `cuda 4 goroutines auto (` + regular + `/bound/1KiB|allreduce/scalar/.*)`,
		measure: microseconds, goal: atMost(40),
	},
	{title: "GPU, packing runs", of: gpuAlone + `pack/(gather-64B|(gather|scatter)-512B)/.*`, measure: shareOfCopy, goal: atLeast(90)},
	{title: "GPU, random gather", of: gpuAlone + `pack/gather-random/.*`, measure: speedOf(pyTorch), goal: atLeast(1)},
	{title: "GPU, random scatter", of: gpuAlone + `pack/scatter-random/.*`, measure: speedOf(pyTorch)},
	{title: "GPU, all local copies", of: gpuAlone + `(pack/|transpose/permute).*`, measure: shareOfCopy},
	{title: "GPU, filling 4,096 patches", of: gpuAlone + `patch/fill/bound/4096`, measure: indexLists, goal: atMost(1.25)},
	{title: "GPU, filling 4,096 patches", of: gpuAlone + `patch/fill/bound/4096`, measure: denseGather},
	{title: "GPU, overlap on the staged route", of: `cuda \d+ \w+ staged exchange/ring-overlap/.*`, measure: overlap, goal: atMost(1.25)},
	{title: "GPU, transposes", of: `cuda \d+ \w+ auto transpose/\w+/bound/.*`, measure: shareOfCopy},
	{title: "GPU, transposes", of: gpuProcesses + `transpose/\w+/bound/.*`, measure: speedOf(alltoall)},
	{title: "GPU, transposes", of: gpuProcesses + `transpose/\w+/bound/.*`, measure: speedOf(mirrors)},
	{title: "GPU, unbound transposes", of: gpuProcesses + `transpose/pencils/unbound/.*`, measure: timeOfMode("a bound one", "bound"), goal: atMost(2.5)},
	{title: "GPU, sorting pairs", of: gpuAlone + `sort/pairs/.*`, measure: timeOf(cub), goal: atMost(1.5)},
	{title: "GPU, sorting pairs on several ranks", of: `cuda [2-9] \w+ \w+ sort/pairs/.*`, measure: microseconds},

	{title: "GPU, a mesh's shared sum", of: gpuProcesses + `mesh/sum/bound/.*`, measure: speedOf(petscSF), goal: atLeast(3)},
	{title: "GPU, a mesh's shared sum on one rank", of: gpuAlone + `mesh/sum-local/bound/.*`, measure: timeOfCopy, goal: atMost(2.5)},

	{title: "GPU, tasks by flags", of: gpuFlags + tasks, measure: taskTimes, goal: atMost(1)},
	{title: "GPU, tasks by flags, queued", of: gpuFlags + `task/\w+/queued/.*`, measure: timeOf(cudaQueued)},
	{title: "GPU, tasks by flags, in a graph", of: gpuFlags + `task/\w+/graph/.*`, measure: timeOf(cudaGraph)},
	{title: "GPU, tasks in one context", of: gpuGoroutines + tasks, measure: taskTimes, goal: atMost(2)},
	{title: "GPU, tasks in one context", of: gpuGoroutines + tasks, measure: hostDriven, goal: atMost(1)},
	{title: "GPU, tasks between processes", of: gpuProcesses + tasks, measure: hostDriven, goal: atMost(1)},
	{title: "An iteration of CG", of: `\w+ \d+ processes auto task/cg/.*`, measure: speedOf(petscCG)},
	{title: "GPU, tasks by NCCL, queued", of: `cuda \d+ processes nccl task/\w+/queued/.*`, measure: timeOf(ncclQueued), goal: atMost(1.1)},
	{title: "GPU, tasks by NCCL, in a graph", of: `cuda \d+ processes nccl task/\w+/graph/.*`, measure: timeOf(ncclGraph), goal: atMost(1.1)},
	{title: "GPU, queuing behind a 20 ms kernel", of: gpuProcesses + `task/ring-behind/queued/.*`, measure: microseconds, goal: atMost(30)},
	{title: "GPU, queuing a task", of: `cuda .* ` + tasks, measure: allocations, goal: atMost(0), onlyMisses: true},

	{title: "Host, processes, from 128 KiB", of: hostProcesses + anyEdges + `/(bound|slices)/` + large, measure: speedOf(petscSF), goal: atLeast(1.3)},
	{title: "Host, processes, from 128 KiB", of: hostProcesses + anyEdges + `/(bound|slices)/` + large, measure: speedOf(tpetra), goal: atLeast(1.3)},
	{title: "Host, processes, 1 KiB", of: hostProcesses + anyEdges + `/(bound|slices)/1KiB`, measure: speedOf(petscSF), goal: atLeast(1)},
	{title: "Host, processes, 1 KiB", of: hostProcesses + anyEdges + `/(bound|slices)/1KiB`, measure: speedOf(tpetra), goal: atLeast(1)},
	{title: "Host, processes", of: hostProcesses + anyEdges + `/bound/.*`, measure: speedOf(byHand)},
	{title: "Host, processes, unbound, 1 KiB", of: hostProcesses + regular + `/unbound/1KiB`, measure: timeOf(petscSF), goal: atMost(1.5)},
	{title: "Host, processes, unbound, 1 KiB", of: hostProcesses + regular + `/unbound/1KiB`, measure: allocations, goal: atMost(0), onlyMisses: true},
	{title: "Host, processes, unbound", of: hostProcesses + anyEdges + `/unbound/.*`, measure: speedOf(petscSF)},
	{title: "Host, computing between exchanges", of: `cpu 2 \w+ auto ` + computing, measure: speedOf(petscSF)},
	{title: "Host, goroutines, from 128 KiB", of: hostGoroutines + anyEdges + `/(bound|slices)/` + large, measure: speedOf(petscSF), goal: atLeast(2.5)},
	{title: "Host, goroutines, 1 KiB", of: hostGoroutines + `exchange/ring/bound/1KiB`, measure: timeOf(petscSF), goal: atMost(1)},
	{title: "Host, a rank's own reverse with Sum", of: `cpu 1 \w+ auto reverse/\w+-local/.*`, measure: timeOf(goLoop), goal: atMost(1.5)},
	{title: "Host, a reverse with Sum between ranks", of: `cpu 2 \w+ auto reverse/.*`, measure: timeOf(goLoop), goal: atMost(1.5)},
	{title: "Host, filling 4,096 patches", of: `cpu .* patch/fill/bound/4096`, measure: indexLists},
	{title: "Host, transpose", of: `cpu 2 \w+ auto transpose/matrix/(bound|slices)/.*`, measure: speedOf(fftw), goal: atLeast(1)},
	{title: "Host, scalar Allreduce", of: hostProcesses + `allreduce/scalar/.*`, measure: timeOf(byHand), goal: atMost(1.5)},
	{title: "Host, vector Allreduce", of: hostProcesses + `allreduce/vector/.*`, measure: timeOf(byHand)},
	{title: "Host, Allreduce of 128 KiB", of: hostProcesses + `allreduce/vector/view/128KiB`, measure: timeOf(byHand), goal: atMost(1)},
	{title: "Host, collectives of a value", of: hostProcesses + `value/(allreduce-func|bcast|allgather|exscan)/.*`, measure: allreduceValue, goal: atMost(1.5)},
	{title: "Host, collectives of a value", of: hostProcesses + `value/.*`, measure: timeOf(byHand)},
	{title: "Host, Irecv, Isend and WaitAll of 24 bytes", of: hostProcesses + `message/ring/isend/24B`, measure: microseconds, goal: atMost(0.6)},
	{title: "Host, Irecv, Isend and WaitAll", of: hostProcesses + `message/.*`, measure: timeOf(byHand)},
	{title: "Host, a sender that computes for 200 ms", of: hostProcesses + `progress/\w+/computing/.*`, measure: delay, goal: atMost(50)},
	{title: "Host, a sender that computes for 200 ms", of: hostProcesses + `progress/\w+/computing/.*`, measure: timeOf(computingByHand)},
	{title: "Host, migrating 16 particles", of: hostProcesses + `migrate/.*/16`, measure: timeOf(byHand), goal: atMost(5)},
	{title: "Host, migrating 1,000 particles", of: hostProcesses + `migrate/.*/1000`, measure: timeOf(byHand), goal: atMost(1.5)},
	{title: "Host, migrating 100,000 particles", of: hostProcesses + `migrate/.*/100000`, measure: timeOf(byHand), goal: atMost(1.2)},
	{title: "Host, sorting keys", of: `cpu .* sort/keys/.*`, measure: speedOf(stdlib)},

	{title: "Host, a mesh's shared sum", of: hostProcesses + `mesh/sum/bound/.*`, measure: speedOf(petscSF), goal: atLeast(1.3)},
	{title: "A transpose in place", of: `.* transpose/\w+/in-place/.*`, measure: timeOfMode("one out of place", "bound"), goal: atMost(2.1)},
	{title: "Three staggered fields", of: `.* halo/staggered/bound/.*`, measure: timeOfCase("one field", "vector"), goal: atMost(1.3)},

	{title: "FromShared of a million IDs", of: `.* mesh/setup.*/shared/.*`, measure: timeOfMode("FromIDs", "ids"), goal: atMost(2)},
	{title: "FromShared of one ID on every item", of: `.* mesh/one-id/.*`, measure: timeOfCase("distinct IDs", "distinct"), goal: atMost(5)},
	{title: "Setting up a million edges", of: hostProcesses + `setup/\w+/host/1e6`, measure: speedOf(petscSF), goal: atLeast(3)},
	{title: "Setting up a million edges, with the first exchange", of: hostProcesses + `setup/.*-first/host/1e6`, measure: speedOf(petscSF)},
	{title: "Setting up a million edges", of: hostProcesses + `setup/.*/1e6`, measure: speedOf(tpetra)},
	{title: "Setting up ten million edges", of: `.* setup/.*`, measure: timeGrowth, goal: atMost(12)},
	{title: "Setting up ten million edges", of: `.* setup/.*`, measure: allocatedGrowth, goal: atMost(12), onlyMisses: true},
	{title: "Setting up ten million edges", of: `.* setup/.*`, measure: keptGrowth, goal: atMost(12), onlyMisses: true},
	{title: "Setting up 100,000 patches", of: `cpu .* patch/build/host/1e5`, measure: microseconds, goal: atMost(1e6)},
	{title: "Setting up 100,000 patches", of: `cpu .* patch/build/host/1e5`, measure: timeGrowth, goal: atMost(15)},
	// Launching a solver's own kernel is no part of the exchange.
	{title: "A bound exchange", of: `.* \w+/\w+/(bound|slices)/.*`, measure: allocations, goal: atMost(0), onlyMisses: true},
}
