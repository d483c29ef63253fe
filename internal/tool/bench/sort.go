package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/tool/bench/report"
	"github.com/ferrycomm/ferry/op"
	"github.com/ferrycomm/ferry/partition"
)

// stdlib is the mode in which each rank just sorts a copy of its own keys with slices.Sort.
const stdlib = "stdlib"

func sortProblems(c Config, gpu bool) (problems []problem) {
	variants, full := []variant{{"pairs", onDevice}, {"keys", onDevice}}, []int{16 * mib, 128 * mib}
	if !gpu {
		variants, full = append(variants, variant{"keys", stdlib}), []int{mib, 16 * mib}
	}
	for _, bytes := range c.payloads(full, []int{mib}) {
		problems = append(problems, problem{
			size: report.FormatBytes(bytes), variants: variants,
			open: func(ctx context.Context, s *session) (measure, error) {
				return func(v variant, r *report.Result) error {
					r.Bytes = bytes
					switch {
					case v.mode == stdlib:
						return measureStdlibSort(ctx, s, bytes/valueBytes, r)
					case v.work == "keys":
						return measureKeySort(ctx, s, bytes/valueBytes, r)
					}
					return measurePairSort(ctx, s, bytes/valueBytes/2, r)
				}, nil
			},
		})
	}
	return problems
}

// positions returns a view of f of the positions of this rank's n items in the global sequence.
// With mix, those are random keys that all differ.
func positions(s *session, n int, f func(uint64) uint64) (buffers.View[uint64], error) {
	v, err := allocate[uint64](s, onDevice, n)
	if err != nil {
		return v, err
	}
	first := s.c.Rank() * n
	return v, fill(s, v, each(func(i int) uint64 { return f(uint64(first + i)) }))
}

// measurePairSort times ByKey with a pool, and a Do each for the keys and their values.
func measurePairSort(ctx context.Context, s *session, n int, r *report.Result) error {
	keys, err := positions(s, n, mix)
	if err != nil {
		return err
	}
	values, err := positions(s, n, func(i uint64) uint64 { return i })
	if err != nil {
		return err
	}
	sortedKeys, err := allocate[uint64](s, onDevice, n)
	if err != nil {
		return err
	}
	sortedValues, err := allocate[uint64](s, onDevice, n)
	if err != nil {
		return err
	}
	pool, err := buffers.NewPool(s.c.Stream())
	if err != nil {
		return err
	}
	s.own(pool.Close)
	err = s.time(ctx, step{call: func() error {
		plan, err := partition.ByKey(ctx, s.c, keys, distributor.WithPool(pool))
		if err != nil {
			return err
		}
		return errors.Join(
			distributor.Do(ctx, plan, sortedKeys, keys, op.Replace), distributor.Do(ctx, plan, sortedValues, values, op.Replace),
			s.c.Stream().Sync(ctx), plan.Close())
	}}, r)
	if err != nil {
		return err
	}
	if err := checkSorted(ctx, s, sortedKeys, n); err != nil {
		return err
	}
	got, err := buffers.Download(ctx, s.c.Stream(), sortedValues)
	if err != nil {
		return err
	}
	return check(s, sortedKeys, each(func(i int) uint64 { return mix(got[i]) }))
}

func measureKeySort(ctx context.Context, s *session, n int, r *report.Result) error {
	keys, err := positions(s, n, mix)
	if err != nil {
		return err
	}
	var sorted buffers.View[uint64]
	s.own(func() error { return sorted.Free() }) //nolint:gocritic // the method value would free the first view, not the last
	err = s.time(ctx, step{call: func() (err error) {
		if err := sorted.Free(); err != nil {
			return err
		}
		sorted, err = partition.Sort(ctx, s.c, keys)
		return err
	}}, r)
	if err != nil {
		return err
	}
	return checkSorted(ctx, s, sorted, n)
}

func measureStdlibSort(ctx context.Context, s *session, n int, r *report.Result) error {
	keys, err := positions(s, n, mix)
	if err != nil {
		return err
	}
	data, err := keys.Data()
	if err != nil {
		return err
	}
	sorted := make([]uint64, n)
	r.Peer = "go"
	return s.time(ctx, step{call: func() error {
		copy(sorted, data)
		slices.Sort(sorted)
		return nil
	}}, r)
}

// checkSorted checks that each rank has n keys, that they ascend over all ranks, and that their hashes
// have the same sum as those of the keys before the sort. It is collective.
func checkSorted(ctx context.Context, s *session, keys buffers.View[uint64], n int) error {
	if keys.Len() != n {
		return fmt.Errorf("there are %d keys, but should be %d", keys.Len(), n)
	}
	var ends [2]uint64
	var difference uint64
	first := s.c.Rank() * n
	err := inChunks(keys, func(at int, chunk, host buffers.View[uint64], data []uint64) error {
		if err := buffers.Copy(s.c.Stream(), host, chunk); err != nil {
			return err
		}
		for i, key := range data {
			if at+i == 0 {
				ends[0] = key
			} else if key <= ends[1] {
				return fmt.Errorf("key %d is %d, but follows %d", at+i, key, ends[1])
			}
			ends[1] = key
			difference += mix(key) - mix(mix(uint64(first+at+i)))
		}
		return nil
	})
	if err != nil {
		return err
	}
	all, err := comm.AllgatherValue(ctx, s.c, ends)
	if err != nil {
		return err
	}
	if rank := s.c.Rank(); rank > 0 && ends[0] <= all[rank-1][1] {
		return fmt.Errorf("the first key is %d, but the rank before ends with %d", ends[0], all[rank-1][1])
	}
	difference, err = comm.AllreduceValue(ctx, s.c, difference, op.Sum)
	if err == nil && difference != 0 {
		return errors.New("the keys are not those that were to be sorted")
	}
	return err
}
