package coll

import (
	"cmp"
	"fmt"
	"math/bits"
	"runtime/debug"
	"unsafe"

	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/mem"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/sched"
	"github.com/ferrycomm/ferry/op"
)

// Combiner is the operation of a reduction: an op, or else a function.
type Combiner struct {
	Op op.Op
	// Func sets out[i] to left[i] combined with right[i], for n elements on
	// the host. An error stops the rank.
	Func func(out, left, right gpu.Addr, n int) error
}

// Combining returns the combiner of a function. That of a nil function is not valid.
func Combining[T any](f func(a, b T) T) Combiner {
	if f == nil {
		return Combiner{}
	}
	return Combiner{Func: func(out, left, right gpu.Addr, n int) (err error) {
		defer func() { // it runs under the rank's lock, on whichever goroutine is waiting
			if r := recover(); r != nil {
				err = fmt.Errorf("the reduction's function panicked: %v\n%s", r, debug.Stack())
			}
		}()
		o, a, b := unsafe.Slice((*T)(out.Host), n), unsafe.Slice((*T)(left.Host), n), unsafe.Slice((*T)(right.Host), n)
		for i := range o {
			o[i] = f(a[i], b[i])
		}
		return nil
	}}
}

// ReductionKind says which ranks get what.
type ReductionKind uint8

// The kinds of reduction.
const (
	Allreduce ReductionKind = iota
	Reduce
	Scan
	Exscan
	// These two only move values.
	valueBcast
	valueGather
)

// Reduction is the arguments of one.
type Reduction struct {
	Kind     ReductionKind
	Root     int
	Dst, Src mem.View
	Combiner
	// Internal exempts the call from a forced route.
	Internal bool

	scatter *scatter // if not nil, Dst takes only a part of the result
}

func (a *Reduction) describe() string {
	how := "op." + a.Op.String()
	if a.Func != nil {
		how = "a function"
	}
	if a.Kind == Reduce {
		how += fmt.Sprint(" to root ", a.Root)
	}
	return fmt.Sprintf("of %d x %v by %s", a.Src.Len(), a.Src.Elem.Code, how)
}

// reducer runs a Reduction on copies, so that it can go on without its caller.
type reducer struct {
	*tree
	call   *group.Call
	dst    *mem.View // nil if this rank takes no result
	wanted part      // of the result, by dst
	space  gpu.Space // of the copies
	spare  [scanVectors]gpu.Addr
}

// Compile returns the call of the reduction, with its copy of the source taken.
func (a *Reduction) Compile(c *group.Comm, name endpoint.Name) *group.Call {
	byMPI := a.suitsMPI(c)
	if byMPI {
		name |= endpoint.ByMPI
	}
	k, e := NewCall(c, name, a.describe), a.Src.Elem
	r := &reducer{tree: newTree(c, &k.Schedule, &k.Err), call: k}
	r.Combiner, r.elem, r.n, k.Detachable = a.Combiner, e, a.Src.Len(), true
	k.Foreground = a.Func != nil
	small := a.Src.Bytes() <= c.Router().Limits.SmallReduction
	r.like.Format, r.like.Internal = endpoint.Format{Type: e.Code, Values: uint32(r.n), Op: a.Op}, small || a.Internal
	if a.Kind == Allreduce || a.Kind == Scan || a.Kind == Reduce && c.Rank() == a.Root || a.Kind == Exscan && c.Rank() > 0 {
		r.dst, r.wanted = &a.Dst, a.wanted()
	}
	if !k.Fail(r.check(a)) {
		k.Fail(r.take(a, small, byMPI))
	}
	if k.Err != nil && !byMPI {
		r.n = 0 // it has no vectors
	}
	if a.Kind == Reduce && !byMPI {
		r.agreeOnRoot(a.Root)
	}
	switch {
	case byMPI:
		r.sumByMPI()
	case a.Kind >= Scan && small:
		r.smallScan(a.Kind == Exscan)
		r.deliver(r.work)
	case a.Kind >= Scan:
		lengths := newTree(c, r.s, &k.Err)
		lengths.like.Format = r.like.Format
		lengths.small()
		k.Later(func() { // ranks that disagree on the length all know by then
			if !r.failed() {
				r.deliver(r.scan(a.Kind == Exscan, r.spare))
			}
		})
	case small:
		r.small()
		r.deliver(r.work)
	default:
		r.large()
		r.deliver(r.work)
	}
	return k
}

func (r *reducer) check(a *Reduction) error {
	if err := r.call.Own.Stream(r.c.Stream()); err != nil {
		return err
	}
	if a.Kind == Reduce {
		if err := r.c.CheckRank("root", a.Root); err != nil {
			return err
		}
	}
	if err := a.checkOp(); err != nil || r.dst == nil {
		return err
	}
	if err := r.call.Hold(r.dst, "dst"); err != nil {
		return err
	}
	return a.checkViews()
}

func (a *Reduction) checkOp() error {
	if a.Func == nil && a.Op == op.Replace {
		return fault.Invalid("a reduction needs a function, or an op other than Replace")
	}
	return a.Src.Elem.Check(a.Op)
}

func (a *Reduction) checkViews() error {
	dst, src := &a.Dst, &a.Src
	if a.scatter != nil {
		return a.scatter.check(src)
	}
	if dst.Len() != src.Len() {
		return fault.Invalid("dst has %d elements, but src has %d", dst.Len(), src.Len())
	}
	if !dst.Identical(src) && !dst.Apart(src) && move.Overlap([]move.Walk{move.Whole(dst)}, []move.Walk{move.Whole(src)}) {
		return fault.Invalid("dst and src overlap, but are not identical")
	}
	return nil
}

