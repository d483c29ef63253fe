package mpi

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// envOf returns the environment that holds the space-separated assignments.
func envOf(assignments string) environment {
	vars := make(map[string]string)
	for _, a := range strings.Fields(assignments) {
		name, value, _ := strings.Cut(a, "=")
		vars[name] = value
	}
	return func(name string) string { return vars[name] }
}

const (
	batchEnv = "SLURM_JOB_ID=7 SLURM_NTASKS=8 SLURM_PROCID=0 SLURM_LOCALID=0 "
	stepEnv  = batchEnv + "SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=4 "
	loneEnv  = stepEnv + "SLURM_STEP_NUM_TASKS=1 "
)

func TestLauncher(t *testing.T) {
	const (
		pty    = loneEnv + "SLURM_PTY_PORT=4000 PMIX_RANK=0 "
		ompi   = "OMPI_COMM_WORLD_SIZE=3 PMIX_RANK=0"
		hydra  = "PMI_RANK=0 PMI_SIZE=3 MPI_LOCALNRANKS=3"
		shasta = "PALS_RANKID=0 PALS_SPOOL_DIR=/var/spool/slurmd/mpi_cray_shasta/7.0 "
	)
	type job struct {
		name   string
		ranks  int // that the world must have
		family ABI
		strict bool
	}
	mpirun, mpiexec := job{"Open MPI's mpirun", 3, OpenMPI, true}, job{"MPICH's mpiexec", 3, MPICH, true}
	for _, c := range []struct {
		name, env string
		seen      slurmEvidence
		want      job
	}{
		{name: "nothing"},
		{name: "settings alone", env: "OMPI_MCA_btl=self OMPI_ALLOW_RUN_AS_ROOT=1 PMIX_MCA_gds=hash"},
		{name: "sbatch", env: batchEnv},
		{name: "sbatch with a step", env: loneEnv + "SLURM_STEP_ID=-5"},
		{name: "salloc", env: loneEnv + "SLURM_STEP_ID=4294967290 PMIX_RANK=0"},
		{name: "salloc on a Cray", env: loneEnv + shasta + "SLURM_STEP_ID=4294967290"},
		{name: "srun --pty", env: pty},
		{name: "a shell of several tasks", env: stepEnv + "PMIX_RANK=0", seen: slurmEvidence{inShell: true}},
		{name: "one task with no PMI", env: loneEnv},
		{name: "one task with PMIx", env: loneEnv + "PMIX_RANK=0", want: job{srun, 1, OpenMPI, false}},
		{name: "one task's second program", env: loneEnv + "PMIX_RANK=0", seen: slurmEvidence{spentPMI: true}, want: job{ranks: 1}},
		{name: "Open MPI", env: ompi, want: mpirun},
		{name: "Open MPI in a Slurm step", env: stepEnv + ompi, seen: slurmEvidence{inShell: true}, want: mpirun},
		{name: "Hydra", env: hydra, want: mpiexec},
		{name: "Hydra in a Slurm shell", env: pty + hydra, want: mpiexec},
		{name: "Hydra with a port", env: "PMI_ID=0 MPI_LOCALNRANKS=3", want: mpiexec},
		{name: "MVAPICH", env: "MV2_COMM_WORLD_SIZE=2", want: job{"MVAPICH's mpirun", 2, MPICH, true}},
		{name: "srun", env: stepEnv, want: job{srun, 4, 0, false}},
		{name: "srun from a Slurm shell", env: stepEnv + "SLURM_PTY_PORT=4000", want: job{srun, 4, 0, false}},
		{name: "srun with PMIx", env: stepEnv + "PMIX_RANK=1", want: job{srun, 4, OpenMPI, false}},
		{name: "srun with PMI-2", env: stepEnv + "PMI_RANK=1 PMI_SIZE=4", want: job{srun, 4, MPICH, false}},
		{name: "srun with PMI-2 from a step with PMIx", env: stepEnv + "PMIX_RANK=0 PMI_RANK=1 SLURM_MPI_TYPE=pmi2", want: job{srun, 4, MPICH, false}},
		{name: "srun on a Cray", env: stepEnv + shasta, want: job{srun, 4, MPICH, false}},
		{name: "PALS", env: stepEnv + "PALS_RANKID=0 PMI_SIZE=6", want: job{"PALS mpiexec", 6, MPICH, false}},
		{name: "PALS with no size", env: "PALS_RANKID=0 PALS_LOCAL_SIZE=2", want: job{"PALS mpiexec", 2, MPICH, false}},
		{name: "ALPS", env: "ALPS_APP_PE=4", want: job{"aprun", 5, MPICH, false}},
		{name: "Flux", env: stepEnv + "FLUX_TASK_RANK=0 FLUX_JOB_SIZE=2", want: job{"flux run", 2, 0, false}},
		{name: "PMIx", env: "PMIX_RANK=2", want: job{"a PMIx launcher", 3, OpenMPI, false}},
		{name: "PMI with a bad size", env: "PMI_RANK=0 PMI_SIZE=many", want: job{"a PMI launcher", 1, MPICH, false}},
		{name: "forced", env: "FERRY_LAUNCH=MPI", want: job{name: "FERRY_LAUNCH=mpi"}},
		{name: "forced in a shell", env: pty + "FERRY_LAUNCH=mpi", seen: slurmEvidence{true, true}, want: job{srun, 1, OpenMPI, false}},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := envOf(c.env).job(c.seen)
			assert.Equal(t, c.want, job{got.Name, max(got.Size, got.least), got.family, got.strict})
		})
	}
}

