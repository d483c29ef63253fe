//go:build linux && cgo

package main

import (
	"context"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/comm/commtest"
	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/internal/elem"
	"github.com/ferrycomm/ferry/internal/test/ranktest"
	"github.com/ferrycomm/ferry/internal/test/testkit"
	"github.com/ferrycomm/ferry/op"
)

// These tests call the twins on every setup, which brings them to the simulated GPU. Those in testdata call the library from C.

func TestMain(m *testing.M) { ranktest.Main(m) }

// rig is a rank as a C program has it.
type rig struct {
	testing.TB
	ctx              context.Context
	c                *comm.Comm
	comm             handle
	handles          []handle
	rank, prev, next int
}

// onRanks runs a body on three ranks, whose Comm is on the default stream.
func onRanks(t *testing.T, keep func(commtest.Setup) bool, body func(*rig)) {
	ranktest.On(t, 3, keep, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		runtime.LockOSThread() // which has the last failure
		t.Cleanup(runtime.UnlockOSThread)
		r := &rig{TB: t, ctx: ctx, c: c, rank: c.Rank(), prev: (c.Rank() + 2) % 3, next: (c.Rank() + 1) % 3}
		s := testkit.Must(newStreams(c.Stream(), func() error { return nil }))(t)
		require.NoError(t, issueComm(&r.comm, s, c.World(), s.standard))
		body(r)
		for _, h := range r.handles {
			r.ok(goClose(h))
			r.awaitReturn(h) // after which the arrays may be freed
		}
		r.ok(goClose(r.comm))
	})
}

func everywhere(commtest.Setup) bool { return true }

// ownGPU accepts the setups whose ranks each have a context, as a C program's do.
func ownGPU(s commtest.Setup) bool {
	return s.GPU && (s.MPI || strings.Contains(s.Name, "processes") || strings.Contains(s.Name, "nodes"))
}

func (r *rig) ok(code cint) {
	r.Helper()
	message, _ := lastFailure()
	require.Zero(r, code, message)
}

// fails checks a code's kind, and the rank and the text of its failure.
func (r *rig) fails(code cint, kind error, rank int, text string) {
	r.Helper()
	message, blamed := lastFailure()
	require.Equal(r, codeOf(kind), code, message)
	require.Equal(r, rank, blamed, message)
	require.Contains(r, message, text)
}

// open returns the handle that a twin makes, and closes it when the test ends.
func (r *rig) open(twin func(*handle) cint) (h handle) {
	r.Helper()
	r.ok(twin(&h))
	r.handles = append(r.handles, h)
	return h
}

func (r *rig) device() *device.Device { return r.c.Stream().Device() }

// ring returns the plan that sends n items to the next rank.
func (r *rig) ring(n int) handle {
	dest := testkit.Must(buffers.Of(slices.Repeat([]int64{int64(r.next)}, n)))(r)
	defer runtime.KeepAlive(dest)
	return r.open(func(made *handle) cint { return goPlanFromSends(r.comm, arrayOf(dest), nil, made) })
}

// upload returns a vector on the rank's device.
func (r *rig) upload(values []int64) buffers.View[int64] {
	v := testkit.Must(buffers.Upload(r.c.Stream(), values))(r)
	r.Cleanup(func() { require.NoError(r, v.Free()) })
	return v
}

func (r *rig) download(s *device.Stream, v buffers.View[int64]) []int64 {
	return testkit.Must(buffers.Download(r.ctx, s, v))(r)
}

func arrayAt[T any](addr uintptr, shape, strides []int) *array {
	a := &array{_type: cint32(slices.Index(types[:], elem.Of[T]())), ndim: cint32(len(shape)), flags: strided}
	a.size = csize(unsafe.Sizeof(*a))
	*(*uintptr)(unsafe.Pointer(&a.data)) = addr
	for axis := range shape {
		a.shape[axis], a.strides[axis] = cint64(shape[axis]), cint64(strides[axis]*elem.Of[T]().Size)
	}
	return a
}

func arrayOf[T any](v buffers.View[T]) *array { return arrayAt[T](v.Addr(), v.Shape(), v.Strides()) }

func fieldOf(dst, src *array, how cint) *field {
	return &field{size: csize(unsafe.Sizeof(field{})), dst: dst, src: src, op: how}
}

func (r *rig) inUse(h handle) bool {
	var inUse cint
	r.ok(goInUse(h, &inUse))
	return inUse != 0
}

// awaitReturn passes barriers until no rank uses the arrays of a closed handle.
func (r *rig) awaitReturn(h handle) {
	for busy := true; busy; {
		require.NoError(r, r.ctx.Err())
		r.ok(goBarrier(r.comm))
		busy = testkit.Must(comm.AllreduceValue(r.ctx, r.c, r.inUse(h), op.Or))(r)
	}
}
