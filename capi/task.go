//go:build linux && cgo

package main

// #include "twins.h"
import "C"

import (
	"cmp"
	"context"

	"github.com/ferrycomm/ferry/comm"
)

type taskObject struct {
	anchored
	task *comm.Task
	loan loan
}

func (*taskObject) kind() string     { return "task" }
func (t *taskObject) close() error   { return cmp.Or(t.task.Close(), t.loan.end(), t.drop()) }
func (t *taskObject) String() string { return t.task.String() }

//export goTaskEnqueue
func goTaskEnqueue(h handle) C.int {
	return on(h, func(ctx context.Context, t *taskObject) error { return t.bridge(ctx, whole, t.task.Enqueue) })
}

//export goTaskEnqueueStart
func goTaskEnqueueStart(h handle) C.int {
	return on(h, func(ctx context.Context, t *taskObject) error { return t.bridge(ctx, starts, t.task.EnqueueStart) })
}

//export goTaskEnqueueWait
func goTaskEnqueueWait(h handle) C.int {
	return on(h, func(ctx context.Context, t *taskObject) error { return t.bridge(ctx, ends, t.task.EnqueueWait) })
}

//export goTaskStatus
func goTaskStatus(h handle) C.int {
	return on(h, func(_ context.Context, t *taskObject) error { return t.task.Err() })
}
