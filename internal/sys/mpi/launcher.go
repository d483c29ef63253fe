package mpi

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"
)

const modeVariable = "FERRY_LAUNCH"

// The values of FERRY_LAUNCH.
const (
	autoMode      = "auto"
	mpiMode       = "mpi"
	goroutineMode = "goroutines"
)

// Launch describes the launcher that started this process.
type Launch struct {
	Name string // for messages, such as "Open MPI's mpirun" or "srun"
	Size int    // the number of processes that it started; 0 if unknown

	family ABI  // the family of libraries to look for first; 0 if there is no telling
	strict bool // no other family works with it

	localRank string // the variable with a process's number on its node; empty if there is none
	least     int    // where Size is unknown, a number that it is not below

	executable string // of a launcher that is not this process's ancestor, as it has not started it
}

// Launcher reports whether this process is to be a rank of an MPI job. Unless FERRY_LAUNCH decides,
// that is whether mpirun, mpiexec, srun or the like started it as one. A plain process in a batch
// script or an interactive shell is none.
//
// Nor is the only task of a Slurm step whose PMI an earlier program has used up. For that, Size is 1.
func Launcher() (Launch, bool) {
	e := environment(os.Getenv)
	if e.mode() == goroutineMode {
		return Launch{}, false
	}
	launch := e.job(slurmProcesses())
	return launch, launch.Name != ""
}

// CheckLaunchMode returns an error if FERRY_LAUNCH has no meaning, which Launcher takes as auto.
func CheckLaunchMode() error {
	switch environment(os.Getenv).mode() {
	case autoMode, mpiMode, goroutineMode:
		return nil
	}
	return fmt.Errorf("%s is %q, but must be one of %s, %s, %s", modeVariable, os.Getenv(modeVariable), autoMode, mpiMode, goroutineMode)
}

// LocalRank returns this process's number among those that a launcher started on its node, if the
// launcher tells that. It needs no MPI.
func LocalRank() (rank int, known bool) {
	e := environment(os.Getenv)
	return e.localRank(e.job(slurmProcesses()))
}

// FirstOnNode reports whether this is the first of a job's processes on its node. It needs no MPI,
// and says yes if there is no telling.
func FirstOnNode() bool {
	_, launched := Launcher()
	rank, _ := LocalRank()
	return !launched || rank == 0
}

// environment looks up a variable; it gives "" for one that is not set.
type environment func(name string) string

func (e environment) mode() string {
	return cmp.Or(strings.ToLower(strings.TrimSpace(e(modeVariable))), autoMode)
}

// job returns the launcher of the MPI job that this process is in. If there is none, it has no name.
func (e environment) job(seen slurmEvidence) Launch {
	launch := e.launcher()
	switch {
	case e.mode() == mpiMode:
		launch.Name = cmp.Or(launch.Name, modeVariable+"="+mpiMode)
	case launch.Name != srun:
	case seen.inShell, launch.Size == 1 && (launch.family == 0 || e.has("SLURM_PTY_PORT")):
		return Launch{}
	case launch.Size == 1 && seen.spentPMI:
		return Launch{Size: 1}
	}
	return launch
}

// launcher returns the launcher whose variables these are.
func (e environment) launcher() Launch {
	// An MPI's own launcher goes first: under a batch system it starts its daemons with that
	// system's launcher, whose variables the ranks inherit.
	switch {
	case e.has("OMPI_COMM_WORLD_SIZE"):
		return Launch{
			Name: "Open MPI's mpirun", Size: e.size("OMPI_COMM_WORLD_SIZE"), family: OpenMPI, strict: true,
			localRank: "OMPI_COMM_WORLD_LOCAL_RANK",
		}
	case e.has("MV2_COMM_WORLD_SIZE"):
		return Launch{
			Name: "MVAPICH's mpirun", Size: e.size("MV2_COMM_WORLD_SIZE"), family: MPICH, strict: true,
			localRank: "MV2_COMM_WORLD_LOCAL_RANK",
		}
	case e.has("PMI_RANK", "PMI_ID") && e.has("HYDI_CONTROL_FD", "MPI_LOCALNRANKS", "MPI_APPNUM"):
		return Launch{
			Name: "MPICH's mpiexec", Size: e.size("PMI_SIZE"), family: MPICH, strict: true,
			localRank: "MPI_LOCALRANKID", least: max(e.size("MPI_LOCALNRANKS"), e.size("PMI_ID")+1),
		}
	case e.has("PALS_RANKID") && !e.slurmIsPALS():
		return Launch{
			Name: "PALS mpiexec", Size: e.size("PMI_SIZE"), family: MPICH,
			localRank: "PALS_LOCAL_RANKID", least: max(e.size("PALS_LOCAL_SIZE"), e.size("PALS_RANKID")+1),
		}
	case e.has("ALPS_APP_PE"):
		return Launch{Name: "aprun", family: MPICH, least: e.size("ALPS_APP_PE") + 1}
	case e.has("FLUX_TASK_RANK"):
		return Launch{Name: "flux run", Size: e.size("FLUX_JOB_SIZE"), family: e.familyOfPMI(), localRank: "FLUX_TASK_LOCAL_ID"}
	case e.slurmOwnsStep():
		return Launch{}
	case e.has("SLURM_STEP_ID") && e.has("SLURM_STEP_NUM_TASKS"):
		return Launch{Name: srun, Size: e.size("SLURM_STEP_NUM_TASKS"), family: e.familyOfStep(), localRank: "SLURM_LOCALID"}
	case e.has("PMIX_RANK"):
		return Launch{Name: "a PMIx launcher", family: OpenMPI, least: e.size("PMIX_RANK") + 1}
	case e.has("PMI_RANK"):
		return Launch{Name: "a PMI launcher", Size: e.size("PMI_SIZE"), family: MPICH, localRank: "PMI_LOCAL_RANK", least: e.size("PMI_RANK") + 1}
	}
	return Launch{}
}

func (e environment) localRank(launch Launch) (rank int, known bool) {
	rank, err := strconv.Atoi(e(launch.localRank))
	if err != nil || rank < 0 {
		return 0, false
	}
	return rank, true
}

// familyOfPMI guesses the family from the process manager interface that the launcher offers.
func (e environment) familyOfPMI() ABI {
	switch {
	case e.has("PMIX_RANK"):
		return OpenMPI
	case e.has("PMI_RANK"):
		return MPICH
	}
	return 0
}

// has reports whether any of the variables is set.
func (e environment) has(names ...string) bool {
	for _, name := range names {
		if e(name) != "" {
			return true
		}
	}
	return false
}

// size returns the variable as a positive number, or else 0.
func (e environment) size(name string) int {
	n, err := strconv.Atoi(e(name))
	if err != nil {
		return 0
	}
	return max(n, 0)
}
