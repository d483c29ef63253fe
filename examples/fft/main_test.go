package main

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/examples/internal/programtest"
)

func TestJSON(t *testing.T) {
	programtest.SkipUnderLauncher(t)
	status, stdout, stderr := programtest.Run(t, run, "-json", "-shape", "8x6x5", "-ranks", "6", "-rows", "2")
	require.Zero(t, status, stderr)
	assert.Empty(t, stderr)

	var got map[string]any
	require.NoError(t, json.Unmarshal([]byte(stdout), &got), "stdout must hold one object and nothing else")
	assert.InDelta(t, 0, got["max_error"], 1e-14)
	delete(got, "max_error")
	rest, err := json.Marshal(got)
	require.NoError(t, err)
	assert.JSONEq(t, `{"shape": [8, 6, 5], "rows": 2, "columns": 3, "ranks": 6, "device": "cpu"}`, string(rest))
}

func TestText(t *testing.T) {
	programtest.SkipUnderLauncher(t)
	status, stdout, _ := programtest.Run(t, run, "-shape", "4", "-rows", "1")
	assert.Zero(t, status)
	assert.Contains(t, stdout, "grid       4x4x4 points\nranks      4 on cpu, as 1 by 4\n")
}

func TestFailuresArePrintedOnce(t *testing.T) {
	programtest.SkipUnderLauncher(t)
	programtest.Fails(t, run, []programtest.Failure{
		{Args: "-ranks -1", Status: 2, Message: "-ranks is -1, but must be at least 1"},
		{Args: "-shape 20000", Status: 2, Message: `the extent "20000" must be a whole number from 1 to 16384`},
		{Args: "-rows -1", Status: 2, Message: "-rows is -1, but must not be negative"},
		{Args: "-json -rows 3", Status: 1, Message: "-rows is 3, but must divide the number of ranks, 4"},
	})
}
