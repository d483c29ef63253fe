package diagnose

import (
	"context"
	"errors"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/ncclcomm"
	"github.com/ferrycomm/ferry/op"
)

// describeNCCL loads the library of a rank with a GPU.
func describeNCCL(c *comm.Comm) NCCL {
	if !c.Stream().Device().IsGPU() {
		return NCCL{Error: "the device is the CPU"}
	}
	library, err := ncclcomm.Of((*group.Comm)(c)).Load()
	if err != nil {
		return NCCL{Error: err.Error()}
	}
	return NCCL{Version: library.Version()}
}

// tryNCCL returns why the forced route cannot bring this rank or another its senders' data. It is collective.
func tryNCCL(ctx context.Context, c *comm.Comm, senders []int) (lacking, err error) {
	_, err = probe(ctx, c, device.CUDA, senders)
	if errors.Is(err, comm.ErrRoute) {
		return cause(err), nil
	}
	return nil, err
}

// ncclOperations are those that take that route.
var ncclOperations = []operation{
	{"bound", (*trial).bound},
	{"task", func(t *trial, ctx context.Context) error { return t.task(ctx, 2) }},
	{"in-place", func(t *trial, ctx context.Context) error { return t.task(ctx, 1) }},
}

// task queues a round, and then replays one. With a stride of 1 nothing is packed.
func (t *trial) task(ctx context.Context, stride int) (err error) {
	dst, src, err := t.pair(len(t.from), stride)
	if err != nil {
		return err
	}
	task, err := distributor.NewTask(ctx, t.plan, distributor.Pair(dst.Index(2, 0), src.Index(2, 0), op.Replace))
	if err != nil {
		return err
	}
	graph, err := t.c.Stream().Capture(ctx, task.Enqueue)
	for _, queue := range []func(context.Context) error{task.Enqueue, graph.Launch} {
		if err == nil {
			err = t.round(dst, src, func() error { return errors.Join(queue(ctx), t.c.Stream().Sync(ctx)) })
		}
	}
	return errors.Join(err, graph.Close(), task.Close())
}
