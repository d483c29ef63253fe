package halo_test

import (
	"context"
	"math"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/comm/commtest"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/halo"
	"github.com/ferrycomm/ferry/internal/test/gridtest"
	"github.com/ferrycomm/ferry/internal/test/ranktest"
	"github.com/ferrycomm/ferry/internal/test/testkit"
	"github.com/ferrycomm/ferry/layout"
	"github.com/ferrycomm/ferry/op"
)

func TestLines(t *testing.T) {
	for _, line := range []struct {
		name          string
		cells, width  int
		periodic, sum bool
		before, after [][]int
	}{
		{"edges", 4, 1, false, false, [][]int{{9, 1, 2, 0}, {0, 3, 4, 9}}, [][]int{{9, 1, 2, 3}, {2, 3, 4, 9}}},
		{"one peer on both sides", 4, 1, true, false, [][]int{{0, 1, 2, 0}, {0, 3, 4, 0}}, [][]int{{4, 1, 2, 3}, {2, 3, 4, 1}}},
		{"wider than the axis", 2, 3, true, false, [][]int{{0, 0, 0, 1, 2, 0, 0, 0}}, [][]int{{2, 1, 2, 1, 2, 1, 2, 1}}},
		{
			"wider than a block, and an empty one", 2, 2, false, false,
			[][]int{{9, 9, 1, 0, 9}, {9, 0, 2, 9, 9}, {0, 0, 9, 9}}, [][]int{{9, 9, 1, 2, 9}, {9, 1, 2, 9, 9}, {1, 2, 9, 9}},
		},
		{"sum", 4, 1, true, true, [][]int{{10, 1, 2, 20}, {30, 3, 4, 40}}, [][]int{{10, 41, 32, 20}, {30, 23, 14, 40}}},
	} {
		t.Run(line.name, func(t *testing.T) {
			l := layout.Layout{Shape: []int{line.cells}, Parts: []int{len(line.before)}}
			commtest.Run(t, l.Ranks(), func(ctx context.Context, t testing.TB, c *comm.Comm) {
				p, o := ranktest.Owned(halo.New(ctx, c, l, halo.Spec{Width: []int{line.width}, Periodic: []bool{line.periodic}}))(t), op.Replace
				if line.sum {
					p, o = p.Reverse(), op.Sum
				}
				for _, space := range testkit.Spaces(c.Stream()) {
					a := testkit.NewArray(t, c.Stream(), space, testkit.Dense, line.before[c.Rank()])
					require.NoError(t, distributor.Do(ctx, p, a.View, a.View, o))
					require.Equal(t, line.after[c.Rank()], a.Values())
				}
			})
		})
	}
}

// exchanged returns a rank's padded block after an exchange.
func exchanged[T any](ctx context.Context, t testing.TB, c *comm.Comm, l layout.Layout, s halo.Spec, before []T) []T {
	p := ranktest.Owned(halo.New(ctx, c, l, s))(t)
	a := ranktest.Dense(t, c, before, halo.PaddedShape(l, s, c.Rank())...)
	require.NoError(t, distributor.Do(ctx, p, a.View, a.View, op.Replace))
	return a.Values()
}

func TestWallsGiveTheCorners(t *testing.T) {
	l, before := layout.Layout{Shape: []int{1, 2}, Parts: []int{1, 2}}, []string{".a." + ".b." + ".c.", ".d." + ".e." + ".f."}
	commtest.Run(t, 2, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		for walls, after := range [][]string{{".a." + ".be" + ".c.", ".d." + "be." + ".f."}, {".ad" + ".be" + ".cf", "ad." + "be." + "cf."}} {
			s := halo.Spec{Width: []int{1, 1}, Walls: walls == 1}
			require.Equal(t, after[c.Rank()], string(exchanged(ctx, t, c, l, s, []byte(before[c.Rank()]))))
		}
	})
}

// Digits are cells, and letters the boundary conditions that each rank has set.
func TestCornersBetweenRanksHoldTheNeighboursWallGhosts(t *testing.T) {
	l, s := layout.Layout{Shape: []int{4, 4}, Parts: []int{1, 2}}, halo.Spec{Width: []int{1, 1}, Walls: true}
	before := []string{"abc. d12. e34. f56. g78. hij.", ".ABC .12D .34E .56F .78G .HIJ"}
	after := []string{"abcA d121 e343 f565 g787 hijH", "cABC 212D 434E 656F 878G jHIJ"}
	commtest.Run(t, 2, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		cells := func(rows []string) []byte { return []byte(strings.ReplaceAll(rows[c.Rank()], " ", "")) }
		require.Equal(t, cells(after), exchanged(ctx, t, c, l, s, cells(before)))
	})
}

