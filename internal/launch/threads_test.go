//go:build linux && cgo

package launch_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestThreadLevels(t *testing.T) {
	all := launchers(t)
	job, profiler := build(t, "job"), filepath.Join(t.TempDir(), "profiler.so")
	tool(t, "cc", "-shared", "-fPIC", "-o", profiler, "testdata/threads.c")
	for _, l := range all {
		run := func(t *testing.T, setting, level string) string {
			out := l.succeed(t, "env", "FERRY_MPI_THREADS="+setting, "LD_PRELOAD="+profiler, job, "threads")
			requireFromEachRank(t, out, 1, "thread level: "+level)
			requireFromEachRank(t, out, 2, "exchanged: [2 1 0]")
			requireFromEachRank(t, out, 1, "the handle has the part's ranks: true")
			return out
		}
		t.Run(filepath.Base(l[0])+" by default", func(t *testing.T) {
			out := run(t, "", "multiple")
			require.Contains(t, out, "a call blocks")
			requireFromEachRank(t, out, 2, "summed: [81]")
			requireFromEachRank(t, out, 1, "a handle after a task: <nil>")
		})
		t.Run(filepath.Base(l[0])+" serialized", func(t *testing.T) {
			out := run(t, "serialized", "serialized")
			require.NotContains(t, out, "a call blocks")
			require.NotContains(t, out, "calls overlap")
			requireFromEachRank(t, out, 1, "summed: [81]")
			requireFromEachRank(t, out, 1, "a handle after a task: comm: MPIHandle: a thread of Ferry's runs MPI for tasks")
			requireFromEachRank(t, out, 1, "unset FERRY_MPI_THREADS or take no MPIHandle")
		})
	}
	t.Run("ranks differ", func(t *testing.T) {
		out, code := all[0].run(t, "sh", "-c", `[ $OMPI_COMM_WORLD_RANK$PMI_RANK != 1 ] || export FERRY_MPI_THREADS=serialized; exec "$0" count`, job)
		require.NotZero(t, code, out)
		require.Contains(t, out, "rank 1: FERRY_MPI_THREADS differs from that of rank 0")
	})
}
