//go:build linux && cgo

package main

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/test/testkit"
	"github.com/ferrycomm/ferry/op"
)

const items = 1000

func filled(value int) []int64 { return slices.Repeat([]int64{int64(value)}, items) }

// newStream returns a stream that outlives the rank's handles, and kernels for it.
func (r *rig) newStream() (*device.Stream, *testkit.Solver) {
	s := testkit.NewStream(r, r.device())
	return s, testkit.NewSolver(r, s)
}

func (r *rig) setStream(h handle, s *device.Stream) { r.ok(goSetStream(h, handle(s.Handle()))) }

func TestEveryCallFollowsTheStreamThatIsSet(t *testing.T) {
	onRanks(t, ownGPU, func(r *rig) {
		s, solver := r.newStream()
		dst, src, seen := r.upload(filled(0)), r.upload(filled(0)), r.upload(filled(0))
		plan, f := r.ring(items), fieldOf(arrayOf(dst), arrayOf(src), 0)
		exchange := r.open(func(made *handle) cint { return goBindFields(plan, f, 1, made) })
		task := r.open(func(made *handle) cint { return goMakeTaskFields(plan, f, 1, made) })
		for _, h := range []handle{plan, exchange, task} {
			r.setStream(h, s)
		}
		for round, run := range []func() cint{
			func() cint { return goRunFields(plan, f, 1) },
			func() cint { return goExchangeRun(exchange) },
			func() cint { return goExchangeStart(exchange) | goExchangeWait(exchange) },
			func() cint { return goTaskEnqueue(task) },
			func() cint { return goTaskEnqueueStart(task) | goTaskEnqueueWait(task) },
		} {
			solver.Delay(2 * time.Millisecond)
			solver.Fill(src, int64(10*round+r.rank+1))
			r.ok(run())
			solver.Copy(seen, dst)
			require.Equal(r, filled(10*round+r.prev+1), r.download(s, seen), "round %d", round)
		}
		r.ok(goSync(task))
	})
}

// PyTorch captures on a stream of its own, whichever was current when the task was made.
func TestACaptureOfAnotherStreamRecordsATask(t *testing.T) {
	onRanks(t, ownGPU, func(r *rig) {
		s, solver := r.newStream()
		dst, src := r.upload(filled(r.rank)), r.upload(filled(0))
		plan, f := r.ring(items), fieldOf(arrayOf(dst), arrayOf(src), 0)
		exchange := r.open(func(made *handle) cint { return goBindFields(plan, f, 1, made) })
		task := r.open(func(made *handle) cint { return goMakeTaskFields(plan, f, 1, made) })
		solver.Copy(src, dst) // which loads the kernel
		require.NoError(r, s.Sync(r.ctx))

		d := testkit.Driver(r.device())
		require.NoError(r, testkit.Foreign(r.device()).BeginGlobalCapture(s.Handle()))
		r.setStream(task, s)
		r.setStream(exchange, s)
		r.fails(goExchangeRun(exchange), fault.ErrInvalid, -1, "the stream is being captured")
		solver.Copy(src, dst)
		r.ok(goTaskEnqueue(task))
		solver.Copy(src, dst)
		r.ok(goTaskEnqueueStart(task))
		r.ok(goTaskEnqueueWait(task))
		r.ok(goSetStream(task, 0))
		r.fails(goTaskEnqueue(task), fault.ErrInvalid, -1, "the stream that it is called on is not")
		graph := testkit.Must(d.EndCapture(s.Handle()))(r)
		executable := testkit.Must(d.Instantiate(graph))(r)
		require.NoError(r, d.DestroyGraph(graph))
		require.Equal(r, filled(r.rank), r.download(s, dst), "a capture runs nothing")

		require.NoError(r, d.LaunchGraph(s.Handle(), executable))
		require.Equal(r, filled(r.next), r.download(s, dst))
		r.ok(goTaskStatus(task))
		r.ok(goClose(task))
		r.ok(goBarrier(r.comm))
		require.NoError(r, d.LaunchGraph(s.Handle(), executable))
		require.Equal(r, filled(r.prev), r.download(s, dst))
		require.True(r, r.inUse(task), "the graph has the arrays")
		require.NoError(r, d.DestroyExecutable(executable))
		r.awaitReturn(task)
	})
}

func TestClosedHandlesGiveTheirArraysBack(t *testing.T) {
	onRanks(t, everywhere, func(r *rig) {
		dst := r.upload(filled(0))
		plan, f := r.ring(items), fieldOf(arrayOf(dst), arrayOf(r.upload(filled(r.rank+1))), cint(op.Sum))
		exchange := r.open(func(made *handle) cint { return goBindFields(plan, f, 1, made) })
		task := r.open(func(made *handle) cint { return goMakeTaskFields(plan, f, 1, made) })
		require.True(r, r.inUse(exchange) && r.inUse(task))
		r.ok(goTaskEnqueue(task))
		r.ok(goClose(task))
		r.awaitReturn(task)

		if r.rank == 0 { // whose round cannot end before the barrier
			r.ok(goExchangeStart(exchange))
			r.ok(goClose(exchange))
			require.True(r, r.inUse(exchange))
		}
		r.ok(goBarrier(r.comm))
		if r.rank != 0 {
			r.ok(goExchangeRun(exchange))
			r.ok(goClose(exchange))
		}
		r.awaitReturn(exchange)

		request := r.open(func(made *handle) cint { return goStartFields(plan, f, 1, made) })
		r.ok(goRequestWait(request))
		r.ok(goClose(request))
		r.awaitReturn(request)
		r.ok(goSync(plan))
		require.Equal(r, filled(3*(r.prev+1)), r.download(r.c.Stream(), dst))
	})
}
