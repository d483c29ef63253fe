package diagnose

// Report is what a job gets. Its lists are never null.
type Report struct {
	Version Version `json:"version"`
	// Launch is "goroutines" or "processes", and Launcher names what started the latter.
	Launch   string `json:"launch"`
	Launcher string `json:"launcher,omitempty"`
	// Forced is the route that is forced, if any.
	Forced string `json:"forced,omitempty"`
	// MPI is that of rank 0, or for goroutine ranks the one that a job would load.
	MPI MPI `json:"mpi"`
	// NCCL is that of rank 0.
	NCCL   NCCL     `json:"nccl"`
	Nodes  []Node   `json:"nodes"`
	Ranks  []Rank   `json:"ranks"`
	Routes []Route  `json:"routes"`
	Advice []Advice `json:"advice"`
}

// MPI describes a library.
type MPI struct {
	Name string `json:"name,omitempty"`
	Path string `json:"path,omitempty"`
	// ABI is "openmpi", "mpich" or "standard".
	ABI string `json:"abi,omitempty"`
	// Mpirun is the launcher on PATH that the library was picked for, if no launcher started the program.
	Mpirun string `json:"mpirun,omitempty"`
	// Error says why there is no library.
	Error string `json:"error,omitempty"`

	// Only a running library tells the rest.

	// Threads is "single", "funneled", "serialized" or "multiple".
	Threads string `json:"threads,omitempty"`
	// PML is the layer that Open MPI sends messages by, such as "ucx" or "ob1".
	PML  string `json:"pml,omitempty"`
	CUDA *CUDA  `json:"cuda,omitempty"`
}

// NCCL is the version of that library, or why there is none.
type NCCL struct {
	Version string `json:"version,omitempty"`
	Error   string `json:"error,omitempty"`
}

// CUDA says whether an MPI takes device pointers.
type CUDA struct {
	Aware  bool   `json:"aware"`
	Reason string `json:"reason"`
	// Evidence holds the library's answers. It is empty if the library takes no such question.
	Evidence []string `json:"evidence"`
}

// Node is a machine.
type Node struct {
	Name string `json:"name"`
	// Driver is the version of the NVIDIA driver, and CUDA the newest version of CUDA that it runs.
	Driver string `json:"driver,omitempty"`
	CUDA   string `json:"cuda,omitempty"`
	// GPUs holds those that any of the node's ranks sees. If there are none, NoGPU says why.
	GPUs  []GPU  `json:"gpus"`
	NoGPU string `json:"no_gpu,omitempty"`
}

// GPU is a GPU, or a MIG instance of one.
type GPU struct {
	UUID       string `json:"uuid"`
	Name       string `json:"name"`
	Capability string `json:"compute_capability"`
	Bytes      int    `json:"memory_bytes"`
}

// Rank says where a rank runs.
type Rank struct {
	Rank int `json:"rank"`
	// Node is an index into the report's nodes.
	Node int `json:"node"`
	// Device is "cpu" or "cuda". GPU and Visible are indices into the node's GPUs:
	// the rank's own, and those that it sees, in the order of their CUDA ordinals.
	Device  string `json:"device"`
	GPU     *int   `json:"gpu,omitempty"`
	Visible []int  `json:"visible_gpus"`
	// Cores lists those that the rank may run on, such as "0-3,8". It is empty where that is unknown.
	Cores string `json:"cores,omitempty"`
	// MPI is the rank's library, if that differs from the report's.
	MPI *MPI `json:"mpi,omitempty"`

	process int
	cores   []int
}

// Route is the pairs of ranks that take one route, for one reason.
type Route struct {
	// Memory is "host" or "cuda", at both ends.
	Memory string `json:"memory"`
	// Route is "self", "direct", "aware", "staged" or "nccl", or "none" if the forced route cannot work.
	Route    string `json:"route"`
	Reason   string `json:"reason"`
	SameNode bool   `json:"same_node"`
	// Pairs holds the sender and the receiver of each.
	Pairs [][2]int `json:"pairs"`
}

// noRoute is the Route of a probe that the forced route refused.
const noRoute = "none"

// Advice is something that would make the job faster.
type Advice struct {
	// ID stays the same from version to version, as Text need not.
	ID   string `json:"id"`
	Text string `json:"text"`
}
