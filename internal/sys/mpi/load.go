package mpi

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
)

// Library is the process's MPI library.
type Library struct {
	name, path string
	abi        ABI
	family     ABI    // whose code it is: OpenMPI or MPICH, even behind the standard ABI; 0 if unknown
	launch     Launch // the zero value without a launcher

	table
	fns            [numFunctions]uintptr
	toInt, fromInt uintptr // the addresses of commToInt and commFromInt, or 0

	state atomic.Uint32

	mu         sync.Mutex  // serialises calls below MPI_THREAD_MULTIPLE, and guards the next fields
	mainThread chan func() // work for the thread that called MPI_Init_thread, if Init did
	mainCUDA   CUDAContext // current in that, and in MPI_Finalize
	private    atomic.Bool // Init did, and the program has no handle
	finalizing bool        // Finalize is inside MPI_Finalize

	keeping sync.Mutex // guards keepers, and the clearing of private
	keepers int

	probing sync.Mutex // held while CommF2C has the error handlers swapped

	topologies    sync.Once // see LoadTopologies
	topologiesErr error
}

// Load returns the process's MPI library, loading it the first time. It takes the first of:
//
//  1. an MPI that is in the process already, as in a cgo program that links one;
//  2. the library that FERRY_MPI_LIB names;
//  3. a library that fits the launcher: beside the launcher; on LD_LIBRARY_PATH or CRAY_LD_LIBRARY_PATH;
//     beside the MPI commands on PATH, if the launcher is not an MPI's own; or the system's.
//
// A library of the wrong family for the launcher is an error. Load leaves Go's signal handlers
// in place, and does not initialise MPI.
func Load() (*Library, error) { return loadOnce() }

var loadOnce = sync.OnceValues(func() (*Library, error) {
	return loadFor(environment(os.Getenv).job(slurmProcesses())) // not Launcher: FERRY_LAUNCH=goroutines leaves FromMPI its job
})

func loadFor(launch Launch) (l *Library, err error) {
	if !supported {
		return nil, fmt.Errorf("mpi: %w: MPI needs a build with CGO_ENABLED=1 for linux/amd64 or linux/arm64, "+
			"and this one for %s/%s is not", errors.ErrUnsupported, runtime.GOOS, runtime.GOARCH)
	}
	keepSignals(func() { l, err = load(launch) })
	return l, err
}

func load(launch Launch) (*Library, error) {
	var noGTL error
	if !resident() {
		dirs := searchDirs(launch.executables(), os.Getenv)
		noGTL = openGTL(dirs)
		if err := open(launch, dirs); err != nil {
			return nil, fmt.Errorf("mpi: %w", err)
		}
	}
	l := &Library{launch: launch}
	if err := l.identify(); err != nil {
		return nil, fmt.Errorf("mpi: %w; %s", err, advice)
	}
	if err := l.resolve(); err != nil {
		return nil, fmt.Errorf("mpi: %w; %s", err, advice)
	}
	if err := cmp.Or(l.checkLauncher(), l.checkGTL(noGTL)); err != nil {
		return nil, err
	}
	return l, nil
}

// Name returns the library's name and version, such as "Open MPI v4.1.4" or "MPICH 4.0.2".
func (l *Library) Name() string { return l.name }

// Path returns the file that the library came from.
func (l *Library) Path() string { return l.path }

// ABI returns the binary interface that the library has.
func (l *Library) ABI() ABI { return l.abi }

// identify finds out what was loaded, with the calls that MPI allows before MPI_Init.
func (l *Library) identify() error {
	getVersion := dlsym(marker)
	if getVersion == 0 {
		return fmt.Errorf("the MPI library has no %s, so it is older than MPI 3", marker)
	}
	version := readText(getVersion, maxVersion)
	l.name, l.path = shortName(version), fileOf(getVersion)

	switch {
	case dlsym("ompi_mpi_comm_world") != 0 || strings.HasPrefix(version, "Open MPI"):
		l.family = OpenMPI
	case dlsym("MPIR_Dup_fn") != 0 || strings.Contains(version, "MPICH"):
		l.family = MPICH
	}
	l.abi = l.family
	// An MPI 5 library has this function whatever its ABI, and answers -1 for its own.
	if fn := dlsym("MPI_Abi_get_version"); fn != 0 {
		switch major := cInt(invoke(newFrame(fn, 2)).out[0]); {
		case major == 1:
			l.abi = Standard
		case major > 1:
			return fmt.Errorf("%s has version %d of the standard ABI, and only version 1 is supported", l.describe(), major)
		}
	}
	if l.abi == 0 {
		return fmt.Errorf("%s has none of the supported ABIs: Open MPI's, MPICH's and the standard one", l.describe())
	}
	return nil
}

