package main

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/route"
	"github.com/ferrycomm/ferry/internal/test/testenv"
	"github.com/ferrycomm/ferry/internal/tool/diagnose"
)

// asTool makes the test binary the tool, with the variable's words as its command line.
const asTool = "FERRY_TEST_TOOL"

func TestMain(m *testing.M) {
	// These have short pipelines, which keeps the tests quick.
	route.DefaultLimits.HostSlot, route.DefaultLimits.DeviceSlot = 16<<10, 16<<10
	route.DefaultLimits.StagedChunk, route.DefaultLimits.AwareChunk = 16<<10, 16<<10
	if line := os.Getenv(asTool); line != "" {
		os.Args = append(os.Args[:1], strings.Fields(line)...)
		main()
	}
	os.Exit(m.Run())
}

func decode[T any](t *testing.T, lines string) (all []T) {
	t.Helper()
	for line := range strings.Lines(lines) {
		var one T
		require.NoError(t, json.Unmarshal([]byte(line), &one), line)
		all = append(all, one)
	}
	return all
}

func TestInfoShowsTheRanksAndTheirRoutes(t *testing.T) {
	status, stdout, stderr := runLine(t, "info -device cpu -route auto -ranks 3 -all")
	require.Zero(t, status, stderr)
	assert.Contains(t, stdout, "\nranks:  3 (goroutines) on 1 node\nMPI:    not in use")
	assert.Regexp(t, `\nhost +6 +within a node +direct: the ranks are in one process\n +0>1 0>2 1>0 1>2 2>0 2>1\n`, stdout)

	status, stdout, stderr = runLine(t, "info -device cpu -route staged -json")
	require.Zero(t, status, stderr)
	assert.NotContains(t, stdout, "null")
	assert.Equal(t, []diagnose.Route{{Memory: "host", Route: "staged", Reason: "the route is forced", SameNode: true, Pairs: [][2]int{{0, 1}, {1, 0}}}},
		decode[diagnose.Report](t, stdout)[0].Routes)
}

func TestCheckSaysWhatItMovedAndWhatItCouldNot(t *testing.T) {
	status, stdout, stderr := runLine(t, "check -device cpu")
	require.Zero(t, status, stderr)
	assert.Regexp(t, `\nall +cuda +not on offer: (no GPU|the device is the CPU)`, stdout)
	assert.Contains(t, stdout, "\naware   all     not on offer: goroutine ranks have no MPI\nstaged  host    ok: 8 cases, on up to 2 pairs\nnccl    all     not on offer: ")
	assert.Contains(t, stdout, "\n\nok: all 32 cases\n")
}

func TestCheckFailsOnCorruptedData(t *testing.T) {
	commands["faulty"] = command{define: func(f *flag.FlagSet) action {
		d := newDiagnoseFlags(f, "", "")
		d.config.Launch.Copy = func(dst, src gpu.Addr, bytes int) {
			copy(dst.Bytes(bytes), src.Bytes(bytes))
			dst.Bytes(bytes)[0] ^= 4
		}
		return d.action(d.check)
	}}
	defer delete(commands, "faulty")
	status, stdout, stderr := runLine(t, "faulty -device cpu")
	assert.Equal(t, 1, status)
	assert.Empty(t, stderr)
	assert.Contains(t, stdout, "\nstaged  host    FAILED bound/pipelined: word 0 from rank 1 to rank 0 is 0x")
	assert.Contains(t, stdout, "\nFAILED: 4 of 32 cases\n")

	status, stdout, _ = runLine(t, "faulty -device cpu -json -route staged")
	assert.Equal(t, 1, status)
	assert.Equal(t, 4, strings.Count(stdout, `"status":"failed"`))
}

func TestVersion(t *testing.T) {
	status, stdout, _ := runLine(t, "version")
	assert.Zero(t, status)
	assert.Regexp(t, `^ferry \S+, go.*, `+runtime.GOOS+"/"+runtime.GOARCH, stdout)
	_, stdout, _ = runLine(t, "version -json")
	assert.Equal(t, []diagnose.Version{diagnose.Build()}, decode[diagnose.Version](t, stdout))
}

func TestInfoAndCheckNameWhatIsWrong(t *testing.T) {
	for line, want := range map[string]struct {
		status int
		text   string
	}{
		"info gpus":                      {2, `takes only flags, and "gpus" is none`},
		"version 2":                      {2, `takes only flags, and "2" is none`},
		"check -ranks 0":                 {2, "-ranks is 0, but must be at least 1"},
		"check -timeout 0s":              {2, "must be a positive duration"},
		"check -route self":              {2, "must be one of auto, direct, aware, staged"},
		"info -device gpu":               {2, "must be one of auto, cpu, cuda"},
		"info -device cpu -route aware":  {1, "goroutine ranks have no MPI"},
		"check -device cpu -route aware": {1, "the aware route is not on offer"},
	} {
		status, _, stderr := runLine(t, line)
		assert.Equal(t, want.status, status, line)
		assert.Equal(t, 1, strings.Count(stderr, want.text), "%s: %s", line, stderr)
	}
}

func TestInfoAndCheckUnderEachLauncher(t *testing.T) {
	lines := os.Getenv("FERRY_TEST_MPIRUN")
	if lines == "" {
		testenv.Missing(t, "launchers", "FERRY_TEST_MPIRUN is not set")
	}
	for i, mpirun := range strings.Split(lines, ";") {
		job := func(line string, environment ...string) (stdout, stderr string, err error) {
			words := slices.Concat([]string{"120"}, strings.Fields(mpirun), []string{"-n", "3", "env", asTool + "=" + line}, environment, os.Args[:1])
			cmd, errs := exec.CommandContext(t.Context(), "timeout", words...), new(strings.Builder)
			cmd.Stderr = errs
			out, err := cmd.Output()
			return string(out), errs.String(), err
		}
		stdout, stderr, err := job("info -json -device cpu -route auto")
		require.NoError(t, err, "%s: %s", mpirun, stderr)
		reports := decode[diagnose.Report](t, stdout)
		require.Len(t, reports, 1, mpirun)
		r := reports[0]
		assert.Equal(t, []any{"processes", 3, "multiple", "direct", 6}, []any{r.Launch, len(r.Ranks), r.MPI.Threads, r.Routes[0].Route, len(r.Routes[0].Pairs)}, mpirun)
		assert.Equal(t, r.MPI.ABI == "standard", len(r.MPI.CUDA.Evidence) == 0, mpirun)
		if i >= 2 { // the rest depends on the launcher, of which there are two kinds, and not on the library
			continue
		}

		stdout, stderr, err = job("check -device cpu")
		require.NoError(t, err, "%s: %s", mpirun, stderr)
		assert.Equal(t, 1, strings.Count(stdout, "ok: all 32 cases"), "%s: %s", mpirun, stdout)

		_, stderr, err = job("check", "FERRY_DEVICE=tpu")
		require.Error(t, err, mpirun)
		assert.Equal(t, 1, strings.Count(stderr, `FERRY_DEVICE is "tpu"`), "%s: %s", mpirun, stderr)
	}
}
