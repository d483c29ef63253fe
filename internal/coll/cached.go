package coll

import (
	"context"
	"slices"

	"github.com/ferrycomm/ferry/internal/elem"
	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/mem"
	"github.com/ferrycomm/ferry/op"
)

// cached is the schedule of a small reduction, which a Comm keeps for the next with its signature.
type cached struct {
	signature signature
	call      *group.Call
	tree      *tree
	work      []byte
	// For a request, dst takes the result, and lies in a block that is held until then.
	dst   []byte
	block *mem.Block
	staged
}

// signature is all that such a schedule depends on.
type signature struct {
	elem                *elem.Type
	bytes               int
	op                  op.Op
	uncounted, onDevice bool
	kind                ReductionKind
}

// An Allreduce on the host is kept, with its vector, up to keptLong times the limit of a small reduction.
const keptLong = 8

// long reports whether it is a user's Allreduce that is not small.
func (k signature) long(c *group.Comm) bool {
	return k.kind == Allreduce && !k.uncounted && k.bytes > c.Router().Limits.SmallReduction
}

// cache is a Comm's latest schedules. One that is running is not among them.
type cache struct {
	kept [8]*cached
	next int
	// barrier is the scope of the latest Agree, if that may be used again.
	barrier *group.Scope
}

func cacheOf(c *group.Comm) *cache {
	all, ok := (*c.Cache()).(*cache)
	if !ok {
		all = new(cache)
		*c.Cache() = all
	}
	return all
}

// take returns a schedule of a signature, ready for a call.
func (all *cache) take(c *group.Comm, name endpoint.Name, k signature) *cached {
	for i, r := range &all.kept {
		if r != nil && r.signature == k {
			all.kept[i] = nil
			r.call.Comm, r.call.Name, r.call.Err = c, name, nil
			return r
		}
	}
	return k.compile(c, name)
}

// keep takes back a schedule that has ended, unless it was given up, has the stages of an audit, or is long and has failed.
func (all *cache) keep(r *cached) {
	if r.call.GaveUp != nil || r.call.Comm.Home().Audit || r.call.Err != nil && r.signature.long(r.call.Comm) {
		return
	}
	slot := slices.Index(all.kept[:], nil)
	if slot < 0 {
		slot, all.next = all.next, (all.next+1)%len(all.kept)
	}
	all.kept[slot] = r
}

func (k signature) compile(c *group.Comm, name endpoint.Name) *cached {
	r := &cached{signature: k, call: NewCall(c, name, nil), work: aligned(k.bytes)}
	r.call.Detachable = true
	if k.onDevice {
		r.addStaged()
		return r
	}
	r.call.Reusable, r.call.Done = true, r.deliver
	r.call.Taken = func() {
		r.deliver()
		cacheOf(r.call.Comm).keep(r)
	}
	r.tree = k.addTo(r.call, r.work)
	return r
}

// aligned returns bytes that suit any element.
func aligned(bytes int) []byte { return gpu.AddrOf(make([]uint64, bytes/8+2)).Bytes(bytes) }

// addTo adds the stages that reduce a work vector.
func (k signature) addTo(call *group.Call, work []byte) *tree {
	t := newTree(call.Comm, &call.Schedule, &call.Err)
	t.work, t.like.Format, t.like.Uncounted = gpu.AddrOf(work), endpoint.Format{Type: k.elem.Code, Op: k.op}, k.uncounted
	if k.kind >= valueBcast {
		t.Func, t.n, t.like.Format.Single = k.spreadBytes, k.bytes, true
		t.like.Hop = sideHop // so that it meets the census of a rank with other arguments
	} else {
		t.Op, t.elem, t.n = k.op, k.elem, k.bytes/k.elem.Size
		t.like.Format.Values = uint32(t.n)
	}
	switch {
	case k.kind == Scan || k.kind == Exscan:
		t.smallScan(k.kind == Exscan)
	case k.long(call.Comm):
		t.like.Internal = false
		t.large()
	default:
		t.small()
	}
	return t
}

