//go:build linux && cgo

package main

// #include "twins.h"
import "C"

import (
	"cmp"
	"context"
	"errors"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/op"
)

type commObject struct {
	moving[comm.Comm, *comm.Comm]
	owner *comm.Comm
}

func (*commObject) kind() string   { return "Comm" }
func (c *commObject) close() error { return cmp.Or(c.owner.Close(), c.drop()) }

// issueComm takes over a Comm, and puts it on a stream.
func issueComm(out *handle, s *streams, c *comm.Comm, stream *gpu.Stream) error {
	o := &commObject{owner: c}
	if err := o.init(s, c, stream); err != nil {
		return errors.Join(err, c.Close())
	}
	return issue(out, o)
}

//export goCommSplit
func goCommSplit(h handle, color, key C.int, made *handle) C.int {
	return on(h, func(ctx context.Context, c *commObject) error {
		if err := (&builder{ctx: ctx}).agreeOn(c.get()); err != nil { // which goRefuse meets
			return err
		}
		part, err := c.get().Split(ctx, int(color), int(key))
		if part == nil {
			return err
		}
		return issueComm(made, c.streams, part, (*gpu.Stream)(part.Stream()))
	})
}

//export goCommRank
func goCommRank(h handle, rank *C.int) C.int {
	return on(h, func(_ context.Context, c *commObject) error { return put("rank", rank, C.int(c.base.Rank())) })
}

//export goCommSize
func goCommSize(h handle, size *C.int) C.int {
	return on(h, func(_ context.Context, c *commObject) error { return put("size", size, C.int(c.base.Size())) })
}

//export goCommGPU
func goCommGPU(h handle, ordinal *C.int) C.int {
	return on(h, func(_ context.Context, c *commObject) error {
		return put("gpu", ordinal, C.int(c.stream().Device().Ordinal()))
	})
}

//export goBarrier
func goBarrier(h handle) C.int {
	return on(h, func(ctx context.Context, c *commObject) error {
		err := c.get().Barrier(ctx)
		if device := c.device().Context(); err == nil && device != nil {
			device.Relaxed(device.Reap) // which gives back the arrays of closed handles whose kernels have run
		}
		return err
	})
}

// operands returns the arguments of a reduction, which go into a loan unless that is nil.
// If they are wrong, or there is a failure already, they make the call fail on all ranks.
func (c *commObject) operands(l *loan, dst, src *array, how C.int, use access, failure error) (erased, erased, op.Op) {
	p, err := pairOf(c.device(), dst, src, how, use)
	if err := cmp.Or(failure, err); err != nil {
		return erased{}, refusal(err), op.Sum
	}
	return l.add(p.dst), l.add(p.src), p.op
}

// reduce is the twin of a blocking reduction.
func reduce(h handle, dst, src *array, how C.int, by func(context.Context, *comm.Comm, erased, erased, op.Op) error) C.int {
	return on(h, func(ctx context.Context, c *commObject) error {
		to, from, o := c.operands(nil, dst, src, how, written, nil)
		return by(ctx, c.get(), to, from, o)
	})
}

//export goAllreduce
func goAllreduce(h handle, dst, src *array, how C.int) C.int {
	return reduce(h, dst, src, how, comm.Allreduce[byte])
}

//export goReduceScatter
func goReduceScatter(h handle, dst, src *array, how C.int) C.int {
	return reduce(h, dst, src, how, comm.ReduceScatter[byte])
}

//export goScan
func goScan(h handle, dst, src *array, how C.int) C.int {
	return reduce(h, dst, src, how, comm.Scan[byte])
}

//export goExscan
func goExscan(h handle, dst, src *array, how C.int) C.int {
	return reduce(h, dst, src, how, comm.Exscan[byte])
}

//export goReduce
func goReduce(h handle, dst, src *array, how, root C.int) C.int {
	return on(h, func(ctx context.Context, c *commObject) error {
		use := written
		if c.base.Rank() != int(root) {
			dst, use = src, read
		}
		to, from, o := c.operands(nil, dst, src, how, use, nil)
		return comm.Reduce(ctx, c.get(), to, from, o, int(root))
	})
}

//export goAllreduceStart
func goAllreduceStart(h handle, dst, src *array, how C.int, made *handle) C.int {
	return on(h, func(_ context.Context, c *commObject) (err error) {
		r := new(requestObject)
		to, from, o := c.operands(&r.loan, dst, src, how, written, present("the pointer for the new request", made))
		r.request, err = comm.Iallreduce(c.get(), to, from, o)
		return r.issue(made, c.streams, err)
	})
}

//export goAllreduceTask
func goAllreduceTask(h handle, dst, src *array, how C.int, made *handle) C.int {
	return on(h, func(ctx context.Context, c *commObject) error {
		home, err := c.get().WithStream(c.forTasks(c.stream()))
		if err != nil {
			return err
		}
		t := new(taskObject)
		to, from, o := c.operands(&t.loan, dst, src, how, written, present("the pointer for the new task", made))
		t.task, err = comm.AllreduceTask(ctx, home, to, from, o)
		if err != nil {
			return err
		}
		t.init(c.streams, home.Stream(), c.stream())
		return t.loan.issue(made, t)
	})
}

//export goBcast
func goBcast(h handle, a *array, root C.int) C.int {
	return on(h, func(ctx context.Context, c *commObject) error {
		v, err := unnamedView(c.device(), a, c.base.Rank() != int(root))
		if err != nil {
			return comm.Bcast(ctx, c.get(), refusal(err), int(root))
		}
		return comm.Bcast(ctx, c.get(), as[byte](v), int(root))
	})
}

//export goAllgather
func goAllgather(h handle, dst, src *array) C.int {
	return on(h, func(ctx context.Context, c *commObject) error {
		to, from, _ := c.operands(nil, dst, src, C.FERRY_REPLACE, written, nil)
		return comm.Allgather(ctx, c.get(), to, from)
	})
}
