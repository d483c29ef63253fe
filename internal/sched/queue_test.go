package sched_test

import (
	"bytes"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/gpu/sim"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/sched"
	"github.com/ferrycomm/ferry/internal/test/testkit"
)

const vectorBytes = 64

var onDevice = sched.ClassIn(gpu.OnDevice)

// gpuRank is a rank on a simulated GPU, whose streams run only what the test waits for.
type gpuRank struct {
	*rank
	t       *testing.T
	ctx     *gpu.Context
	machine *sim.Machine
}

func onGPU(t *testing.T) *gpuRank {
	d, machine := testkit.SimulatedGPU(t)
	stream := testkit.Must((*gpu.Device)(d).NewStream())(t)
	r := &gpuRank{newRank(stream.Context(), stream), t, stream.Context(), machine}
	r.freeze()
	t.Cleanup(func() {
		r.thaw()
		require.NoError(t, r.Engine.Detach())
		r.Engine.Free()
		require.NoError(t, r.Engine.Pool.Destroy())
		require.NoError(t, stream.Close())
	})
	return r
}

func (r *gpuRank) freeze() { r.machine.SetPace(sim.Pace{Late: math.MaxInt}) }
func (r *gpuRank) thaw()   { r.machine.SetPace(sim.Pace{Late: 2}) }

// vector returns memory whose every byte has a value.
func (r *gpuRank) vector(space gpu.Space, value byte) move.Path {
	addr, data := testkit.Must(r.Engine.Pool.Get(space, vectorBytes))(r.t).Addr, bytes.Repeat([]byte{value}, vectorBytes)
	r.machine.Transfer(addr.Host, gpu.AddrOf(data).Host, addr.Dev, 0, vectorBytes)
	return move.FlatPath(addr, 0, vectorBytes)
}

// queueCopy queues a copy on the caller's stream, and returns the fence after it.
func (r *gpuRank) queueCopy(dst, src move.Path) *gpu.Fence {
	require.NoError(r.t, r.ctx.Context.Copy(r.Stream.Handle(), dst[0].Base.Dev, src[0].Base.Dev, vectorBytes))
	f := testkit.Must(r.Stream.Record())(r.t)
	r.t.Cleanup(f.Release)
	return f
}

// requireHolds checks a vector as the caller's stream sees it.
func (r *gpuRank) requireHolds(v move.Path, value byte) {
	r.t.Helper()
	seen := r.vector(gpu.Pinned, ^value)
	r.thaw()
	require.NoError(r.t, r.queueCopy(seen, v).Wait(r.t.Context()))
	r.freeze()
	require.Equal(r.t, bytes.Repeat([]byte{value}, vectorBytes), seen[0].Base.Bytes(vectorBytes))
}

func (r *gpuRank) launches() int {
	c := r.machine.Counts()
	return c.Launches + c.Copies
}

func copying(dst, src move.Path, class sched.Class, packs bool) *sched.Move {
	return &sched.Move{Layers: [][]sched.Pair{{{Dst: dst, Src: src}}}, Class: class, Packs: packs}
}

func TestTheMovesOfOnePassShareOneLaunch(t *testing.T) {
	r := onGPU(t)
	var dsts []move.Path
	var steps []sched.Step
	for i := range byte(5) {
		dsts = append(dsts, r.vector(gpu.OnDevice, 0))
		m := copying(dsts[i], r.vector(gpu.OnDevice, 1+i), onDevice, false)
		m.WithRecvs = true
		steps = append(steps, m)
	}
	r.Then(steps...)
	before := r.launches()
	r.open(t, sched.Both, nil)
	require.Equal(t, 1, r.launches()-before)
	require.NoError(t, r.Join())
	for i, dst := range dsts {
		r.requireHolds(dst, byte(1+i))
	}
}

func TestAChainOfStagesKeepsItsOrderOnAnyQueuesWithoutTheHost(t *testing.T) {
	const stages = 4
	for queues := range 1 << stages {
		r := onGPU(t)
		first := r.vector(gpu.OnDevice, 0)
		last := first
		for i := range stages {
			next := r.vector(gpu.OnDevice, 0)
			r.Then(copying(next, last, onDevice, queues>>i&1 == 1))
			last = next
		}
		for round := range byte(3) {
			r.open(t, sched.Both, r.queueCopy(first, r.vector(gpu.OnDevice, 1+round)))
			require.True(t, r.Ended(sched.Both), "though no kernel has run")
			require.NoError(t, r.Join())
			r.requireHolds(last, 1+round)
		}
	}
}

func TestTheHostTouchesPinnedMemoryOnlyAfterThePriorWork(t *testing.T) {
	r := onGPU(t)
	dst, src := r.vector(gpu.Pinned, 0), r.vector(gpu.Pinned, 1)
	r.Then(copying(dst, src, sched.ClassIn(gpu.Pinned), false))
	r.open(t, sched.Both, r.queueCopy(src, r.vector(gpu.OnDevice, 2)))
	r.Engine.Advance()
	require.False(t, r.Ended(sched.Both))
	r.thaw()
	require.NoError(t, r.Engine.Wait(t.Context(), func() bool { return r.Ended(sched.Both) }))
	r.requireHolds(dst, 2)
}

