package mpi

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestJudgeCUDA(t *testing.T) {
	const cray, on = "CRAY MPICH version 8.1.4", "MPICH_GPU_SUPPORT_ENABLED=1"
	for _, c := range []struct {
		name           string
		query, enabled answer
		env            string
		ok             bool
		why            string
	}{
		{"Open MPI v4.1.4", no, no, "", false, "Open MPI v4.1.4 reports no CUDA support"},
		{"Open MPI v4.1.4", yes, no, "", false, "turned off"},
		{"Open MPI v5.0.1", no, yes, "", false, "reports no CUDA support"},
		{"Open MPI v5.0.1", yes, yes, "", true, "reports CUDA support"},
		{"MPICH 4.0.2", yes, unanswered, "", true, "reports CUDA support"},
		{"MPICH 5.0.0", unanswered, unanswered, on, false, "does not say"},
		{cray, yes, unanswered, "", false, "needs " + on},
		{cray, no, unanswered, on, false, "reports no CUDA support"},
		{cray, unanswered, unanswered, on, true, on},
	} {
		ok, why := judgeCUDA(c.name, c.query, c.enabled, envOf(c.env))
		assert.Equal(t, c.ok, ok, "%+v", c)
		assert.Contains(t, why, c.why)
	}
}

func TestCUDAAware(t *testing.T) {
	newJob(t)
	_, why := running.CUDAAware()
	assert.Contains(t, why, running.Name())
	assert.NotContains(t, why, "not running")
}

func TestWithCUDA(t *testing.T) {
	j := newJob(t)
	require.NoError(t, dlopen(sharedLibrary(t, `#include <stdint.h>
static __thread uintptr_t current;
int ferry_test_pairs, ferry_test_refuse;
int ferry_test_push(uintptr_t c) { if (ferry_test_refuse) return 201; current = c; return 0; }
int ferry_test_pop(uintptr_t *c) { *c = current; ferry_test_pairs += current == 42; current = 0; return 0; }
void ferry_test_set_refuse(int refuse) { ferry_test_refuse = refuse; }`), false))
	c := j.WithCUDA(CUDAContext{dlsym("ferry_test_push"), dlsym("ferry_test_pop"), 42})
	refuse := func(on uintptr) { invoke(newFrame(dlsym("ferry_test_set_refuse"), 0, on)) }
	pushes := func(want int, f func()) {
		t.Helper()
		before := peekInt(dlsym("ferry_test_pairs"))
		f()
		assert.Equal(t, want, peekInt(dlsym("ferry_test_pairs"))-before)
	}

	var recv, send Request
	in, out := pin(j, make([]byte, 1)), pin(j, []byte{1})
	pushes(1, func() { recv = must(c.Irecv(in, 1, j.rank, 1)) })
	pushes(1, func() { send = must(c.Isend(out, 1, j.rank, 0)) })
	pushes(0, func() { j.finish(j.Irecv(pin(j, make([]byte, 1)), 1, j.rank, 0)) })
	var barrier Request
	pushes(1, func() { barrier = must(c.Ibarrier()) })
	j.finish(barrier, nil)
	pushes(1, func() {
		_, done, err := recv.Test()
		require.NoError(t, err)
		assert.False(t, done)
	})

	// The calls that make or free a communicator run MPI's progress too.
	var split, graph Comm
	pushes(1, func() {
		var err error
		split, _, err = c.Split(0, 0)
		require.NoError(t, err)
	})
	pushes(1, func() { graph = must(c.Graph(nil)) })
	pushes(0, func() { require.NoError(t, split.Free()) })
	pushes(1, func() { require.NoError(t, graph.WithCUDA(c.cuda).Free()) })

	refuse(1)
	_, err := c.Isend(out, 1, j.rank, 1)
	require.EqualError(t, err, "mpi: MPI_Isend: cuCtxPushCurrent failed with CUDA error 201")
	_, done, err := recv.Test()
	require.Error(t, err)
	assert.False(t, done, "the receive is still open")
	require.Error(t, recv.Cancel())
	refuse(0)

	pushes(1, func() { require.NoError(t, recv.Cancel()) })
	assert.True(t, j.finish(recv, nil).Cancelled)
	j.finish(send, nil)
}
