package mpi

import (
	"errors"
	"math"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLibrary(t *testing.T) {
	j := newJob(t)
	l := running
	t.Logf("%s, %v ABI, multiple: %t", l.describe(), l.ABI(), l.Multiple())
	assert.Same(t, l, must(Load()))
	assert.FileExists(t, l.Path())
	assert.Regexp(t, `^[^\n\t]*\d`, l.Name())
	assert.True(t, l.Initialized())
	assert.False(t, l.Finalized())
	require.ErrorContains(t, l.Init(Setup{}), "initialised already")

	level := must(l.call(fnQueryThread, 1))[0]
	assert.Equal(t, cInt(level) == l.threadMultiple, l.Multiple())
	if l.family == OpenMPI {
		assert.Contains(t, []string{"ob1", "ucx", "cm"}, l.PML())
	} else {
		assert.Empty(t, l.PML())
	}
	if launch, _ := Launcher(); launch.Size != 0 {
		assert.Equal(t, launch.Size, j.size)
	}
}

func TestQueries(t *testing.T) {
	j := newJob(t)
	assert.Equal(t, j.rank, must(running.World().Rank()))
	assert.Equal(t, 1, must(running.Self().Size()))
	assert.False(t, must(j.IsInter()))

	bound := must(j.TagBound())
	require.GreaterOrEqual(t, bound, 32767)
	send := must(j.Isend(0, 0, j.next, bound))
	assert.Equal(t, bound, j.finish(j.Irecv(0, 0, j.prev, bound)).Tag)
	j.finish(send, nil)
}

func TestIdup(t *testing.T) {
	j := newJob(t)
	// Rank 0 starts first and the rest wait for its word, so Idup must not wait for them.
	if j.rank != 0 {
		j.finish(j.Irecv(0, 0, 0, 0))
	}
	p := must(j.Idup())
	for to := 1; to < j.size && j.rank == 0; to++ {
		j.finish(j.Isend(0, 0, to, 0))
	}
	poll(func() bool {
		_, done, _ := p.Test()
		return done
	})
	dup, done, err := p.Test()
	require.NoError(t, err)
	assert.True(t, done)
	assert.NotEqual(t, j.C2F(), dup.C2F())
	assert.Equal(t, j.size, must(dup.Size()))

	_, err = dup.Isend(0, 0, j.size, 0)
	require.Error(t, err, "a duplicate inherits ReturnErrors")
	require.NoError(t, dup.Free())
}

func TestSplit(t *testing.T) {
	j := newJob(t)
	half, ok, err := j.Split(j.rank%2, -j.rank)
	require.NoError(t, err)
	require.True(t, ok)
	size := (j.size + 1 - j.rank%2) / 2
	assert.Equal(t, size, must(half.Size()))
	assert.Equal(t, size-1-j.rank/2, must(half.Rank()))
	require.NoError(t, half.Free())

	rest, ok, err := j.Split(min(j.rank-1, 0), 0)
	require.NoError(t, err)
	require.Equal(t, j.rank != 0, ok)
	if ok {
		assert.Equal(t, j.size-1, must(rest.Size()))
		require.NoError(t, rest.Free())
	}

	_, _, err = j.Split(0, math.MaxInt)
	assert.ErrorContains(t, err, "MPI_Comm_split: key is")
}

func TestIsInter(t *testing.T) {
	j := newJob(t)
	if j.size == 1 {
		t.Skip("an intercommunicator needs two ranks")
	}
	side := min(j.rank, 1)
	local, _, err := j.Split(side, 0)
	require.NoError(t, err)
	r := invoke(newFrame(dlsym("MPI_Intercomm_create"), 1, local.handle, 0, j.handle, uintptr(1-side), 0))
	require.Zero(t, cInt(r.value))
	inter := Comm{lib: running, handle: r.out[0]}
	assert.True(t, must(inter.IsInter()))
	require.NoError(t, inter.Free())
	require.NoError(t, local.Free())
}

func TestFortranHandles(t *testing.T) {
	j := newJob(t)
	comms := []Comm{running.World(), running.Self()}
	for range 20 { // more than MPICH keeps in its static array
		comms = append(comms, j.dup(running.Self()))
	}
	for _, c := range comms {
		assert.Equal(t, c, must(running.CommF2C(c.C2F())))
	}
	for _, c := range comms[2:] {
		handle := c.C2F()
		require.NoError(t, c.Free())
		_, err := running.CommF2C(handle)
		require.Error(t, err, "handle %#x was freed", handle)
	}
}

func TestFortranGarbage(t *testing.T) {
	newJob(t)
	handler := func() uintptr { return must(running.call(fnCommGetErrhandler, 1, running.handles.world))[0] }
	before := handler()

	_, err := running.CommF2C(Comm{lib: running, handle: running.handles.commNull}.C2F())
	require.ErrorContains(t, err, "is MPI_COMM_NULL")

	garbage := []int{-1, 99, 0x103, 12345, 0x44000002, 0x4c00010d, -0x7c000000 + 1<<20, -0x3c000000 + 1<<20, math.MaxInt}
	rng := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		garbage = append(garbage, int(int32(rng.Uint32())))
	}
	for _, handle := range garbage {
		_, err := running.CommF2C(handle)
		require.ErrorContains(t, err, "is not a communicator", "handle %#x", handle)
	}
	assert.Equal(t, before, handler())
}

// No earlier test may make a graph.
func TestThreadsMakeGraphsAtOnce(t *testing.T) {
	j := newJob(t)
	if !running.Multiple() {
		t.Skip("needs MPI_THREAD_MULTIPLE")
	}
	require.NoError(t, running.LoadTopologies())
	var parents []Comm
	for range 8 {
		parent, _, err := j.Split(0, j.rank)
		require.NoError(t, err)
		parents = append(parents, parent)
	}
	var all sync.WaitGroup
	for _, parent := range parents {
		all.Go(func() {
			g, err := parent.Graph(nil)
			if assert.NoError(t, err) {
				assert.NoError(t, errors.Join(g.Free(), parent.Free()))
			}
		})
	}
	all.Wait()
}
