package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
	"unsafe"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/op"
)

// These must match the aware way of bench/peers/alltoall_transpose.cu.
const warmUps, batches, batchLength = 3, 7, 10

type measurement struct {
	seconds, copySeconds float64
	routes               string
}

// String returns the last four columns of a line of output.
func (m measurement) String() string {
	return fmt.Sprintf("%.2f %.2f %.1f %s", m.seconds*1e6, m.copySeconds*1e6, 100*m.copySeconds/m.seconds, m.routes)
}

// timeCall returns the seconds for one call, finished on the stream, in the
// median batch. A batch lasts as long as its slowest rank. It is collective.
func timeCall(ctx context.Context, c *comm.Comm, call func() error) (float64, error) {
	repeat := func(count int) error {
		for range count {
			if err := call(); err != nil {
				return err
			}
			if err := c.Stream().Sync(ctx); err != nil {
				return err
			}
		}
		return nil
	}
	if err := repeat(warmUps); err != nil {
		return 0, err
	}
	seconds := make([]float64, batches)
	for b := range seconds {
		if err := c.Barrier(ctx); err != nil {
			return 0, err
		}
		start := time.Now()
		if err := repeat(batchLength); err != nil {
			return 0, err
		}
		seconds[b] = time.Since(start).Seconds()
	}
	view, err := buffers.Of(seconds)
	if err != nil {
		return 0, err
	}
	if err := comm.Allreduce(ctx, c, view, view, op.Max); err != nil {
		return 0, err
	}
	slices.Sort(seconds)
	return seconds[batches/2] / batchLength, nil
}

// timePlainCopy returns the seconds that a lone rank takes to copy n elements.
// They repeat a contiguous sample, as zeros can move faster than real data.
func timePlainCopy[T any](ctx context.Context, self *comm.Comm, sample buffers.View[T], n int) (seconds float64, err error) {
	s := self.Stream()
	var dst, src buffers.View[T]
	defer func() { err = errors.Join(err, dst.Free(), src.Free()) }()
	if dst, err = buffers.New[T](s, n); err != nil {
		return 0, err
	}
	if src, err = buffers.New[T](s, n); err != nil {
		return 0, err
	}
	if sample, err = sample.Reshape(sample.Len()); err != nil {
		return 0, err
	}
	for at := 0; at < n; at += sample.Len() {
		length := min(sample.Len(), n-at)
		if err := plainCopy(s, src.Slice(0, at, at+length), sample.Slice(0, 0, length)); err != nil {
			return 0, err
		}
	}
	return timeCall(ctx, self, func() error { return plainCopy(s, dst, src) })
}

// plainCopy copies contiguous views without Ferry's kernels: by cuMemcpyAsync on a GPU, and by copy on the CPU.
func plainCopy[T any](s *device.Stream, dst, src buffers.View[T]) error {
	if c := (*gpu.Stream)(s).Context(); c != nil {
		var element T
		return c.Context.Copy(s.Handle(), dst.Addr(), src.Addr(), src.Len()*int(unsafe.Sizeof(element)))
	}
	to, toErr := dst.Data()
	from, fromErr := src.Data()
	copy(to, from)
	return errors.Join(toErr, fromErr)
}
