package coll

import (
	"cmp"

	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/gpu/driver"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/mem"
	"github.com/ferrycomm/ferry/internal/sched"
	"github.com/ferrycomm/ferry/op"
)

// staged is what a cached reduction needs for views on the GPU: its vector comes and goes by a copy on the caller's stream.
type staged struct {
	buffer *gpu.Buffer // pinned
	target uintptr
	owner  *mem.Block // of the target
	// lingers says that the call holds things for work that is still queued, and so cannot run again.
	lingers bool
}

// stagedCall returns the call of an Allreduce of device views that are plain, with the copy of src queued.
func stagedCall(c *group.Comm, name endpoint.Name, dst, src *mem.View, o op.Op) *group.Call {
	c.Engine().Lock()
	r := cacheOf(c).take(c, name, signature{elem: src.Elem, bytes: src.Bytes(), op: o, onDevice: true})
	c.Engine().Unlock()
	k := r.call
	k.Renew(c, name)
	r.target, r.owner = dst.Addr().Dev, dst.Block
	if !k.Fail(cmp.Or(k.Own.Stream(k.Stream), k.Hold(dst, "dst"), k.Hold(src, "src"))) {
		k.Fail(r.download(src.Addr().Dev))
	}
	return k
}

func (r *cached) download(src uintptr) (err error) {
	k := r.call
	r.buffer, err = k.Engine.Pool.Get(gpu.Pinned, len(r.work))
	if err != nil {
		return err
	}
	k.Own.Add(r.buffer)
	err = k.Engine.Ctx.Context.Copy(k.Stream.Handle(), r.buffer.Dev, src, len(r.work))
	copied, failure := k.Stream.Record()
	k.Follow(copied)
	return cmp.Or(err, failure)
}

// addStaged adds the stages of such a reduction.
func (r *cached) addStaged() {
	k := r.call
	k.Then(new(sched.Sync))
	k.Then(sched.Func(func() {
		if k.Err == nil {
			copy(r.work, r.buffer.Bytes(len(r.work)))
		}
	}))
	r.signature.addTo(k, r.work)
	k.Then(new(sched.InCall))
	k.Then(sched.Func(func() {
		if k.Err == nil && k.GaveUp == nil {
			k.Engine.Check(r.upload())
		}
		r.buffer, r.owner = nil, nil
	}))
	k.Taken = func() {
		if k.Renewable() && !r.lingers {
			cacheOf(k.Comm).keep(r)
		}
	}
}

// upload queues the copy of the result. A short one goes into an idle stream's own commands, which takes neither a copy engine nor a fence.
func (r *cached) upload() error {
	k, s := r.call, r.call.Stream
	if len(r.work) <= driver.PutBytes && r.owner.Check() == nil { // a pool would hand out a view that was freed at once
		if idle, err := s.Idle(); err != nil {
			return err
		} else if idle {
			return s.Context().Put(s.Handle(), r.target, r.work)
		}
	}
	r.lingers = true
	copy(r.buffer.Bytes(len(r.work)), r.work)
	err := s.Context().Context.Copy(s.Handle(), r.target, r.buffer.Dev, len(r.work))
	copied, failure := s.Record()
	k.KeepUntil(copied)
	copied.Release()
	return cmp.Or(err, failure)
}
