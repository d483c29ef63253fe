//go:build linux && cgo

package main

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/test/ranktest"
	"github.com/ferrycomm/ferry/internal/test/testkit"
	"github.com/ferrycomm/ferry/op"
)

// section is a matrix within a vector.
type section struct {
	first          int
	shape, strides []int
}

func (s section) at(i, j int) int { return s.first + i*s.strides[0] + j*s.strides[1] }

// randomSection lies within 4*rows*columns elements. Unless it is to be written, its elements may coincide.
func randomSection(random *rand.Rand, rows, columns int, use access) section {
	s, gap := section{shape: []int{rows, columns}}, 1+random.IntN(2)
	switch kind := random.IntN(3); {
	case kind == 0 && use == read:
		s.strides = []int{random.IntN(3), random.IntN(2)}
	case kind == 1:
		s.strides = []int{gap, gap * rows}
	default:
		s.strides = []int{gap * columns, gap}
	}
	s.first = random.IntN(2 * rows * columns)
	for axis := range s.shape {
		if random.IntN(2) == 0 {
			s.first += (s.shape[axis] - 1) * s.strides[axis]
			s.strides[axis] *= -1
		}
	}
	return s
}

// Source and destination are in one vector, where they overlap in most rounds.
func TestStridesOfAnySign(t *testing.T) {
	onRanks(t, everywhere, func(r *rig) {
		random := rand.New(rand.NewPCG(1, 2))
		for round := range 18 {
			rows, columns, how := 1+random.IntN(24), 1+random.IntN(24), op.Op(round%2)
			to, from := randomSection(random, rows, columns, written), randomSection(random, rows, columns, read)
			valuesOf := func(rank int) (values []int64) {
				for i := range 4 * rows * columns {
					values = append(values, int64(10_000*rank+i))
				}
				return values
			}
			want, sent := valuesOf(r.rank), valuesOf(r.prev)
			all := r.upload(want)
			for i := range rows * columns {
				slot := &want[to.at(i/columns, i%columns)]
				*slot = *slot*int64(how) + sent[from.at(i/columns, i%columns)]
			}
			in := func(s section) *array { return arrayAt[int64](all.Addr()+uintptr(8*s.first), s.shape, s.strides) }
			plan, f := r.ring(rows), fieldOf(in(to), in(from), cint(how))
			switch round % 3 {
			case 0:
				r.ok(goRunFields(plan, f, 1))
			case 1:
				r.ok(goExchangeRun(r.open(func(made *handle) cint { return goBindFields(plan, f, 1, made) })))
			default:
				r.ok(goTaskEnqueue(r.open(func(made *handle) cint { return goMakeTaskFields(plan, f, 1, made) })))
			}
			r.ok(goSync(r.comm))
			require.Equal(r, want, r.download(r.c.Stream(), all), "round %d: %+v from %+v", round, to, from)
		}
	})
}

func TestEmptyArraysNeedNoAddress(t *testing.T) {
	onRanks(t, ranktest.Plain, func(r *rig) {
		plan, empty := r.ring(0), arrayAt[float64](0, []int{0, 3}, []int{3, 1})
		r.ok(goRunFields(plan, fieldOf(empty, empty, 0), 1))
		r.ok(goTaskEnqueue(r.open(func(made *handle) cint { return goMakeTaskFields(plan, fieldOf(empty, empty, 0), 1, made) })))
		r.ok(goSync(plan))
	})
}

func TestManagedMemoryIsRefusedOnAllRanks(t *testing.T) {
	onRanks(t, ownGPU, func(r *rig) {
		plan, good := r.ring(4), arrayOf(r.upload(make([]int64, 4)))
		suspect := good
		if r.rank == 1 {
			managed := uintptr(testkit.Must(testkit.Foreign(r.device()).AllocManaged(32))(r))
			r.Cleanup(func() { require.NoError(r, testkit.Driver(r.device()).Free(managed)) })
			suspect = arrayAt[int64](managed, []int{4}, []int{1})
		}
		var made handle
		r.fails(goBindFields(plan, fieldOf(good, suspect, 0), 1, &made), fault.ErrManaged, 1, "src: managed (UVM) memory")
		r.fails(goMakeTaskFields(plan, fieldOf(suspect, good, 0), 1, &made), fault.ErrManaged, 1, "dst: managed (UVM) memory")
		r.fails(goAllreduce(r.comm, suspect, good, cint(op.Sum)), fault.ErrManaged, 1, "dst: managed (UVM) memory")
		r.fails(goPlanFromShared(r.comm, suspect, nil, &made), fault.ErrManaged, 1, "ids: managed (UVM) memory")
		r.ok(goAllreduce(r.comm, good, good, cint(op.Sum)))
	})
}

func TestAShapeCannotRunPastDeviceMemory(t *testing.T) {
	onRanks(t, ownGPU, func(r *rig) {
		long := arrayAt[int64](r.upload(make([]int64, 4)).Addr(), []int{1 << 24}, []int{1})
		r.fails(goAllreduce(r.comm, long, long, cint(op.Sum)), fault.ErrInvalid, 0, "the allocation ends")
	})
}

func TestListsOnTheDevice(t *testing.T) {
	onRanks(t, ranktest.Plain, func(r *rig) {
		owners, slots, degrees := r.upload([]int64{int64(r.next), -1, 0}), r.upload([]int64{2, 1, 1}), r.upload([]int64{9, 9, 9})
		fromOne := &options{size: 24, base: 1}
		plan := r.open(func(made *handle) cint {
			return goPlanFromRecvs(r.comm, 2, arrayOf(owners), arrayOf(slots), fromOne, made)
		})
		dst, src := r.upload([]int64{7, 7, 7}), r.upload([]int64{int64(10 * r.rank), int64(10*r.rank + 1)})
		r.ok(goRunFields(plan, fieldOf(arrayOf(dst), arrayOf(src), 0), 1))
		r.ok(goPlanDegrees(plan, arrayOf(degrees)))
		r.ok(goSync(plan))
		require.Equal(r, []int64{int64(10*r.next + 1), 7, 0}, r.download(r.c.Stream(), dst))
		require.Equal(r, []int64{1, 0, 1}, r.download(r.c.Stream(), degrees))
	})
}

func TestNoPanicCrosses(t *testing.T) {
	onRanks(t, ranktest.Once, func(r *rig) {
		code := call(func(context.Context) error { panic(slices.Max([]int{})) })
		r.fails(code, nil, -1, "panic: slices.Max: empty list")
	})
}
