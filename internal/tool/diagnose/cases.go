package diagnose

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/route"
	"github.com/ferrycomm/ferry/op"
)

// stretch is the cases of one route and one space, on one rank.
type stretch struct {
	c     *comm.Comm
	space device.Space
	// from holds the ranks that send to this one, and empty says that no rank has any.
	from  []int
	empty bool
	// reducers is the ranks that reduce together, or nil if some of their pairs lack the route.
	reducers *comm.Comm

	result  Result // with the fields that all results share
	results []Result
	// salt differs for each round of each case, so that stale data is wrong.
	salt    uint64
	scratch []uint64
}

// trial is one case on one rank.
type trial struct {
	*stretch
	plan  *distributor.Plan
	from  []int
	words int
	// wrong is the first wrong data. It does not end the case, as the other ranks go on.
	wrong error
	views []buffers.View[uint64]
}

type operation struct {
	name string
	run  func(*trial, context.Context) error
}

var operations = []operation{
	{"bound", (*trial).bound},
	{"unbound", (*trial).unbound},
	{"message", (*trial).message},
	{"reduction", (*trial).reduction},
}

// cases runs each operation at each size. It is collective.
func (k *checker) cases(ctx context.Context, s *stretch) error {
	limits, operations := router(s.c).Limits, operations
	if router(s.c).Forced == route.NCCL {
		operations = ncclOperations
	}
	s.salt = group.Mix(uint64(router(s.c).Forced), uint64(s.space))
	for _, size := range []struct {
		name  string
		words int
		from  []int
	}{
		{"small", min(1024, limits.Inline)/wordBytes - 1, s.from},
		{"pipelined", 4*max(limits.HostSlot, limits.DeviceSlot, limits.StagedChunk, limits.AwareChunk)/wordBytes + 3, s.nearest()},
	} {
		for _, o := range operations {
			r := s.result
			r.Operation, r.Size, r.Bytes, r.Status = o.name, size.name, size.words*wordBytes, OK
			t := &trial{stretch: s, from: size.from, words: size.words}
			if o.name == "reduction" && s.reducers == nil {
				r.Status, r.Reason = Skipped, "some ranks of one node cannot take the route"
			} else if err := k.do(ctx, r.Name(), func(ctx context.Context) error { return t.run(ctx, o.run, &r) }); err != nil {
				return err
			}
			s.results = append(s.results, r)
		}
	}
	return nil
}

// nearest returns the first sender on this rank's node, and the first on another.
func (s *stretch) nearest() (from []int) {
	places := router(s.c).Places
	for _, near := range []bool{true, false} {
		if i := slices.IndexFunc(s.from, func(rank int) bool { return near == (places[rank].Node == places[s.c.Rank()].Node) }); i >= 0 {
			from = append(from, s.from[i])
		}
	}
	return from
}

// run runs an operation, and fills in the result. It is collective.
func (t *trial) run(ctx context.Context, operation func(*trial, context.Context) error, r *Result) (err error) {
	t.plan, err = planFrom(ctx, t.c, t.from)
	if err != nil {
		return err
	}
	err = errors.Join(operation(t, ctx), t.plan.Close())
	for _, v := range t.views {
		err = errors.Join(err, v.Free())
	}
	if err != nil {
		return err
	}
	r.Pairs, err = comm.AllreduceValue(ctx, t.c, len(t.from), op.Sum)
	if err != nil {
		return err
	}
	wrong, err := share(ctx, t.c, t.wrong)
	if wrong != nil {
		r.Status, r.Reason = Failed, wrong.Error()
	}
	return err
}

// word returns word i of a rank's data. It is an odd multiple of an odd number, so
// ranks differ, and the sum over n ranks is n*n times that of rank 0.
func (t *trial) word(rank, i int) uint64 {
	return (group.Mix(t.salt, uint64(i)) | 1) * uint64(2*rank+1)
}

// pair returns a zeroed destination with the given rows, and a source of one. Each
// has a last axis of the given stride, of which only the first element is to travel.
func (t *trial) pair(rows, stride int) (dst, src buffers.View[uint64], err error) {
	for _, n := range []int{rows, 1} {
		v, err := allocate(t.c, t.space, n, t.words, stride)
		if err != nil {
			return dst, src, err
		}
		t.views = append(t.views, v)
	}
	return t.views[0], t.views[1], nil
}

