package buffers_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/test/testkit"
)

// padded draws strides in any order, with gaps of any length, and returns where they put each element of a shape.
func padded(r *rand.Rand, shape []int) (strides, places []int) {
	strides, places = make([]int, len(shape)), []int{0}
	span := 1
	for _, axis := range r.Perm(len(shape)) {
		strides[axis] = span + r.IntN(2)*r.IntN(4)
		span += (shape[axis] - 1) * strides[axis]
	}
	for axis, extent := range shape {
		var more []int
		for _, place := range places {
			for i := range extent {
				more = append(more, place+i*strides[axis])
			}
		}
		places = more
	}
	return strides, places
}

// lay returns a strided view of all of a vector that others own.
func lay(s *device.Stream, all buffers.View[int32], shape, strides []int) (buffers.View[int32], error) {
	if data, err := all.Data(); err == nil {
		return buffers.OfStrided(data, shape, strides)
	}
	return buffers.WrapStrided[int32](s.Device(), all.Addr(), shape, strides)
}

func TestStridedViewsNameTheRightElements(t *testing.T) {
	testkit.OnEachDevice(t, func(t *testing.T, s *device.Stream) {
		r := testkit.Seeded(t)
		for range 60 {
			shape := make([]int, r.IntN(5))
			for axis := range shape {
				shape[axis] = 1 + r.IntN([]int{3, 40 / len(shape)}[r.IntN(2)])
			}
			dstStrides, to := padded(r, shape)
			srcStrides, from := padded(r, shape)
			want, data := testkit.Random[int32](r, slices.Max(to)+1), testkit.Random[int32](r, slices.Max(from)+1)
			dst, src := testkit.Must(buffers.Upload(s, want))(t), testkit.Must(buffers.Upload(s, data))(t)
			require.NoError(t, buffers.Copy(s, testkit.Must(lay(s, dst, shape, dstStrides))(t), testkit.Must(lay(s, src, shape, srcStrides))(t)))
			for i := range to {
				want[to[i]] = data[from[i]]
			}
			testkit.RequireSameBits(t, want, testkit.Must(buffers.Download(t.Context(), s, dst))(t), "%v with %v from %v", shape, dstStrides, srcStrides)
			require.NoError(t, dst.Free())
			require.NoError(t, src.Free())
		}
	})
}

func TestWrongStridesAreErrors(t *testing.T) {
	testkit.OnEachDevice(t, func(t *testing.T, s *device.Stream) {
		all := testkit.Must(buffers.New[int32](s, 12))(t)
		defer func() { require.NoError(t, all.Free()) }()
		for text, strides := range map[string][]int{
			"has 2 axes, but there are 1 strides":    {4},
			"that of axis 1 must be at least 1":      {4, 0},
			"that of axis 0 must be at least 1":      {-4, 1},
			"that of axis 0 must be at least 4":      {3, 1},
			"that of axis 1 must be at least 3":      {1, 1},
			"overflows":                              {math.MaxInt / 2, 1},
			"but the (slice has 12|allocation ends)": {1 << 30, 1},
		} {
			_, err := lay(s, all, []int{3, 4}, strides)
			require.ErrorIs(t, err, fault.ErrInvalid, text)
			require.Regexp(t, "^buffers: (Of|Wrap)Strided: .*"+text, err.Error())
		}
		require.True(t, testkit.Must(lay(s, all, []int{1, 12, 1}, []int{0, 1, -7}))(t).IsContiguous())
		require.Zero(t, testkit.Must(lay(s, all, []int{3, 0}, []int{0, 0}))(t).Len())
	})
}
