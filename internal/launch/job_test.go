//go:build linux && cgo

package launch_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// library is the MPI library that a launcher's jobs load.
type library struct{ name, path string }

func (l library) isOpenMPI() bool { return strings.HasPrefix(l.name, "Open MPI") }

func libraryOf(t *testing.T, l launcher, job string) (lib library) {
	t.Helper()
	_, line, _ := strings.Cut(l.succeed(t, job, "library"), "library ")
	_, err := fmt.Sscanf(line, "%q %q", &lib.name, &lib.path)
	require.NoError(t, err)
	return lib
}

func TestRunUnderEachLauncher(t *testing.T) {
	all := launchers(t)
	job := build(t, "job")
	var libraries []library
	for _, l := range all {
		libraries = append(libraries, libraryOf(t, l, job))
	}
	for i, l := range all {
		t.Run(libraries[i].name+" "+filepath.Base(libraries[i].path), func(t *testing.T) {
			t.Run("repeat", func(t *testing.T) { testRepeat(t, l, job) })
			t.Run("abort", func(t *testing.T) { testAbort(t, l, job) })
			t.Run("guest", func(t *testing.T) { testGuest(t, l, job) })
			t.Run("unshared", func(t *testing.T) { requireFromEachRank(t, l.succeed(t, job, "unshared"), 2, "gathered: true") })
			t.Run("open", func(t *testing.T) { requireFromEachRank(t, l.succeed(t, job, "open"), 1, "counted 3 ranks") })
			t.Run("goroutines", func(t *testing.T) {
				requireFromEachRank(t, l.succeed(t, "env", "FERRY_LAUNCH=goroutines", job, "count"), 5, onGoroutines)
			})
			t.Run("signals", func(t *testing.T) {
				requireFromEachRank(t, l.succeed(t, job, "signals"), 2, "recovered: runtime error: invalid memory address")
			})
			t.Run("no library", func(t *testing.T) {
				requireAdvice(t, l, job, filepath.Join(t.TempDir(), "libmpi.so"), "set it to the path of an MPI library, or unset it")
			})
			t.Run("wrong library", func(t *testing.T) {
				other := slices.IndexFunc(libraries, func(lib library) bool { return lib.isOpenMPI() != libraries[i].isOpenMPI() })
				if other < 0 {
					t.Skip("all the launchers are of one family")
				}
				requireAdvice(t, l, job, libraries[other].path, "set FERRY_MPI_LIB to the path of the launcher's own MPI library")
			})
		})
	}
}

func testRepeat(t *testing.T, l launcher, job string) {
	out := l.succeed(t, job, "repeat")
	requireFromEachRank(t, out, 2, "counted 3 ranks")
	requireFromEachRank(t, out, 1, "with wrong options: comm: Run: rank 1: Options.Target is 9")
	requireFromEachRank(t, out, 1, "once too often: comm: Run: MPI has been finalised: to repeat Run, set Options.KeepMPI")

	out = l.succeed(t, job, "finalize")
	requireFromEachRank(t, out, 1, "too early: comm: FromMPI: MPI is not initialised: call MPI_Init first")
	requireFromEachRank(t, out, 1, "finalised: true")
}

func testAbort(t *testing.T, l launcher, job string) {
	out, code := l.run(t, job, "fail", "panic")
	require.NotZero(t, code, out)
	require.Contains(t, out, "ferry: rank 1: panic: the mesh is tangled")
}

// testGuest checks that under FromMPI no rank's failure strands the others.
func testGuest(t *testing.T, l launcher, job string) {
	out := l.succeed(t, job, "guest")
	requireFromEachRank(t, out, 1, "joining: comm: FromMPI: rank 1: context canceled")
	requireFromEachRank(t, out, 1, "the reduction's function panicked: the mesh is tangled")
	require.Equal(t, ranks-1, strings.Count(out, "aborted true"), out)
}

// requireAdvice checks that a job with the given library does not start, and says what to do.
func requireAdvice(t *testing.T, l launcher, job, library, advice string) {
	t.Helper()
	out, code := l.run(t, "env", "FERRY_MPI_LIB="+library, job, "library")
	require.NotZero(t, code, out)
	require.Contains(t, out, "failed: comm: Run: mpi: ")
	require.Contains(t, out, advice)
	require.NotContains(t, out, `library "`)
}

// The program checks its own results.
func TestAProgramThatRunsMPIItself(t *testing.T) {
	all, compilers := launchers(t), commandLines(t, "FERRY_TEST_MPICC", "headers")
	require.Len(t, compilers, len(all), "FERRY_TEST_MPICC names the compiler of each launcher in FERRY_TEST_MPIRUN")
	for i, compiler := range compilers {
		t.Run(filepath.Base(compiler[0]), func(t *testing.T) {
			wrapper, err := exec.LookPath(compiler[0])
			require.NoError(t, err)
			// Only the link differs from one MPI to the next, so the Go code is compiled once.
			object, libraries := filepath.Join(t.TempDir(), "solver.o"), filepath.Join(filepath.Dir(wrapper), "..", "lib")
			tool(t, append(compiler, "-c", "-fPIC", "-o", object, "testdata/solver/c/solver.c")...)
			solver := build(t, "solver", fmt.Sprintf("-ldflags=-w -linkmode=external -extld '%s' -extldflags '%s -rdynamic -Wl,-rpath,%s'",
				strings.Join(compiler, " "), object, libraries))
			for _, ending := range []string{"close", "leave"} {
				requireFromEachRank(t, all[i].succeed(t, solver, ending), 1, "solved")
			}
		})
	}
}
