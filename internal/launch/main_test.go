//go:build linux && cgo

package launch_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/internal/sys/mpi"
	"github.com/ferrycomm/ferry/internal/test/testenv"
)

func skipUnderLauncher(t *testing.T) {
	t.Helper()
	if _, launched := mpi.Launcher(); launched {
		t.Skip("this test starts jobs itself")
	}
}

// commandLines returns those in a variable, where semicolons separate them.
func commandLines(t *testing.T, variable, thing string) (lines [][]string) {
	t.Helper()
	skipUnderLauncher(t)
	for line := range strings.SplitSeq(os.Getenv(variable), ";") {
		if words := strings.Fields(line); len(words) > 0 {
			lines = append(lines, words)
		}
	}
	if lines == nil {
		testenv.Missing(t, thing, variable+" is not set")
	}
	return lines
}

// launcher is the command line of an mpirun, without -n and the program.
type launcher []string

func launchers(t *testing.T) (all []launcher) {
	t.Helper()
	for _, line := range commandLines(t, "FERRY_TEST_MPIRUN", "launchers") {
		all = append(all, line)
	}
	return all
}

// ranks is the size of every job.
const ranks = 3

// command returns the command of a job. Without a launcher, that is the program itself.
func (l launcher) command(ctx context.Context, t *testing.T, program ...string) *exec.Cmd {
	if l != nil {
		program = slices.Concat(l, []string{"-n", strconv.Itoa(ranks)}, program)
	}
	cmd := exec.CommandContext(ctx, program[0], program[1:]...)
	// Open MPI's launchers race to make and remove a folder that they share.
	scratch, err := os.MkdirTemp("", "job") // short, for the sockets in it
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(scratch)) })
	cmd.Env = append(os.Environ(), "FERRY_DEVICE=cpu", "FERRY_ROUTE=auto", "TMPDIR="+scratch)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // so that it ends its ranks
	cmd.WaitDelay = 10 * time.Second
	return cmd
}

// run returns the output and the exit code of a job, which must end by itself.
func (l launcher) run(t *testing.T, program ...string) (string, int) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := l.command(ctx, t, program...)
	out, err := cmd.CombinedOutput()
	require.NoError(t, ctx.Err(), "%v hangs:\n%s", cmd, out)
	require.NotNil(t, cmd.ProcessState, "%v: %v", cmd, err)
	return string(out), cmd.ProcessState.ExitCode()
}

// succeed returns the output of a job that must exit with 0.
func (l launcher) succeed(t *testing.T, program ...string) string {
	t.Helper()
	out, code := l.run(t, program...)
	require.Zero(t, code, "%v %v:\n%s", l, program, out)
	return out
}

// requireFromEachRank checks that a text is in the output so many times for each rank.
func requireFromEachRank(t *testing.T, out string, times int, text string) {
	t.Helper()
	requireCount(t, out, times*ranks, text)
}

func requireCount(t *testing.T, out string, times int, text string) {
	t.Helper()
	require.Equal(t, times, strings.Count(out, text), "%q in:\n%s", text, out)
}

// tool runs a step of a build.
func tool(t *testing.T, line ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), line[0], line[1:]...)
	// A wrapper may name a compiler that is not installed, as conda's do.
	cmd.Env = append([]string{"OMPI_CC=cc", "MPICH_CC=cc"}, os.Environ()...)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%v:\n%s", cmd, out)
}

// build returns the executable of a program in testdata.
func build(t *testing.T, name string, flags ...string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), name)
	tool(t, slices.Concat([]string{"go", "build", "-buildvcs=false", "-o", program}, flags, []string{"./testdata/" + name})...)
	return program
}
