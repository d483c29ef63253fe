package mpi

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const srun = "srun"

// slurmOwnsStep reports whether the step is one of Slurm's own, such as the shell of salloc.
func (e environment) slurmOwnsStep() bool {
	// Those have the highest 32-bit numbers, which some versions print as negative.
	const firstReserved = 0xfffffff0
	step, err := strconv.ParseInt(e("SLURM_STEP_ID"), 10, 64)
	return err == nil && (step < 0 || step >= firstReserved)
}

// slurmIsPALS reports whether the variables of PALS come from srun --mpi=cray_shasta.
func (e environment) slurmIsPALS() bool {
	return strings.Contains(e("PALS_SPOOL_DIR"), "mpi_cray_shasta")
}

// familyOfStep is familyOfPMI under srun. A step inherits the variables of the one that it was
// started from, so its --mpi goes first, where Slurm tells that.
func (e environment) familyOfStep() ABI {
	switch plugin := e("SLURM_MPI_TYPE"); {
	case strings.HasPrefix(plugin, "pmix"):
		return OpenMPI
	case plugin == "pmi2" || e.slurmIsPALS():
		return MPICH
	}
	return e.familyOfPMI()
}

// slurmEvidence is what the variables of a step do not tell.
type slurmEvidence struct {
	// inShell says that the process comes from a batch script or an interactive shell. Those can
	// have all the variables of a task, but no other task runs their commands.
	inShell bool
	// spentPMI says that the step's PMI, which serves one MPI_Init, has had that.
	spentPMI bool
}

// slurmProcesses looks only once, so that this process's own MPI_Init changes nothing.
var slurmProcesses = sync.OnceValue(func() (seen slurmEvidence) {
	e := environment(os.Getenv)
	launch := e.launcher()
	if launch.Name != srun {
		return seen
	}
	// A command that has been put in the background may no longer descend from the task.
	seen.inShell = slices.ContainsFunc(append(ancestors(), process(e.size("SLURM_TASK_PID"))), func(p process) bool {
		return runsBatchScript(p.commandLine()) || e.has("SLURM_PTY_PORT") && p != process(os.Getpid()) && p.controlsJobs()
	})
	if launch.family == OpenMPI {
		_, err := os.Stat(e.pmixMark())
		seen.spentPMI = err == nil
	} else if e.has("PMI_FD") {
		seen.spentPMI = hungUp(e.size("PMI_FD"))
	}
	return seen
})

// runsBatchScript reports whether a command line is that of a batch script, or of its slurmstepd.
func runsBatchScript(line []string) bool {
	return slices.ContainsFunc(line, func(word string) bool {
		return strings.HasSuffix(word, "/slurm_script") || strings.HasPrefix(word, "slurmstepd: ") && strings.Contains(word, ".batch")
	})
}

// pmixMark returns the file by which a program tells later ones that it has used the step's PMIx,
// as nothing else shows that. Slurm removes its folder with the step. Without a folder it is empty.
func (e environment) pmixMark() string {
	dir := e("PMIX_SERVER_TMPDIR")
	if dir == "" {
		return ""
	}
	return filepath.Join(dir, "ferry-"+e("PMIX_NAMESPACE"))
}

// notePMISpent follows MPI_Init.
func (launch Launch) notePMISpent() {
	if launch.Name == srun && launch.Size == 1 && launch.family == OpenMPI {
		_ = os.WriteFile(environment(os.Getenv).pmixMark(), nil, 0o600) // without it, a later program tries MPI
	}
}
