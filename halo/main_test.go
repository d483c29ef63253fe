package halo_test

import (
	"context"
	"flag"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/comm/commtest"
	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/mpi"
	"github.com/ferrycomm/ferry/internal/testkit"
	"github.com/ferrycomm/ferry/layout"
	"github.com/ferrycomm/ferry/op"
)

func TestMain(m *testing.M) {
	flag.Parse()
	if _, launched := mpi.Launcher(); launched { // the examples choose their own number of ranks
		skip := flag.Lookup("test.skip").Value
		if err := skip.Set(strings.TrimSuffix("^Example|"+skip.String(), "|")); err != nil {
			panic(err)
		}
	}
	commtest.Main(m)
}

// on runs a body on the setups that keep accepts.
func on(t *testing.T, ranks int, keep func(commtest.Setup) bool, body commtest.Body) {
	t.Helper()
	for _, s := range commtest.Setups() {
		if keep(s) {
			s.Run(t, ranks, body)
		}
	}
}

// plain accepts one setup for each kind of device, with the real limits.
func plain(s commtest.Setup) bool {
	return s.Route == comm.RouteAuto && !s.Small && !strings.Contains(s.Name, "processes") && !strings.Contains(s.Name, "nodes")
}

// once accepts one setup, for what no device or route can change.
func once(s commtest.Setup) bool { return plain(s) && !s.GPU }

// owned checks a constructor's results, and closes what it made when the test ends.
func owned[T interface{ Close() error }](made T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, made.Close()) })
		return made
	}
}

// dense returns an array on the Comm's device.
func dense[T any](t testing.TB, c *comm.Comm, data []T, shape ...int) *testkit.Array[T] {
	t.Helper()
	return testkit.NewArray(t, c.Stream(), device.CUDA, testkit.Dense, data, shape...)
}

// requireBlames checks that an error is of a kind, and comes from a call and a rank.
func requireBlames(t testing.TB, err, kind error, call string, rank int, text string) {
	t.Helper()
	require.ErrorIs(t, err, kind, text)
	var blamed *comm.RankError
	require.ErrorAs(t, err, &blamed)
	require.Equal(t, rank, blamed.Rank, "%v", err)
	require.ErrorContains(t, err, fmt.Sprintf("%s: rank %d: %s", call, rank, text))
}

// requireInStep checks that collectives on the Comm still match.
func requireInStep(ctx context.Context, t testing.TB, c *comm.Comm) {
	t.Helper()
	require.Equal(t, c.Size(), testkit.Must(comm.AllreduceValue(ctx, c, 1, op.Sum))(t))
}

// points yields the global coordinates of a block's points, in memory order.
func points(b layout.Block, order []int) iter.Seq[[]int] {
	return func(yield func([]int) bool) {
		at := slices.Clone(b.Start)
		for more := !slices.Contains(b.Extent, 0); more && yield(at); {
			more = false
			for i := len(at) - 1; i >= 0 && !more; i-- {
				axis := i
				if order != nil {
					axis = order[i]
				}
				at[axis]++
				if more = at[axis] < b.Start[axis]+b.Extent[axis]; !more {
					at[axis] = b.Start[axis]
				}
			}
		}
	}
}

// number gives each point of an array its own number, from 1.
func number(at, shape []int) int {
	n := 0
	for axis, x := range at {
		n = n*shape[axis] + x
	}
	return n + 1
}

// randomShape returns a shape of about the given number of points, or now and then of none.
func randomShape(r *rand.Rand, axes, size int) []int {
	shape := slices.Repeat([]int{1}, axes)
	for n := 1; n < size; {
		axis := r.IntN(axes)
		n += n / shape[axis]
		shape[axis]++
	}
	if r.IntN(20) == 0 {
		shape[r.IntN(axes)] = 0
	}
	return shape
}

