// Package gridtest is what the tests of transposes, halos and patches share.
package gridtest

import (
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/comm/commtest"
	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/test/ranktest"
	"github.com/ferrycomm/ferry/internal/test/testkit"
	"github.com/ferrycomm/ferry/layout"
)

// RequireBlames checks that an error is of a kind, and comes from a call and a rank.
func RequireBlames(t testing.TB, err, kind error, call string, rank int, text string) {
	t.Helper()
	ranktest.RequireBlames(t, err, kind, rank, fmt.Sprintf("%s: rank %d: %s", call, rank, text))
}

// Points yields the global coordinates of a block's points, in memory order.
func Points(b layout.Block, order []int) iter.Seq[[]int] {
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
				more = at[axis] < b.Start[axis]+b.Extent[axis]
				if !more {
					at[axis] = b.Start[axis]
				}
			}
		}
	}
}

// Number gives each point of an array its own number, from 1.
func Number(at, shape []int) int {
	n := 0
	for axis, x := range at {
		n = n*shape[axis] + x
	}
	return n + 1
}

// RandomShape returns a shape of about the given number of points, or now and then of none.
func RandomShape(r *rand.Rand, axes, size int) []int {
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

// RandomLayout returns a layout of the shape, with any order, and now and then explicit cuts or idle ranks.
func RandomLayout(r *rand.Rand, shape []int, ranks int) layout.Layout {
	axes := len(shape)
	l := layout.Layout{Shape: shape, Parts: slices.Repeat([]int{1}, axes), Cuts: make([][]int, axes)}
	if r.IntN(5) == 0 {
		l.Idle = r.IntN(ranks)
		ranks -= l.Idle
	}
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

// Trial is one random case on one rank.
type Trial struct {
	T     testing.TB
	Comm  *comm.Comm
	Setup commtest.Setup
	// Shared gives the same numbers on all ranks, and Own does not.
	Shared, Own *rand.Rand
}

// NewTrial returns the case of a seed.
func NewTrial(t testing.TB, c *comm.Comm, s commtest.Setup, seed int) Trial {
	key := uint64(100*seed + c.Size())
	for _, b := range []byte(s.Name) {
		key = 31*key + uint64(b)
	}
	return Trial{t, c, s, rand.New(rand.NewPCG(key, 0)), rand.New(rand.NewPCG(key, uint64(1+c.Rank())))}
}

// OnEachSize runs random trials on every setup and number of ranks.
func OnEachSize(t *testing.T, trials int, body func(context.Context, Trial)) {
	for _, ranks := range []int{1, 2, 3, 4, 6, 12} {
		t.Run(fmt.Sprint(ranks), func(t *testing.T) {
			for _, s := range commtest.Setups() {
				n := trials
				if ranktest.Once(s) && !s.MPI {
					n *= 8
				}
				if testing.Short() {
					n = (n + 2) / 3
					if ranks != 4 && !ranktest.Plain(s) {
						continue
					}
				}
				s.Run(t, ranks, func(ctx context.Context, t testing.TB, c *comm.Comm) {
					for seed := range n {
						body(ctx, NewTrial(t, c, s, seed))
					}
				})
			}
		})
	}
}

// SendType draws a send type, the same on all ranks.
func (k Trial) SendType() distributor.Option {
	types := []distributor.SendType{distributor.Isend, distributor.Send, distributor.Alltoall, distributor.NodeAware}
	if i := k.Shared.IntN(2 * len(types)); i < len(types) {
		return distributor.WithSendType(types[i])
	}
	return distributor.Option{}
}

// Exchange runs a plan once, bound or not.
func (k Trial) Exchange(ctx context.Context, p *distributor.Plan, bound bool, fields ...distributor.Field) {
	k.T.Helper()
	if bound {
		require.NoError(k.T, ranktest.Owned(distributor.BindAll(ctx, p, fields...))(k.T).Do(ctx))
	} else {
		require.NoError(k.T, distributor.DoAll(ctx, p, fields...))
	}
}

// The manners in which Run can run a plan.
const (
	Unbound = iota
	Bound
	AsTask
)

// Run is Exchange in any of the three manners. A task needs views that the stream can reach.
func (k Trial) Run(ctx context.Context, p *distributor.Plan, manner int, fields ...distributor.Field) {
	k.T.Helper()
	if manner != AsTask {
		k.Exchange(ctx, p, manner == Bound, fields...)
		return
	}
	task := testkit.Must(distributor.NewTask(ctx, p, fields...))(k.T)
	require.NoError(k.T, task.Enqueue(ctx))
	require.NoError(k.T, k.Comm.Stream().Sync(ctx))
	require.NoError(k.T, task.Close())
}

// Place returns an array with random strides, mostly on the Comm's device.
func Place[T any](k Trial, data []T, shape []int) *testkit.Array[T] {
	k.T.Helper()
	space, strides := device.CUDA, testkit.Layout(k.Own.IntN(int(testkit.Layouts)))
	if spaces := testkit.Spaces(k.Comm.Stream()); k.Setup.Route == comm.RouteAuto && k.Own.IntN(4) == 0 {
		space = spaces[k.Own.IntN(len(spaces))]
	}
	return testkit.NewArray(k.T, k.Comm.Stream(), space, strides, data, shape...)
}

// PlaceOnDevice returns an array with random strides on the Comm's device.
func PlaceOnDevice[T any](k Trial, data []T, shape []int) *testkit.Array[T] {
	k.T.Helper()
	return testkit.NewArray(k.T, k.Comm.Stream(), device.CUDA, testkit.Layout(k.Own.IntN(int(testkit.Layouts))), data, shape...)
}

// AsInt32 is a 4-byte element that stands for a number.
func AsInt32(n int) int32 { return int32(n) }

// AsFloat64 is an 8-byte one.
func AsFloat64(n int) float64 { return float64(n) }

// AsComplex128 is a 16-byte one.
func AsComplex128(n int) complex128 { return complex(float64(n), float64(-2*n)) }

// Items returns an item of several values for each number.
func Items[T any](numbers []int, values int, as func(int) T) []T {
	data := make([]T, 0, len(numbers)*values)
	for _, n := range numbers {
		for i := range values {
			data = append(data, as(n*(1+i)))
		}
	}
	return data
}

// ItemShape appends an axis for the values of an item, unless there is only one.
func ItemShape(shape []int, values int) []int {
	if values == 1 {
		return shape
	}
	return append(slices.Clone(shape), values)
}
