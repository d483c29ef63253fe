//go:build linux && cgo

package launch_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/internal/test/testenv"
)

// standInCUDA returns a folder with a libcuda.so.1 that has no GPU behind it. Flags go to the compiler.
func standInCUDA(t *testing.T, flags ...string) string {
	t.Helper()
	dir := t.TempDir()
	tool(t, slices.Concat([]string{
		"cc", "-shared", "-fPIC", "-I../sys/cuda", "-Wl,-soname,libcuda.so.1", "-o", filepath.Join(dir, "libcuda.so.1"),
		"testdata/cuda.c", "testdata/cuda_rest.c",
	}, flags)...)
	return dir
}

func TestAutoTakesTheCPUOnlyIfThereIsNoGPU(t *testing.T) {
	skipUnderLauncher(t)
	job, current, old := build(t, "job"), standInCUDA(t), standInCUDA(t, "-DcuLaunchKernel=absent")
	const onCPU, onGPU, refused = "has GPU -1", "has GPU 0", "set FERRY_DEVICE=cpu"
	stub := onCPU
	if _, err := os.Stat("/dev/nvidiactl"); err == nil { // then the stub hides a real driver
		stub = refused
	}
	for _, c := range []struct{ name, driver, env, want, cause string }{
		{"a driver that works", current, "STAND_IN_INIT=0", onGPU, ""},
		{"no device", current, "STAND_IN_INIT=100", onCPU, ""},
		{"a count of none", current, "STAND_IN_GPUS=0", onCPU, ""},
		{"the toolkit's stub", current, "STAND_IN_INIT=34", stub, ""},
		{"a mismatch with the kernel", current, "STAND_IN_INIT=803", refused, "cuInit: the stand-in fails (CUDA_ERROR, 803)"},
		{"an unknown error", current, "STAND_IN_INIT=999", refused, "999"},
		{"an old driver", old, "STAND_IN_INIT=0", refused, "too old"},
		{"an old driver and no device", old, "STAND_IN_INIT=100", onCPU, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			out, code := launcher(nil).run(t, "env", "FERRY_DEVICE=", "LD_LIBRARY_PATH="+c.driver, c.env, job, "gpus")
			require.Equal(t, c.want == refused, code != 0, out)
			require.Contains(t, out, c.want)
			require.Contains(t, out, c.cause)
			require.Contains(t, launcher(nil).succeed(t, "env", "LD_LIBRARY_PATH="+c.driver, c.env, job, "gpus"), onCPU, "with FERRY_DEVICE=cpu")
		})
	}
}

// gpuJob runs jobs on the stand-in's GPUs.
type gpuJob struct {
	launcher
	job, driver, profiler string
}

func TestEachProcessTakesAGPU(t *testing.T) {
	all := launchers(t)
	j := gpuJob{job: build(t, "job"), driver: standInCUDA(t), profiler: filepath.Join(t.TempDir(), "profiler.so")}
	tool(t, "cc", "-shared", "-fPIC", "-o", j.profiler, "testdata/profiler.c", filepath.Join(j.driver, "libcuda.so.1"))
	for _, j.launcher = range all[:min(2, len(all))] { // later MPIs may have a use for the stand-in themselves
		t.Run(filepath.Base(j.launcher[0]), func(t *testing.T) {
			t.Run("before MPI starts", j.testBeforeInit)
			t.Run("on parts of the world", j.testParts)
			t.Run("in containers", j.testContainers)
			t.Run("while one is idle", j.testIdle)
			t.Run("or all fail", j.testFailure)
		})
	}
}

func (j gpuJob) line(words ...string) []string {
	return slices.Concat([]string{"env", "FERRY_DEVICE=auto", "LD_LIBRARY_PATH=" + j.driver}, words)
}

const (
	noLocalRank = "OMPI_COMM_WORLD_LOCAL_RANK= MPI_LOCALRANKID="
	idleWarning = "ranks share a GPU while another is idle"
)

// script returns the line of a job that a shell starts, with the given words before it.
func (j gpuJob) script(before, what string) []string {
	return j.line("sh", "-c", before+" "+j.job+" "+what)
}

func (j gpuJob) testBeforeInit(t *testing.T) {
	for what, first := range map[string]int{"gpus": 0, "stream": 1} {
		out := j.succeed(t, j.line("LD_PRELOAD="+j.profiler, j.job, what)...)
		for rank := range ranks {
			requireCount(t, out, 1, fmt.Sprintf("MPI starts on GPU %d\n", first+rank))
			requireCount(t, out, 1, fmt.Sprintf("rank %d of 3 has GPU %d\n", rank, first+rank))
			requireCount(t, out, 1, fmt.Sprintf("MPI ends on GPU %d\n", first+rank))
		}
		requireFromEachRank(t, out, first, "asked for a stream")
		require.NotContains(t, out, idleWarning)
	}
}

func (j gpuJob) testParts(t *testing.T) {
	out := j.succeed(t, j.line(j.job, "parts")...)
	for rank := range ranks {
		requireCount(t, out, 1, fmt.Sprintf("process %d has GPUs [%[1]d %[1]d %[1]d]", rank))
	}
	require.NotContains(t, out, idleWarning)

	// The first communicator is then all that there is to go by.
	out = j.succeed(t, j.script(noLocalRank, "parts")...)
	for rank := range ranks {
		requireCount(t, out, 1, fmt.Sprintf("process %d has GPUs [%[2]d %[2]d %[2]d]", rank, rank%2))
	}
	requireCount(t, out, 1, idleWarning)
}

func (j gpuJob) testContainers(t *testing.T) {
	if out, err := exec.CommandContext(t.Context(), "unshare", "--uts", "true").CombinedOutput(); err != nil {
		testenv.Missing(t, "namespaces", fmt.Sprintf("unshare --uts: %v: %s", err, out))
	}
	// Such names resolve with no name server.
	const named = `exec unshare --uts sh -c 'hostname 127.0.1.$((1$OMPI_COMM_WORLD_RANK$PMI_RANK)) && exec "$@"' -- env`
	out := j.succeed(t, j.script(named, "gpus")...)
	for rank := range ranks {
		requireCount(t, out, 1, fmt.Sprintf("rank %d of 3 has GPU %[1]d\n", rank))
	}
	out = j.succeed(t, j.script(named+" "+noLocalRank, "gpus")...)
	requireFromEachRank(t, out, 1, "has GPU 0")
	requireCount(t, out, 1, idleWarning)
}

func (j gpuJob) testIdle(t *testing.T) {
	out := j.succeed(t, j.line("OMPI_COMM_WORLD_LOCAL_RANK=1", "MPI_LOCALRANKID=1", j.job, "gpus")...)
	requireCount(t, out, 1, idleWarning+": ranks 0 and 1 have the same, and their node's ranks use 1 of 4")

	out = j.succeed(t, j.line("STAND_IN_GPUS=2", j.job, "gpus")...)
	requireCount(t, out, 2, "has GPU 0")
	require.NotContains(t, out, idleWarning)
}

func (j gpuJob) testFailure(t *testing.T) {
	out, code := j.run(t, j.script(`STAND_IN_INIT=$((($OMPI_COMM_WORLD_RANK$PMI_RANK == 1) * 999))`, "gpus")...)
	require.NotZero(t, code, out)
	require.Regexp(t, "failed: comm: Run: rank 1: .*FERRY_DEVICE=cpu.*999", out)
	require.NotContains(t, out, "has GPU")
}