func randomLayout(r *rand.Rand, shape []int, ranks int) layout.Layout {
	axes := len(shape)
	l := layout.Layout{Shape: shape, Parts: slices.Repeat([]int{1}, axes), Cuts: make([][]int, axes)}
	for factor := 2; ranks > 1; factor++ {
		for ; ranks%factor == 0; ranks /= factor {
			l.Parts[r.IntN(axes)] *= factor
		}
	}
	if r.IntN(5) > 0 {
		l.Order = r.Perm(axes)
	}
	for axis, parts := range l.Parts {
		if r.IntN(3) == 0 {
			l.Cuts[axis] = make([]int, parts)
			for part := 1; part < parts; part++ {
				l.Cuts[axis][part] = r.IntN(shape[axis] + 1)
			}
			slices.Sort(l.Cuts[axis])
		}
	}
	return l
}

// trial is one random case on one rank.
type trial struct {
	t     testing.TB
	c     *comm.Comm
	setup commtest.Setup
	// shared gives the same numbers on all ranks, and own does not.
	shared, own *rand.Rand
}

func newTrial(t testing.TB, c *comm.Comm, s commtest.Setup, seed int) trial {
	key := uint64(100*seed + c.Size())
	for _, b := range []byte(s.Name) {
		key = 31*key + uint64(b)
	}
	return trial{t, c, s, rand.New(rand.NewPCG(key, 0)), rand.New(rand.NewPCG(key, uint64(1+c.Rank())))}
}

// onEachSize runs random trials on every setup and number of ranks.
func onEachSize(t *testing.T, trials int, body func(context.Context, trial)) {
	for _, ranks := range []int{1, 2, 3, 4, 6, 12} {
		t.Run(fmt.Sprint(ranks), func(t *testing.T) {
			for _, s := range commtest.Setups() {
				n := trials
				if once(s) && !s.MPI {
					n *= 8
				}
				if testing.Short() {
					if n = (n + 2) / 3; ranks != 4 && !plain(s) {
						continue
					}
				}
				s.Run(t, ranks, func(ctx context.Context, t testing.TB, c *comm.Comm) {
					for seed := range n {
						body(ctx, newTrial(t, c, s, seed))
					}
				})
			}
		})
	}
}

func (k trial) sendType() distributor.Option {
	types := []distributor.SendType{distributor.Isend, distributor.Send, distributor.Alltoall, distributor.NodeAware}
	if i := k.shared.IntN(2 * len(types)); i < len(types) {
		return distributor.WithSendType(types[i])
	}
	return distributor.Option{}
}

// exchange runs a plan once, bound or not.
func (k trial) exchange(ctx context.Context, p *distributor.Plan, bound bool, fields ...distributor.Field) {
	k.t.Helper()
	if bound {
		require.NoError(k.t, owned(distributor.BindAll(ctx, p, fields...))(k.t).Do(ctx))
	} else {
		require.NoError(k.t, distributor.DoAll(ctx, p, fields...))
	}
}

// place returns an array with random strides, mostly on the Comm's device.
func place[T any](k trial, data []T, shape []int) *testkit.Array[T] {
	k.t.Helper()
	space, strides := device.CUDA, testkit.Layout(k.own.IntN(int(testkit.Layouts)))
	if spaces := testkit.Spaces(k.c.Stream()); k.setup.Route == comm.RouteAuto && k.own.IntN(4) == 0 {
		space = spaces[k.own.IntN(len(spaces))]
	}
	return testkit.NewArray(k.t, k.c.Stream(), space, strides, data, shape...)
}

// Elements of 4, 8 and 16 bytes that stand for a number.
func asInt32(n int) int32           { return int32(n) }
func asFloat64(n int) float64       { return float64(n) }
func asComplex128(n int) complex128 { return complex(float64(n), float64(-2*n)) }

// items returns an item of several values for each number.
func items[T any](numbers []int, values int, as func(int) T) []T {
	data := make([]T, 0, len(numbers)*values)
	for _, n := range numbers {
		for i := range values {
			data = append(data, as(n*(1+i)))
		}
	}
	return data
}

// itemShape appends an axis for the values of an item, unless there is only one.
func itemShape(shape []int, values int) []int {
	if values == 1 {
		return shape
	}
	return append(slices.Clone(shape), values)
}
