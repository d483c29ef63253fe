package coll

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/ferrycomm/ferry/internal/elem"
	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/sched"
	"github.com/ferrycomm/ferry/internal/sys/mpi"
	"github.com/ferrycomm/ferry/internal/transport"
	"github.com/ferrycomm/ferry/op"
)

// mpiSums are the types whose sums MPI may be given. The sums of narrower
// integers saturate in some libraries.
var mpiSums = map[elem.Kind]mpi.Type{
	elem.Int32: mpi.Int32, elem.Int64: mpi.Int64, elem.Uint32: mpi.Uint32, elem.Uint64: mpi.Uint64,
	elem.Float32: mpi.Float32, elem.Float64: mpi.Float64, elem.Complex64: mpi.Complex64, elem.Complex128: mpi.Complex128,
}

func (a *Reduction) suitsMPI(c *group.Comm) bool {
	if !c.Home().MPISums || c.InScope() || c.Native() == nil || c.Size() == 1 {
		return false
	}
	_, known := mpiSums[a.Src.Elem.Kind]
	return known && a.Kind <= Reduce && a.Op == op.Sum && (a.Src.Len()+1)*a.Src.Elem.Values() <= 1<<30
}

// mpiSum is ByMPI with no stage before it, since one would cost more than a network's own sum saves. It
// watches the next rank instead. If that will never join, the sum can never end, and so the run must.
type mpiSum struct {
	ByMPI
	c   *group.Comm
	box endpoint.Mailbox
}

func (u *mpiSum) Mailbox() *endpoint.Mailbox { return &u.box }

func (u *mpiSum) Start(s *sched.Schedule) sched.State {
	u.box.Rank = (u.c.Rank() + 1) % u.c.Size()
	u.box.Peer, u.box.Role, u.box.Owner = u.c.InWorld(u.box.Rank), endpoint.Joining, s
	u.box.SetWaiting(true)
	return u.ByMPI.Start(s)
}

func (u *mpiSum) Poll() sched.State {
	state := u.ByMPI.Poll()
	if state == sched.Running {
		u.s.Engine.Check(fault.ForWorld(u.c.Blame("", u.box.Verdict)))
	}
	return state
}

// sumByMPI adds the stages of MPI's own reduction. One more element is nonzero on a rank that has failed, and so then is its sum.
func (r *reducer) sumByMPI() {
	k, size := r.call, r.elem.Size
	turn := r.c.Native().TakeTurn(r.s)
	if r.work.Host == nil {
		block, err := k.Own.Scratch(k.Engine.Pool, gpu.CHeap, (r.n+1)*size)
		if err == nil {
			r.work = block.Addr
		}
	}
	if turn == nil || r.work.Host == nil { // the others cannot be told
		k.Then(sched.Func(func() { k.Engine.Check(cmp.Or(k.Err, fault.Closed("Comm"))) }))
		return
	}
	flag := r.work.Add(r.n * size).Bytes(size)
	clear(flag)
	if k.Err != nil {
		copy(flag, bytes.Repeat([]byte{0x3f}, size)) // odd as an integer, and positive as a float
	}
	k.Then(&mpiSum{c: r.c, ByMPI: ByMPI{Turn: turn, Begin: func(comm mpi.Comm) (mpi.Request, error) {
		addr, err := transport.Expose(r.work, (r.n+1)*size)
		if err != nil {
			return mpi.Request{}, err
		}
		return comm.Iallreduce(addr, (r.n+1)*r.elem.Values(), mpiSums[r.elem.Kind], mpi.Sum)
	}}})
	k.Later(func() {
		if slices.Max(flag) != 0 {
			AddBarrier(r.c, r.s, &k.Err) // to learn who failed, and why
		}
		r.deliver(r.work)
	})
}