func TestTheLocalRankIsThatOfTheInnermostLauncher(t *testing.T) {
	const unknown = -1
	for env, want := range map[string]int{
		"": unknown, batchEnv: unknown, "PMIX_RANK=2": unknown, stepEnv + "SLURM_LOCALID=-2": unknown,
		stepEnv + "SLURM_LOCALID=1":                                     1,
		stepEnv + "OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_LOCAL_RANK=1": 1,
		stepEnv + "PMI_RANK=7 MPI_LOCALNRANKS=4 MPI_LOCALRANKID=3":      3,
		stepEnv + "PALS_RANKID=6 PALS_LOCAL_RANKID=2":                   2,
		stepEnv + "PALS_RANKID=6":                                       unknown,
	} {
		e := envOf(env)
		got, known := e.localRank(e.job(slurmEvidence{}))
		assert.Equal(t, []any{max(want, 0), want != unknown}, []any{got, known}, env)
	}
}

func TestSonames(t *testing.T) {
	assert.Equal(t, []string{"libmpi.so.40", "libmpi_abi.so.1"}, sonames(Launch{family: OpenMPI, strict: true}))
	assert.NotContains(t, sonames(Launch{family: MPICH, strict: true}), "libmpi.so.40")

	loose := sonames(Launch{family: MPICH})
	assert.Equal(t, "libmpi.so.12", loose[0])
	assert.ElementsMatch(t, sonames(Launch{}), loose)
}

func TestSearchBesideLauncher(t *testing.T) {
	root := t.TempDir()
	create := func(path string) string {
		path = filepath.Join(root, path)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, nil, 0o600))
		return path
	}
	create("other/lib/libmpi.so.40")
	shell := create("other/bin/bash")
	proxy, want := create("mpich/bin/hydra_pmi_proxy"), create("mpich/lib64/libmpi.so.12")
	names := sonames(Launch{})

	assert.Equal(t, want, findFile(launcherDirs([]string{shell, proxy}, envOf("")), names))
	assert.Empty(t, findFile(launcherDirs([]string{shell}, envOf("")), names))
	assert.Equal(t, []string{"/ompi/lib"}, launcherDirs(nil, envOf("OMPI_LIBDIR_LOC=/ompi/lib")))
}

func TestSearchOrder(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	for _, command := range []string{"module/bin/mpicc", "system/bin/mpirun"} {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(root, command)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(root, command), nil, 0o600))
	}
	env := envOf(strings.ReplaceAll("LD_LIBRARY_PATH=/ld CRAY_LD_LIBRARY_PATH=/cray PATH=@/none:@/module/bin:@/system/bin", "@", root))
	named := []string{"/ld", "/cray"}
	assert.Equal(t, append(named, dirsBeside(root+"/module/bin/mpicc")...), searchDirs([]string{"/usr/sbin/slurmstepd"}, env))
	assert.Equal(t, append(dirsBeside("/own/bin/orted"), named...), searchDirs([]string{"/own/bin/orted"}, env))
}

func TestParentOf(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("there is no /proc")
	}
	assert.Equal(t, process(os.Getppid()), process(os.Getpid()).parent())
	assert.Zero(t, process(-1).parent())
}