// shortName cuts the text of MPI_Get_library_version down to a name and a version.
func shortName(version string) string {
	name, _, _ := strings.Cut(strings.TrimSpace(version), "\n")
	name, _, _ = strings.Cut(name, ",")
	if label, value, ok := strings.Cut(name, ":"); ok {
		// "MPICH Version: 4.0.2", but "MPI VERSION : CRAY MPICH version 8.1.4".
		name = value
		if product, ok := strings.CutSuffix(strings.TrimSpace(label), " Version"); ok {
			name = product + " " + value
		}
	}
	return strings.Join(strings.Fields(name), " ")
}

func (l *Library) describe() string { return l.name + " (" + l.path + ")" }

// resolve looks up the functions and handles of the library's ABI.
func (l *Library) resolve() error {
	var missing []string
	find := func(name string) uintptr {
		addr := dlsym(name)
		if addr == 0 {
			missing = append(missing, name)
		}
		return addr
	}
	l.table = tables[l.abi]
	for f, name := range &functionNames {
		l.fns[f] = find(name)
	}
	if l.symbols != nil {
		handles := l.handles.all()
		for i, name := range l.symbols.all() {
			*handles[i] = find(*name)
		}
	}
	if l.commToInt != "" {
		l.toInt, l.fromInt = find(l.commToInt), find(l.commFromInt)
	}
	if missing != nil {
		return fmt.Errorf("%s lacks %s", l.describe(), strings.Join(missing, ", "))
	}
	return nil
}

// checkLauncher returns an error if the library can't work with the launcher.
func (l *Library) checkLauncher() error {
	if l.Initialized() && !l.Finalized() {
		return l.checkWorld() // the program started MPI itself, so there is no need to guess
	}
	if l.launch.strict && l.family != 0 && l.family != l.launch.family {
		role := "started this process"
		if l.launch.executable != "" {
			role = "would start the job"
		}
		return fmt.Errorf("mpi: %s %s, but the library is %s, of another family; %s", l.launch.Name, role, l.describe(), advice)
	}
	// Open MPI would abort. A build that links Slurm's own PMI library needs no variable, so the user may insist.
	if e := environment(os.Getenv); l.launch.Name == srun && l.family == OpenMPI && e.familyOfPMI() == 0 && e.mode() != mpiMode {
		return fmt.Errorf("mpi: srun offers no PMI that %s can start with; %s", l.describe(), l.launch.remedy())
	}
	return nil
}

// checkWorld returns an error if MPI_COMM_WORLD is less than the launcher started. A library that
// can't talk to the launcher quietly makes each process a world of one.
func (l *Library) checkWorld() error {
	size, err := l.World().Size()
	if err != nil {
		return err
	}
	if size >= max(l.launch.Size, l.launch.least) {
		return nil
	}
	started := strconv.Itoa(l.launch.Size)
	if l.launch.Size == 0 {
		started = "at least " + strconv.Itoa(l.launch.least)
	}
	return fmt.Errorf("mpi: %s started %s processes, but %s sees a world of %d, so the two don't fit together; %s",
		l.launch.Name, started, l.describe(), size, l.launch.remedy())
}

// remedy says what to do about a library that can't talk to the launcher.
func (launch Launch) remedy() string {
	const apart = "; or, to run each process by itself, set " + modeVariable + "=" + goroutineMode
	if launch.Name == srun {
		return "give srun the --mpi option that the library needs (pmix for Open MPI, pmi2 for MPICH, cray_shasta for Cray's); or " + advice + apart
	}
	return advice + apart
}
