package distributor_test

import (
	"context"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/comm/commtest"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/test/ranktest"
	"github.com/ferrycomm/ferry/internal/test/testkit"
	"github.com/ferrycomm/ferry/op"
)

func TestFieldsOnSeveralPlansShareOneMessage(t *testing.T) {
	commtest.Run(t, 2, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		cells, faces, me := ring(ctx, t, c, 2), ring(ctx, t, c, 3), int32(c.Rank())
		p, u := ranktest.Dense(t, c, []float64{0, 0}), ranktest.Dense(t, c, []int32{0, 0, 0})
		fromP, fromU := ranktest.Dense(t, c, []float64{float64(me), 0.5}), ranktest.Dense(t, c, []int32{me, 7, 8})
		e := ranktest.Owned(distributor.BindAll(ctx, cells,
			distributor.Pair(p.View, fromP.View, op.Replace), distributor.Pair(u.View, fromU.View, op.Replace).On(faces)))(t)
		require.NoError(t, faces.Close())
		require.NoError(t, e.Do(ctx))
		require.Equal(t, []float64{float64(1 - me), 0.5}, p.Values())
		require.Equal(t, []int32{1 - me, 7, 8}, u.Values())
		require.Len(t, e.Sends(), 1)
		require.Equal(t, 2*8+3*4, e.Sends()[0].Bytes)
	})
}

func TestNarrowSendsHalfTheBytesAndLeavesTheSource(t *testing.T) {
	commtest.Run(t, 2, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		values := []float64{math.Pi, 1e-40, 1e300, math.Copysign(0, -1)}
		dst, src := ranktest.Dense(t, c, make([]float64, 4)), ranktest.Dense(t, c, values)
		e := ranktest.Owned(distributor.BindAll(ctx, ring(ctx, t, c, 4), distributor.Pair(dst.View, src.View, op.Replace).Narrow()))(t)
		require.NoError(t, e.Do(ctx))
		testkit.RequireSameBits(t, []float64{float64(float32(math.Pi)), float64(float32(1e-40)), math.Inf(1), values[3]}, dst.Values())
		testkit.RequireSameBits(t, values, src.Values())
		require.Equal(t, 4*4, e.Sends()[0].Bytes)
	})
}

func TestAWrongFieldOnOneRankFailsEverywhere(t *testing.T) {
	ranktest.On(t, 2, auto, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		x, y, whole := ranktest.Dense(t, c, make([]float64, 3)), ranktest.Dense(t, c, make([]float64, 3)), ranktest.Dense(t, c, make([]int64, 3))
		right := distributor.Pair(y.View, x.View, op.Sum)
		other, closed, alone := ring(ctx, t, c, 3), ring(ctx, t, c, 3), ring(ctx, t, c.Self(), 3)
		shared := ranktest.Owned(distributor.FromShared(ctx, c, []int64{1, 2, 3}))(t)
		require.NoError(t, closed.Close())
		for _, sendType := range sendTypes {
			p := ring(ctx, t, c, 3, distributor.WithSendType(sendType))
			for _, wrong := range []struct {
				field distributor.Field
				kind  error
				text  string
			}{
				{right.On(nil), comm.ErrInvalid, "the plan given to On is nil"},
				{right.On(alone), comm.ErrInvalid, "on other ranks"},
				{right.On(closed), comm.ErrClosed, "given to On"},
				{right.On(shared).Narrow(), comm.ErrInvalid, "copies of a shared ID"},
				{distributor.Pair(whole.View, whole.View, op.Sum).Narrow(), comm.ErrInvalid, "not int64"},
				{right.On(other), comm.ErrMismatch, ""},
				{right.On(p.Reverse()), comm.ErrMismatch, ""},
				{right.On(shared), comm.ErrMismatch, ""},
				{right.Narrow(), comm.ErrMismatch, ""},
			} {
				field := right
				if c.Rank() == 1 {
					field = wrong.field
				}
				_, bindErr := distributor.BindAll(ctx, p, field)
				_, taskErr := distributor.NewTask(ctx, p, field)
				for _, err := range []error{bindErr, taskErr, distributor.DoAll(ctx, p, field)} {
					require.Error(t, err, "%v, %s", sendType, wrong.text)
					if c.Rank() == 1 {
						require.ErrorIs(t, err, wrong.kind)
						require.ErrorContains(t, err, wrong.text)
					}
				}
				require.NoError(t, c.Barrier(ctx))
				require.NoError(t, distributor.DoAll(ctx, p, right))
			}
		}
	})
}

func TestBindingFindsOtherChoicesOnARankWithNoPeers(t *testing.T) {
	ranktest.On(t, 4, auto, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		x, y := ranktest.Dense(t, c, []float64{0}).View, ranktest.Dense(t, c, []float64{0}).View
		right := distributor.Pair(y, x, op.Sum)
		for _, sendType := range []distributor.SendType{distributor.Default, distributor.Alltoall} {
			stay := func() *distributor.Plan {
				return ranktest.Owned(distributor.FromSends(ctx, c, []int{c.Rank()}, distributor.WithSendType(sendType)))(t)
			}
			p := stay()
			for _, wrong := range []distributor.Field{right.Narrow(), right.On(stay()), right.On(p.Reverse()), distributor.FetchPair(x, y, x, op.Sum)} {
				_, err := distributor.BindAll(ctx, p, pick(c, right, wrong))
				ranktest.RequireBlames(t, err, comm.ErrMismatch, culprit, "in On, Narrow or FetchPair")
				_, err = distributor.NewTask(ctx, p, pick(c, right, wrong))
				ranktest.RequireBlames(t, err, comm.ErrMismatch, culprit, "in On, Narrow or FetchPair")
			}
			require.NoError(t, ranktest.Owned(distributor.BindAll(ctx, p, pick(c, right, right.On(p))))(t).Do(ctx))
		}
	})
}