func TestAnUpwindHaloHasGhostsOnOneSide(t *testing.T) {
	l, s := layout.Layout{Shape: []int{6}, Parts: []int{2}}, halo.Spec{Low: []int{2}, Periodic: []bool{true}}
	commtest.Run(t, 2, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		before, after := [][]int{{0, 0, 1, 2, 3}, {0, 0, 4, 5, 6}}, [][]int{{5, 6, 1, 2, 3}, {2, 3, 4, 5, 6}}
		require.Equal(t, after[c.Rank()], exchanged(ctx, t, c, l, s, before[c.Rank()]))
	})
}

func TestACellFieldAndAFaceFieldShareOneMessage(t *testing.T) {
	cells, s := layout.Layout{Shape: []int{5}, Parts: []int{2}}, halo.Spec{Width: []int{1}}
	commtest.Run(t, 2, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		onCells := ranktest.Owned(halo.New(ctx, c, cells, s))(t)
		onFaces := ranktest.Owned(halo.New(ctx, c, testkit.Must(cells.Staggered(0))(t), s))(t)
		p := ranktest.Dense(t, c, [][]int{{0, 1, 2, 3, 0}, {0, 4, 5, 0}}[c.Rank()])
		u := ranktest.Dense(t, c, [][]int{{0, 10, 20, 30, 0}, {0, 40, 50, 60, 0}}[c.Rank()])
		require.NoError(t, distributor.DoAll(ctx, onCells,
			distributor.Pair(p.View, p.View, op.Replace), distributor.Pair(u.View, u.View, op.Replace).On(onFaces)))
		require.Equal(t, [][]int{{0, 1, 2, 3, 4}, {3, 4, 5, 0}}[c.Rank()], p.Values())
		require.Equal(t, [][]int{{0, 10, 20, 30, 40}, {30, 40, 50, 60, 0}}[c.Rank()], u.Values())
		require.Equal(t, 1, onCells.Traffic().Sent+onFaces.Traffic().Sent)
	})
}

func TestSeveralFieldsShareOneMessageForEachPeer(t *testing.T) {
	l := layout.Layout{Shape: []int{4, 4}, Parts: []int{2, 2}}
	ranktest.On(t, 4, ranktest.Once, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		for i, peers := range []int{2, 3} {
			p := ranktest.Owned(halo.New(ctx, c, l, halo.Spec{Width: []int{1, 1}, Periodic: []bool{true, true}, Corners: i == 1}))(t)
			u, mask := ranktest.Dense(t, c, make([]float64, 16), 4, 4), ranktest.Dense(t, c, make([]byte, 16), 4, 4)
			e := ranktest.Owned(distributor.BindAll(ctx, p,
				distributor.Pair(u.View, u.View, op.Replace), distributor.Pair(mask.View, mask.View, op.Replace)))(t)
			require.NoError(t, e.Do(ctx))
			require.Equal(t, peers, e.Traffic().Sent)
		}
	})
}

func TestSetUpDoesNotGrowWithTheArray(t *testing.T) {
	s := halo.Spec{Width: []int{2, 2, 2}, Periodic: []bool{true, true, true}, Corners: true}
	ranktest.On(t, 4, ranktest.Once, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		allocated := func(x, y, z int) int {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			p := ranktest.Owned(halo.New(ctx, c, layout.Layout{Shape: []int{x, y, z}, Parts: []int{2, 2, 1}}, s))(t)
			ghosts := 0
			for _, peer := range p.Reverse().Sends() {
				ghosts += peer.Count
			}
			runtime.ReadMemStats(&after)
			require.Equal(t, (x/2+4)*(y/2+4)*(z+4)-x*y*z/4, ghosts)
			return int(after.TotalAlloc - before.TotalAlloc)
		}
		small := allocated(8, 8, 8)
		require.Less(t, allocated(1<<14, 1<<13, 1<<13), 2*small+1<<19)
	})
}

var (
	strips = layout.Layout{Shape: []int{6, 4}, Parts: []int{3, 1}}
	faces  = halo.Spec{Width: []int{1, 1}}
)

