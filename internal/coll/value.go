package coll

import (
	"context"
	"unsafe"

	"github.com/ferrycomm/ferry/internal/elem"
	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/mem"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/route"
	"github.com/ferrycomm/ferry/internal/sched"
)

// A collective of one value is a small reduction, whose schedule is kept. Each function here takes a value that is Plain.

// ReduceValue replaces a value with its Allreduce, Scan or Exscan. Rank 0 keeps its own in the last.
func ReduceValue(ctx context.Context, c *group.Comm, name endpoint.Name, which ReductionKind, value []byte, e *elem.Type, how Combiner) error {
	c.Engine().Lock()
	defer c.Engine().Unlock()
	r := cacheOf(c).take(c, name, signature{elem: e, bytes: len(value), op: how.Op, kind: which})
	copy(r.work, value)
	r.tree.Func, r.call.Foreground = how.Func, how.Func != nil
	err := r.call.RunLocked(ctx)
	if r.call.GaveUp == nil {
		r.tree.Func = nil
	}
	if err == nil {
		copy(value, r.work)
	}
	return err
}

// roots comes before the value of a broadcast. It is the lowest and the highest root that ranks name.
type roots [2]int32

const rootsBytes = int(unsafe.Sizeof(roots{}))

func rootsAt(a gpu.Addr) *roots { return (*roots)(a.Host) }

// spreadBytes is the function of a broadcast or a gather, in which all ranks but one have zeros in each byte.
func (k signature) spreadBytes(out, left, right gpu.Addr, n int) error {
	if k.kind == valueBcast {
		a, b := *rootsAt(left), *rootsAt(right)
		*rootsAt(out) = roots{min(a[0], b[0]), max(a[1], b[1])}
		out, left, right, n = out.Add(rootsBytes), left.Add(rootsBytes), right.Add(rootsBytes), n-rootsBytes
	}
	to, a, b := out.Bytes(n), left.Bytes(n), right.Bytes(n)
	for i := range to {
		to[i] = a[i] | b[i]
	}
	return nil
}

func bcastOf(e *elem.Type) signature {
	return signature{elem: e, bytes: rootsBytes + e.Size, kind: valueBcast}
}

func gatherOf(e *elem.Type, ranks int) signature {
	return signature{elem: e, bytes: ranks * e.Size, kind: valueGather}
}

// fill readies the work vector of such a signature. It returns where the rank's value goes, if it has one, and where the result will be.
func (k signature) fill(work []byte, rank, root int) (own, result []byte) {
	clear(work)
	if k.kind == valueGather {
		return work[rank*k.elem.Size:][:k.elem.Size], work
	}
	*rootsAt(gpu.AddrOf(work)) = roots{int32(root), int32(root)}
	if rank == root {
		own = work[rootsBytes:]
	}
	return own, work[rootsBytes:]
}

// check reports whether the ranks have named different roots.
func (k signature) check(work []byte) error {
	if k.kind == valueGather {
		return nil
	}
	named := rootsAt(gpu.AddrOf(work))
	return checkRoots([2]int{int(named[0]), int(named[1])})
}

// BcastValue replaces a value with root's.
func BcastValue(ctx context.Context, c *group.Comm, name endpoint.Name, value []byte, e *elem.Type, root int) error {
	return bcastOf(e).spread(ctx, c, name, value, value, root)
}

// FewValues reports whether one value from each rank is Plain, and a short message: GatherValues sends them all at each step.
func FewValues(c *group.Comm, e *elem.Type) bool {
	bytes := c.Size() * e.Size
	return Plain(c, e, bytes) && bytes <= c.Router().Limits.Inline
}

// GatherValues fills all with every rank's value. They have to be FewValues.
func GatherValues(ctx context.Context, c *group.Comm, name endpoint.Name, all, value []byte, e *elem.Type) error {
	return gatherOf(e, c.Size()).spread(ctx, c, name, all, value, 0)
}

func (k signature) spread(ctx context.Context, c *group.Comm, name endpoint.Name, dst, src []byte, root int) error {
	c.Engine().Lock()
	defer c.Engine().Unlock()
	r := cacheOf(c).take(c, name, k)
	r.call.Fail(c.CheckRank("root", root))
	own, result := k.fill(r.work, c.Rank(), root)
	copy(own, src)
	if err := r.call.RunLocked(ctx); err != nil {
		return err
	}
	copy(dst, result)
	return fault.At(c.Rank(), k.check(r.work))
}

// single returns the signature of a Bcast or Allgather that moves one element for each rank, and so may meet those functions on other ranks.
func (m *mover) single() (k signature, is bool) {
	e, size := m.Src.View.Elem, m.Comm.Size()
	if m.Err != nil || m.Src.View.Len() != 1 {
		return k, false
	}
	is = m.Kind == Allgather && FewValues(m.Comm, e)
	for rank := 0; is && rank < size; rank++ {
		is = m.Dst.bytes(rank) == e.Size
	}
	if is {
		return gatherOf(e, size), true
	}
	return bcastOf(e), m.Kind == Bcast && Plain(m.Comm, e, e.Size)
}

// spreadSingle adds the stages of such a call. Messages to the rank itself join its views, in any space, to the work vector.
func (m *mover) spreadSingle(k signature) {
	me, r, work := m.Comm.Rank(), m.Comm.Router(), aligned(k.bytes)
	ends := func(path move.Path, v *mem.View, bytes []byte) (view, flat route.Spec) {
		view = m.spec(me, path, v)
		view.Eager = true
		flat = view
		flat.Path, flat.Class, flat.Own = move.FlatPath(gpu.AddrOf(bytes), 0, len(bytes)), sched.ClassIn(gpu.Host), true
		return view, flat
	}
	own, result := k.fill(work, me, m.Root)
	if m.reads() {
		view, flat := ends(move.PathOf(&m.Src.View), &m.Src.View, own)
		m.Then(r.NewSend(view), r.NewRecv(flat))
	}
	k.addTo(m.Call, work)
	m.Then(sched.Func(func() {
		if m.Err == nil {
			m.Fail(k.check(work))
		}
	}))
	if m.writes() {
		view, flat := ends(m.Dst.path(none), &m.Dst.View, result)
		m.Then(r.NewSend(flat), r.NewRecv(view))
	}
}