// deliver ends a request's hold on its destination, with the result if there is one.
func (r *cached) deliver() {
	if r.block == nil {
		return
	}
	if r.call.Err == nil && r.call.GaveUp == nil {
		copy(r.dst, r.work)
	}
	r.block.Release()
	r.dst, r.block = nil, nil
}

// reduceNow is the shortest way from one rank's value to all. It keeps neither slice, and needs the
// engine's lock. The first result says that the error, if any, is the one that all ranks have agreed on.
func reduceNow(ctx context.Context, c *group.Comm, name endpoint.Name, k signature, dst, src []byte, failure error) (agreed bool, err error) {
	r := cacheOf(c).take(c, name, k)
	if failure != nil {
		r.call.Fail(failure)
	}
	copy(r.work, src)
	err = r.call.RunLocked(ctx)
	if err == nil {
		copy(dst, r.work)
	}
	return r.call.GaveUp == nil && err == r.call.Err, err //nolint:errorlint // any other error is one of starting
}

// Plain reports whether so many bytes of a type can take a schedule that is kept.
func Plain(c *group.Comm, e *elem.Type, bytes int) bool {
	if c.Check() != nil {
		return false
	}
	w := c.Home()
	return 0 < bytes && bytes <= w.Router.Limits.SmallReduction && !w.Audit && !c.Stream().Closed() && e.Err == nil
}

// PlainBy is Plain for a reduction by an op.
func PlainBy(c *group.Comm, e *elem.Type, bytes int, o op.Op) bool {
	return Plain(c, e, bytes) && !c.Home().MPISums && o != op.Replace && e.Check(o) == nil
}

// plainViews reports whether two views are in a space, and their reduction by an op can take a schedule that is kept.
func plainViews(c *group.Comm, space gpu.Space, dst, src *mem.View, o op.Op) bool {
	usable := func(v *mem.View) bool { return v.Block.Space == space && v.Block.Check() == nil && v.Contiguous() }
	if !usable(dst) || !usable(src) {
		return false
	}
	bytes, distance := src.Bytes(), int(dst.Addr().Number()-src.Addr().Number())
	share := bytes
	if space == gpu.Host {
		share = (bytes + keptLong - 1) / keptLong
	}
	return dst.Bytes() == bytes && (distance == 0 || max(distance, -distance) >= bytes) && PlainBy(c, src.Elem, share, o)
}

// AllreduceViews is a blocking Allreduce by an op.
func AllreduceViews(ctx context.Context, c *group.Comm, name endpoint.Name, dst, src *mem.View, o op.Op) error {
	if !plainViews(c, gpu.Host, dst, src, o) {
		return Iallreduce(c, name, dst, src, o).Run(ctx)
	}
	bytes := src.Bytes()
	c.Engine().Lock()
	defer c.Engine().Unlock()
	_, err := reduceNow(ctx, c, name, signature{elem: src.Elem, bytes: bytes, op: o}, dst.Addr().Bytes(bytes), src.Addr().Bytes(bytes), nil)
	return err
}

// Iallreduce returns the call of an Allreduce by an op, for the caller to start.
func Iallreduce(c *group.Comm, name endpoint.Name, dst, src *mem.View, o op.Op) *group.Call {
	if plainViews(c, gpu.OnDevice, dst, src, o) {
		return stagedCall(c, name, dst, src, o)
	}
	if !plainViews(c, gpu.Host, dst, src, o) || dst.Block.Hold() != nil {
		return (&Reduction{Dst: *dst, Src: *src, Combiner: Combiner{Op: o}}).Compile(c, name)
	}
	bytes := src.Bytes()
	c.Engine().Lock()
	r := cacheOf(c).take(c, name, signature{elem: src.Elem, bytes: bytes, op: o})
	c.Engine().Unlock()
	copy(r.work, src.Addr().Bytes(bytes))
	r.dst, r.block = dst.Addr().Bytes(bytes), dst.Block
	return r.call
}