func TestSyncEndsOnlyOnceEarlierKernelsHaveRun(t *testing.T) {
	r := onGPU(t)
	dst := r.vector(gpu.Pinned, 0)
	var seen byte
	r.Then(copying(dst, r.vector(gpu.OnDevice, 7), onDevice, false))
	r.Then(new(sched.Sync))
	r.Then(sched.Func(func() { seen = dst[0].Base.Bytes(1)[0] }))
	r.open(t, sched.Both, nil)
	require.False(t, r.Ended(sched.Both))
	r.thaw()
	require.NoError(t, r.Engine.Wait(t.Context(), func() bool { return r.Ended(sched.Both) }))
	require.EqualValues(t, 7, seen)
}

func TestHoldsAreReleasedOnceAndOnlyAfterTheKernels(t *testing.T) {
	for name, use := range map[string]func(r *gpuRank, dst, src move.Path){
		"of the queue In":  func(r *gpuRank, dst, src move.Path) { r.Then(copying(dst, src, onDevice, false)) },
		"of the queue Out": func(r *gpuRank, dst, src move.Path) { r.Then(copying(dst, src, onDevice, true)) },
		"of another rank": func(r *gpuRank, dst, src move.Path) {
			r.Then(sched.Func(func() { r.AddReader(r.queueCopy(dst, src).Retain()) }))
		},
		"up to a fence": func(r *gpuRank, dst, src move.Path) { r.KeepUntil(r.queueCopy(dst, src)) },
	} {
		t.Run(name, func(t *testing.T) {
			r := onGPU(t)
			views, own := r.holds()
			use(r, r.vector(gpu.OnDevice, 0), r.vector(gpu.OnDevice, 1))
			r.open(t, sched.Both, nil)
			r.Release()
			r.Release()
			r.ctx.Reap()
			require.Zero(t, views.releases+own.releases)
			require.NoError(t, r.ctx.Settle())
			require.Equal(t, []int{1, 1}, []int{views.releases, own.releases})
		})
	}
}

func TestLetGoOrdersTheStreamAfterQueuedMovesAndSkipsLaterOnesOnTheViews(t *testing.T) {
	r := onGPU(t)
	views, own := r.holds()
	src, early, late, scratch := r.vector(gpu.OnDevice, 1), r.vector(gpu.OnDevice, 0), r.vector(gpu.OnDevice, 0), r.vector(gpu.OnDevice, 0)
	peer, private := r.step("", sched.Running), copying(scratch, r.vector(gpu.OnDevice, 3), onDevice, false)
	private.Own = true
	r.Then(copying(early, src, onDevice, true), peer)
	r.Then(copying(late, src, onDevice, false), private)
	r.open(t, sched.Both, nil)

	require.NoError(t, r.LetGo(errOwn))
	require.Zero(t, views.releases, "a kernel has yet to run")
	r.queueCopy(src, r.vector(gpu.OnDevice, 2))
	r.requireHolds(early, 1)
	require.NoError(t, r.ctx.Settle())
	require.Equal(t, []int{1, 0}, []int{views.releases, own.releases})

	peer.become(sched.Ended)
	require.NoError(t, r.Join())
	r.requireHolds(late, 0)
	r.requireHolds(scratch, 3)
}

func TestLetGoOrdersTheStreamAfterEarlierKernelsThoughAFailureStrandsAMove(t *testing.T) {
	r := onGPU(t)
	dst, peer := r.vector(gpu.OnDevice, 0), r.step("", sched.Running)
	r.Then(copying(dst, r.vector(gpu.OnDevice, 1), onDevice, false), peer)
	r.Then(sched.Func(func() {
		r.In.Move(r.vector(gpu.OnDevice, 0), r.vector(gpu.OnDevice, 0), 0, vectorBytes)
		r.Engine.Check(errOwn)
	}))
	r.open(t, sched.Both, nil)
	peer.become(sched.Ended)

	require.NoError(t, r.LetGo(errOwn))
	r.queueCopy(dst, r.vector(gpu.OnDevice, 2))
	r.requireHolds(dst, 2)
	require.NoError(t, r.ctx.Settle())
	r.requireHolds(dst, 2)
}

// moving is a step that gives a move to a queue's shared launch.
func moving(q *sched.Queue, dst, src move.Path) sched.Func {
	return func() { q.Move(dst, src, 0, vectorBytes) }
}

func TestStagesThatEachUseBothQueuesKeepTheirOrder(t *testing.T) {
	for read := range 2 {
		r := onGPU(t)
		var first, second, third [2]move.Path
		for i := range first {
			first[i], second[i], third[i] = r.vector(gpu.OnDevice, byte(1+i)), r.vector(gpu.OnDevice, 0), r.vector(gpu.OnDevice, 0)
		}
		r.Then(moving(&r.In, second[0], first[0]), moving(&r.Out, second[1], first[1]))
		r.Then(moving(&r.Out, third[0], second[0]), moving(&r.In, third[1], second[1]))
		r.open(t, sched.Both, nil)
		queue := []*sched.Queue{&r.Out, &r.In}[read]
		require.NoError(t, r.Stream.Await(queue.Fence(queue.Move(third[read], third[read], 0, vectorBytes))))
		r.requireHolds(third[read], byte(1+read))
	}
}
