//go:build linux && cgo

package launch_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// slurm is a cluster with one of its MPIs, and the program "job".
type slurm struct {
	plugin string // for srun's --mpi
	lib    library
	job    string
}

// What the job "count" prints on each rank.
const (
	onGoroutines = "counted 5 ranks"
	alone        = "counted 1 ranks"
	together     = "counted 3 ranks"
)

// FERRY_TEST_SLURM has, for each MPI, its plugin and its mpirun.
func TestSlurm(t *testing.T) {
	lines := commandLines(t, "FERRY_TEST_SLURM", "slurm")
	job := build(t, "job")
	for _, line := range lines {
		s := slurm{plugin: line[0], job: job}
		s.lib = libraryOf(t, s.srun(), job)
		t.Run(s.lib.name, func(t *testing.T) {
			require.Equal(t, libraryOf(t, line[1:], job), s.lib, "srun and mpirun get the same library")
			for name, test := range map[string]func(*testing.T){
				"a job":             s.testJob,
				"a shell":           s.testShell,
				"a job with a pty":  s.testPty,
				"one task":          s.testOneTask,
				"FERRY_LAUNCH":      s.testForced,
				"the wrong plugin":  s.testWrongPlugin,
				"a module":          s.testModule,
				"the manual's file": s.testBatchScript,
			} {
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					test(t)
				})
			}
		})
	}
}

func (s slurm) srun(options ...string) launcher {
	return slices.Concat(launcher{"srun", "--quiet", "--mpi=" + s.plugin}, options)
}

// shell runs a line with $JOB and $MPI set, and returns its output.
func (s slurm) shell(t *testing.T, line string) string {
	t.Helper()
	return launcher(nil).succeed(t, "env", "JOB="+s.job, "MPI=--mpi="+s.plugin, "bash", "-ec", line)
}

// terminal runs a line on a terminal, types into that, and returns what it shows.
func (s slurm) terminal(t *testing.T, line, typed string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := launcher(nil).command(ctx, t, "env", "JOB="+s.job, "MPI=--mpi="+s.plugin, "script", "--quiet", "--return", "--command", line, "/dev/null")
	cmd.Dir = t.TempDir()
	keys, err := cmd.StdinPipe() // which stays open until the command has ended
	require.NoError(t, err)
	_, err = fmt.Fprint(keys, typed)
	require.NoError(t, err)
	out, err := cmd.CombinedOutput()
	require.NoError(t, ctx.Err(), "%v hangs:\n%s", cmd, out)
	require.NoError(t, err, "%s", out)
	return string(out)
}

func (s slurm) testJob(t *testing.T) {
	requireFromEachRank(t, s.srun().succeed(t, s.job, "count"), 1, together)
	requireFromEachRank(t, s.srun().succeed(t, "sh", "-c", s.job+" count; true"), 1, together)
	testAbort(t, s.srun(), s.job)
}

// The shell has all the variables of a task, and passes them on to a batch job.
func (s slurm) testShell(t *testing.T) {
	out := s.terminal(t, "srun $MPI -n 3 --pty bash --norc", strings.Join([]string{
		"$JOB count",
		`echo "$($JOB count)"`,
		"sh -c '$JOB count; true'",
		"sbatch --wait --output=batch --wrap='exec $JOB count'",
		"cat batch",
		"srun --overlap -n 3 $JOB count",
		"exit\n",
	}, " && "))
	requireCount(t, out, 4*5, onGoroutines)
	requireFromEachRank(t, out, 1, together)
}

// Only the first task's output is shown.
func (s slurm) testPty(t *testing.T) {
	requireCount(t, s.terminal(t, "srun $MPI -n 3 --pty $JOB count", ""), 1, together)
	requireCount(t, s.terminal(t, "srun $MPI -n 3 --pty sh -c 'timeout 50 $JOB count; true'", ""), 1, together)
}

func (s slurm) testOneTask(t *testing.T) {
	requireCount(t, s.shell(t, "FERRY_MPI_LIB="+s.lib.path+" srun -n 1 $JOB count"), 5, onGoroutines)
	out := s.shell(t, "srun $MPI -n 1 sh -ec '$JOB library; $JOB count; $JOB count'")
	requireCount(t, out, 1, s.lib.name)
	requireCount(t, out, 2, alone)
}

func (s slurm) testForced(t *testing.T) {
	requireFromEachRank(t, s.shell(t, "FERRY_LAUNCH=goroutines srun $MPI -n 3 sh -ec '$JOB count; $JOB count'"), 2*5, onGoroutines)
	requireCount(t, s.terminal(t, "srun $MPI -n 1 --pty bash --norc", "FERRY_LAUNCH=mpi $JOB count; exit\n"), 1, alone)
}

// With none of these can the library find the other ranks.
func (s slurm) testWrongPlugin(t *testing.T) {
	plugins := []string{"none", "cray_shasta"}
	if !s.lib.isOpenMPI() {
		plugins = append(plugins, "pmix")
	}
	for _, plugin := range plugins {
		out, code := s.srun("--mpi="+plugin).run(t, "env", "FERRY_MPI_LIB="+s.lib.path, s.job, "count")
		require.NotZero(t, code, out)
		require.NotContains(t, out, "counted")
		require.Contains(t, out, "give srun the --mpi option that the library needs")
	}
}

// The module sets only PATH.
func (s slurm) testModule(t *testing.T) {
	prefix, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	bin, lib := filepath.Join(prefix, "bin"), filepath.Join(prefix, "lib", filepath.Base(s.lib.path))
	require.NoError(t, os.Mkdir(bin, 0o700))
	require.NoError(t, os.Mkdir(filepath.Dir(lib), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(bin, "mpirun"), nil, 0o700))
	require.NoError(t, os.Symlink(s.lib.path, lib))
	loaded := slices.Concat(launcher{"env", "PATH=" + bin + ":" + os.Getenv("PATH")}, s.srun())
	require.Equal(t, lib, libraryOf(t, loaded, s.job).path)
}

func (s slurm) testBatchScript(t *testing.T) {
	manual, err := os.ReadFile("../../docs/cluster.md")
	require.NoError(t, err)
	script := regexp.MustCompile("(?s)```sh\n(#!/bin/bash\n#SBATCH .*?)```").FindSubmatch(manual)
	require.NotNil(t, script, "the manual has no batch script")
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "job.sh"), []byte(strings.ReplaceAll(string(script[1]), "=pmix", "="+s.plugin)), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "solver"), []byte("#!/bin/sh\nexec $JOB gpus\n"), 0o700))
	out := s.shell(t, "cd "+dir+"; trap 'cat slurm-*.out' EXIT; LD_LIBRARY_PATH="+standInCUDA(t)+" sbatch --wait --nodes=1 job.sh")
	for rank := range 4 {
		requireCount(t, out, 1, fmt.Sprintf("rank %d of 4 has GPU %d\n", rank, rank))
	}
}
