package main

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/comm/commtest"
	"github.com/ferrycomm/ferry/internal/testenv"
)

// skipUnderLauncher skips a test that runs the whole program, which would finalise the job's MPI.
func skipUnderLauncher(t *testing.T) {
	t.Helper()
	if commtest.Setups()[0].MPI {
		t.Skip("this test starts its own ranks")
	}
}

// runProgram runs cg on goroutine ranks on the CPU.
func runProgram(t *testing.T, args ...string) (status int, stdout, stderr string) {
	t.Helper()
	t.Setenv("FERRY_DEVICE", "cpu")
	t.Setenv("FERRY_ROUTE", "staged")
	var out, errs strings.Builder
	status = run(t.Context(), args, &out, &errs)
	return status, out.String(), errs.String()
}

func TestJSON(t *testing.T) {
	skipUnderLauncher(t)
	for ranks, want := range map[string]string{
		"1": `{"rows": 64, "nonzeros": 352, "ranks": 1, "device": "cpu", "iterations": 4, "ghosts": [0], "routes": []}`,
		"2": `{"rows": 64, "nonzeros": 352, "ranks": 2, "device": "cpu", "iterations": 4, "ghosts": [16, 16], "routes": ["staged"]}`,
	} {
		status, stdout, stderr := runProgram(t, "-json", "-side", "4", "-ranks", ranks)
		require.Zero(t, status, stderr)
		assert.Empty(t, stderr)

		var got map[string]any
		require.NoError(t, json.Unmarshal([]byte(stdout), &got), "stdout must hold one object and nothing else")
		for _, key := range []string{"residual", "max_error"} {
			assert.InDelta(t, 0, got[key], 1e-10, key)
			delete(got, key)
		}
		rest, err := json.Marshal(got)
		require.NoError(t, err)
		assert.JSONEq(t, want, string(rest))
	}
}

func TestText(t *testing.T) {
	skipUnderLauncher(t)
	status, stdout, _ := runProgram(t, "-side", "4")
	assert.Zero(t, status)
	assert.Contains(t, stdout, "ghosts      16 32 32 16\nroutes      staged\niterations  4\n")

	status, stdout, _ = runProgram(t, "-h")
	assert.Zero(t, status)
	assert.Contains(t, stdout, "-max-iterations")
}

func TestFailuresArePrintedOnce(t *testing.T) {
	skipUnderLauncher(t)
	for _, c := range []struct {
		args   string
		status int
		want   string
	}{
		{"-ranks 0", 2, "-ranks is 0, but must be at least 1"},
		{"-side 0", 2, "-side is 0, but must be from 1 to 1290"},
		{"-side 3000000", 2, "-side is 3000000"},
		{"-tol 0", 2, "-tol is 0, but must be above 0 and below 1"},
		{"-tol NaN", 2, "-tol is NaN"},
		{"-max-iterations 0", 2, "-max-iterations is 0"},
		{"-matrix=", 2, "-matrix needs a file name"},
		{"-matrix a.mtx -side 4", 2, "cannot go with -matrix"},
		{"a.mtx", 2, `unexpected argument "a.mtx"`},
		{"-fast", 2, "not defined: -fast"},
		{"-json -matrix absent.mtx", 1, "absent.mtx"},
		{"-json -side 8 -max-iterations 2", 1, "no convergence in 2 iterations"},
	} {
		status, stdout, stderr := runProgram(t, strings.Fields(c.args)...)
		assert.Equal(t, c.status, status, c.args)
		assert.Empty(t, stdout, c.args)
		assert.Equal(t, 1, strings.Count(stderr, c.want), "%s: %s", c.args, stderr)
	}
}

func TestAnMPIJobPrintsOnce(t *testing.T) {
	skipUnderLauncher(t)
	launchers := os.Getenv("FERRY_TEST_MPIRUN")
	if launchers == "" {
		testenv.Missing(t, "launchers", "FERRY_TEST_MPIRUN names no launcher")
	}
	self, err := os.Executable()
	require.NoError(t, err)
	for launcher := range strings.SplitSeq(launchers, ";") {
		job := func(args ...string) (stdout, stderr string, err error) {
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
			defer cancel()
			words := append(append(strings.Fields(launcher), "-n", "3", self), args...)
			cmd := exec.CommandContext(ctx, words[0], words[1:]...)
			cmd.Env = append(os.Environ(), asProgram+"=1", "FERRY_DEVICE=cpu")
			cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // so that it ends its ranks
			cmd.WaitDelay = 10 * time.Second
			var out, errs strings.Builder
			cmd.Stdout, cmd.Stderr = &out, &errs
			err = cmd.Run()
			return out.String(), errs.String(), err
		}

		stdout, stderr, err := job("-json", "-side", "4")
		require.NoError(t, err, "%s: %s", launcher, stderr)
		var r report
		require.NoError(t, json.Unmarshal([]byte(stdout), &r), launcher)
		assert.Equal(t, 3, r.Ranks, launcher)

		for _, args := range [][]string{{"-matrix", filepath.Join(t.TempDir(), "absent.mtx")}, {"-tol", "0"}} {
			_, stderr, err = job(args...)
			assert.Error(t, err, launcher)
			assert.Equal(t, 1, strings.Count(stderr, "cg: "), "%s: %s", launcher, stderr)
		}
	}
}

func TestProgressRewritesOneLine(t *testing.T) {
	var screen strings.Builder
	p := &progress{terminal: &screen}
	p.update(1, 0.5)
	p.clear()
	const line = "iteration 1, residual 5.00e-01"
	assert.Equal(t, "\r"+line+"\r"+strings.Repeat(" ", len(line))+"\r", screen.String())
}