// allocate makes the vectors. They are on the GPU if a long source is, and else where both the host and the views' kernels reach them.
func (r *reducer) allocate(a *Reduction, small, byMPI bool) error {
	switch from := a.Src.Block.Space; {
	case from == gpu.OnDevice && !small && r.Func == nil && !byMPI:
		r.space, r.like.Class = gpu.OnDevice, sched.ClassIn(gpu.OnDevice)
	case r.s.Engine.Ctx != nil && (from != gpu.Host || r.dst != nil && r.dst.Block.Space == gpu.OnDevice):
		r.space = gpu.Pinned
	case byMPI:
		r.space = gpu.CHeap
	}
	// sumByMPI adds an element, and a scan one for each level.
	room, vectors := (a.Src.Bytes()+bits.Len(uint(r.c.Size()))*r.elem.Size+15)&^15, 1
	if a.Kind >= Scan && !small {
		vectors = 2 + scanVectors
	} else if r.Func != nil && !small {
		vectors = 2
	}
	block, err := r.call.Own.Scratch(r.s.Engine.Pool, r.space, vectors*room)
	if err != nil {
		return err
	}
	vector := func(i int) gpu.Addr { return block.Addr.Add(min(i, vectors-1) * room) }
	r.work, r.more = vector(0), vector(1)
	for i := range r.spare {
		r.spare[i] = vector(2 + i)
	}
	return nil
}

// take copies src into the work vector, in the order of the caller's stream.
func (r *reducer) take(a *Reduction, small, byMPI bool) error {
	k, src := r.call, &a.Src
	if err := k.Hold(src, "src"); err != nil {
		return err
	}
	if err := r.allocate(a, small, byMPI); err != nil {
		return err
	}
	var b move.Batch
	if src.Block.Space == gpu.Pinned { // behind queued kernels that may write it, or else at once
		idle, err := k.Stream.Idle()
		if err != nil {
			return err
		}
		b.Ordered = !idle
	}
	copied, err := r.copyOnStream(&b, r.path(stretch{r.work, r.whole()}, op.Replace), move.PathOf(src))
	switch {
	case copied != nil:
		k.Follow(copied)
		if r.space != gpu.OnDevice {
			k.Then(new(sched.Sync))
		} else { // after an error no step waits for the copy
			k.KeepUntil(copied)
		}
	case err == nil && r.dst != nil && r.dst.Block.Space == gpu.Pinned:
		err = k.FollowStream(sched.ClassOf(r.dst))
	}
	return err
}

// copyOnStream copies at once if the host can. Otherwise it queues the copy on the caller's stream, and returns a fence after that.
func (r *reducer) copyOnStream(b *move.Batch, dst, src move.Path) (*gpu.Fence, error) {
	s := r.s.Stream
	b.Add(dst, src, 0, dst.Bytes())
	if !b.Pending() {
		return nil, nil
	}
	var err error
	// Across the bus a copy is quicker than a kernel. From host to host it would block.
	if dst.InPlace() && src.InPlace() && dst[0].OnDevice() != src[0].OnDevice() {
		err = s.Context().Context.Copy(s.Handle(), dst[0].Addr().Dev, src[0].Addr().Dev, dst.Bytes())
	} else {
		err = b.Launch(s, r.s.Engine.Pool)
	}
	copied, failure := s.Record() // even a launch that fails may have queued some of its work
	return copied, cmp.Or(err, failure)
}

func (r *reducer) agreeOnRoot(root int) {
	roots := &[2]int{root, root}
	AddTally(r.c, r.s, &r.call.Err, roots, span)
	r.s.Then(sched.Func(func() {
		if !r.failed() {
			r.call.Fail(checkRoots(*roots))
		}
	}))
}

// span combines two ranges, each the lowest and the highest of some values.
func span(a, b [2]int) [2]int { return [2]int{min(a[0], b[0]), max(a[1], b[1])} }

func checkRoots(roots [2]int) error {
	if roots[0] != roots[1] {
		return fault.New(fault.ErrMismatch, "some ranks name root %d, and others root %d", roots[0], roots[1])
	}
	return nil
}

// deliver adds the last stage, which copies the result into dst.
func (r *reducer) deliver(result gpu.Addr) {
	if r.failed() || r.dst == nil || r.dst.Len() == 0 {
		return
	}
	k, class := r.call, sched.ClassOf(r.dst)
	to, from := move.PathOf(r.dst), r.path(stretch{result, r.wanted}, op.Replace)
	switch {
	case class.OnDevice() && r.space == gpu.Pinned:
		k.Then(new(sched.InCall))
		k.Then(sched.Func(func() {
			if !r.failed() && k.GaveUp == nil {
				copied, err := r.copyOnStream(new(move.Batch), to, from)
				k.Engine.Check(err)
				k.KeepUntil(copied)
				copied.Release()
			}
		}))
	case class.OnDevice() == (r.space == gpu.OnDevice):
		k.Then(&sched.Move{Layers: [][]sched.Pair{{{Dst: to, Src: from}}}, Class: class, Skip: &k.Err})
	default: // from the GPU to the host, which takes buffers
		send := r.spec(r.c.Rank(), stretch{result, r.wanted}, op.Replace)
		recv := send
		recv.Path, recv.Class, recv.Own = to, class, false
		k.Then(r.c.Router().NewSend(send), r.c.Router().NewRecv(recv))
	}
}