func TestOneRanksWrongArgumentFailsOnAll(t *testing.T) {
	const differ = "the arguments differ from those of rank 0: shape [6 4]"
	both := []bool{true, true}
	ranktest.On(t, 3, ranktest.Once, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		for _, wrong := range []struct {
			l    layout.Layout
			s    halo.Spec
			kind error
			text string
		}{
			{layout.Layout{}, faces, comm.ErrInvalid, "Shape has no axes"},
			{layout.Layout{Shape: []int{6, 4}, Parts: []int{1, 2}}, faces, comm.ErrInvalid, "Parts [1 2] makes 2 blocks, but there are 3 ranks: Idle must then be 1, not 0"},
			{strips, halo.Spec{Low: []int{1}}, comm.ErrInvalid, "Low has 1 axes, but the layout has 2"},
			{strips, halo.Spec{Width: []int{1, 1}, High: []int{0, -1}}, comm.ErrInvalid, "High [0 -1] is negative"},
			{strips, halo.Spec{High: []int{0, 1 << 50}, Periodic: both}, comm.ErrInvalid, "Low [0 0] with High [0 1125899906842624] on the shape [6 4] needs more"},
			{strips, halo.Spec{Width: []int{1, 1}, Low: []int{1, 0}}, comm.ErrMismatch, differ},
			{strips, halo.Spec{Width: []int{1, 1}, High: []int{1, 0}}, comm.ErrMismatch, differ},
			{strips, halo.Spec{Width: []int{1, 1}, Walls: true}, comm.ErrMismatch, differ},
			{strips, halo.Spec{}, comm.ErrInvalid, "Width has 0 axes, but the layout has 2"},
			{strips, halo.Spec{Width: []int{1, -1}}, comm.ErrInvalid, "Width [1 -1] is negative"},
			{strips, halo.Spec{Width: []int{1, math.MaxInt}}, comm.ErrInvalid, "Width [1 "},
			{strips, halo.Spec{Width: []int{1e4, 1e4}, Periodic: both, Corners: true}, comm.ErrInvalid, "Width [10000 10000] on the shape [6 4] needs more"},
			{strips, halo.Spec{Width: []int{1, 1}, Periodic: []bool{true}}, comm.ErrInvalid, "Periodic has 1 axes"},
			{layout.Layout{Shape: []int{6, 4}, Parts: []int{1, 3}}, faces, comm.ErrMismatch, differ},
			{strips, halo.Spec{Width: []int{1, 2}}, comm.ErrMismatch, differ},
			{strips, halo.Spec{Width: []int{1, 1}, Periodic: both}, comm.ErrMismatch, differ},
			{strips, halo.Spec{Width: []int{1, 1}, Corners: true}, comm.ErrMismatch, differ},
		} {
			if c.Rank() != 2 {
				wrong.l, wrong.s = strips, faces
			}
			p, err := halo.New(ctx, c, wrong.l, wrong.s)
			require.Nil(t, p)
			gridtest.RequireBlames(t, err, wrong.kind, "halo: New", 2, wrong.text)
		}

		same := halo.Spec{Width: []int{1, 1}, Periodic: make([]bool, 2*(c.Rank()%2))}
		if c.Rank() == 2 {
			same = halo.Spec{Low: []int{1, 1}, High: []int{1, 1}}
		}
		ranktest.RequireInStep(ctx, t, ranktest.Owned(halo.New(ctx, c, strips, same))(t).Comm())
	})
	_, err := halo.New(t.Context(), nil, strips, faces)
	require.ErrorIs(t, err, comm.ErrInvalid)
}

// Rank 1 gives up before the others have called.
func TestAnEndedContextStrandsNobody(t *testing.T) {
	ranktest.On(t, 3, ranktest.Once, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		side := ranktest.Owned(c.Dup(ctx))(t)
		if c.Rank() == 1 {
			ended, cancel := context.WithCancel(ctx)
			cancel()
			_, err := halo.New(ended, c, strips, faces)
			require.ErrorIs(t, err, context.Canceled)
		}
		require.NoError(t, side.Barrier(ctx))
		if c.Rank() != 1 {
			_, err := halo.New(ctx, c, strips, faces)
			ranktest.RequireBlames(t, err, comm.ErrMismatch, 1, "it gave up halo.New")
		}
		require.NoError(t, c.Barrier(ctx))
		ranktest.RequireInStep(ctx, t, c)
	})
}

func TestPaddedShapeIsInMemoryOrder(t *testing.T) {
	l := layout.Layout{Shape: []int{7, 4}, Parts: []int{3, 1}, Order: []int{1, 0}}
	require.Equal(t, []int{10, 5}, halo.PaddedShape(l, halo.Spec{Width: []int{1, 3}}, 0))
	require.Nil(t, halo.PaddedShape(l, faces, 3))
	require.Nil(t, halo.PaddedShape(l, halo.Spec{}, 0))
	require.Nil(t, halo.PaddedShape(layout.Layout{}, faces, 0))
}

func TestInteriorRefusesWhatIsNotAPaddedBlock(t *testing.T) {
	for _, shape := range [][]int{{24}, {4}, {2, 4}, {6, 4}, {1, 6}} {
		n := 1
		for _, extent := range shape {
			n *= extent
		}
		_, err := halo.Interior(testkit.Must(buffers.Of(make([]int, n), shape...))(t), strips, faces)
		require.ErrorIs(t, err, comm.ErrInvalid)
		require.ErrorContains(t, err, "no rank's padded block; that of rank 0 is [4 6]")
	}
	_, err := halo.Interior(buffers.View[int]{}, strips, halo.Spec{})
	require.ErrorIs(t, err, comm.ErrInvalid)
	require.ErrorContains(t, err, "halo: Interior: Width has 0 axes")
}