// onHost returns the scratch memory, in the shape of a view.
func (t *trial) onHost(like buffers.View[uint64]) ([]uint64, buffers.View[uint64], error) {
	t.scratch = slices.Grow(t.scratch[:0], like.Len())[:like.Len()]
	v, err := buffers.Of(t.scratch, like.Shape()...)
	return t.scratch, v, err
}

// fill starts a round: it gives the source new data, as that of the given rank.
func (t *trial) fill(src buffers.View[uint64], rank int) error {
	data, host, err := t.onHost(src)
	if err != nil {
		return err
	}
	t.salt++
	stride := src.Shape()[2]
	for i := range data {
		data[i] = ^uint64(0)
	}
	for i := range t.words {
		data[i*stride] = t.word(rank, i)
	}
	return buffers.Copy(t.c.Stream(), src, host)
}

// verify notes the first word of the destination that is wrong, or that was written and should not be.
func (t *trial) verify(dst buffers.View[uint64], origin func(row int) string, want func(row, i int) uint64) error {
	data, host, err := t.onHost(dst)
	if err == nil {
		err = buffers.Copy(t.c.Stream(), host, dst)
	}
	if err != nil || t.wrong != nil {
		return err
	}
	stride := dst.Shape()[2]
	for row := range dst.Shape()[0] {
		for i := range t.words {
			got := data[(row*t.words+i)*stride:][:stride]
			if got[0] != want(row, i) {
				t.wrong = fmt.Errorf("word %d %s is %#x, but should be %#x", i, origin(row), got[0], want(row, i))
				return nil
			}
			if stride > 1 && got[1] != 0 {
				t.wrong = fmt.Errorf("the gap after word %d %s was overwritten with %#x", i, origin(row), got[1])
				return nil
			}
		}
	}
	return nil
}

// round has move bring each sender's data into its row of the destination.
func (t *trial) round(dst, src buffers.View[uint64], move func() error) error {
	if err := t.fill(src, t.c.Rank()); err != nil {
		return err
	}
	if err := move(); err != nil {
		return err
	}
	return t.verify(dst,
		func(row int) string { return fmt.Sprintf("from rank %d to rank %d", t.from[row], t.c.Rank()) },
		func(row, i int) uint64 { return t.word(t.from[row], i) })
}

// The exchanges are strided, so that they are packed. A message is contiguous, and goes as it lies.

func (t *trial) bound(ctx context.Context) (err error) {
	dst, src, err := t.pair(len(t.from), 2)
	if err != nil {
		return err
	}
	e, err := distributor.Bind(ctx, t.plan, dst.Index(2, 0), src.Index(2, 0), op.Replace)
	if err != nil {
		return err
	}
	for range 2 { // the second uses again what the first has set up
		if err == nil {
			err = t.round(dst, src, func() error { return e.Do(ctx) })
		}
	}
	return errors.Join(err, e.Close())
}

func (t *trial) unbound(ctx context.Context) error {
	dst, src, err := t.pair(len(t.from), 2)
	if err != nil {
		return err
	}
	return t.round(dst, src, func() error { return distributor.Do(ctx, t.plan, dst.Index(2, 0), src.Index(2, 0), op.Replace) })
}

func (t *trial) message(ctx context.Context) error {
	dst, src, err := t.pair(len(t.from), 1)
	if err != nil {
		return err
	}
	return t.round(dst, src, func() error {
		var requests []*comm.Request
		for row, rank := range t.from {
			r, err := comm.Irecv(t.c, dst.Index(0, row), rank, 0)
			requests = append(requests, r)
			if err != nil {
				return err
			}
		}
		for _, peer := range t.plan.Sends() {
			r, err := comm.Isend(t.c, src.Index(0, 0), peer.Rank, 0)
			requests = append(requests, r)
			if err != nil {
				return err
			}
		}
		return comm.WaitAll(ctx, requests...)
	})
}

func (t *trial) reduction(ctx context.Context) error {
	t.from = nil // the tree picks the pairs
	dst, src, err := t.pair(1, 1)
	if err != nil {
		return err
	}
	if err := t.fill(src, t.reducers.Rank()); err != nil {
		return err
	}
	if err := comm.Allreduce(ctx, t.reducers, dst, src, op.Sum); err != nil {
		return err
	}
	n := uint64(t.reducers.Size())
	return t.verify(dst,
		func(int) string { return fmt.Sprint("of the sum on rank ", t.c.Rank()) },
		func(_, i int) uint64 { return n * n * t.word(0, i) })
}
