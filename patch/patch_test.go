package patch_test

import (
	"context"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/comm/commtest"
	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/test/gridtest"
	"github.com/ferrycomm/ferry/internal/test/ranktest"
	"github.com/ferrycomm/ferry/internal/test/testkit"
	"github.com/ferrycomm/ferry/layout"
	"github.com/ferrycomm/ferry/op"
	"github.com/ferrycomm/ferry/patch"
)

// span returns the points from lo up to hi of a line.
func span(lo, hi int) layout.Block { return layout.Block{Start: []int{lo}, Extent: []int{hi - lo}} }

// requireResult runs a plan in place, on each rank's row of before.
func requireResult(ctx context.Context, t testing.TB, p *distributor.Plan, o op.Op, before, after [][]int) {
	t.Helper()
	c := p.Comm()
	a := ranktest.Dense(t, c, before[c.Rank()])
	require.NoError(t, distributor.Do(ctx, p, a.View, a.View, o))
	require.Equal(t, after[c.Rank()], a.Values())
}

func TestSharedWrapsRound(t *testing.T) {
	s := patch.Set{Shape: []int{4}, Periodic: []bool{true}, Blocks: []layout.Block{span(0, 3), span(2, 5)}, Ranks: []int{0, 1}}
	commtest.Run(t, 2, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		p := ranktest.Owned(patch.Shared(ctx, c, s))(t)
		requireResult(ctx, t, p, op.Sum, [][]int{{1, 2, 3}, {10, 20, 30}}, [][]int{{31, 2, 13}, {13, 20, 31}})
	})
}

// The first block is on the higher rank.
func TestNodalBlocksAgreeOnThePlaneBetweenThem(t *testing.T) {
	s := patch.Set{
		Shape:  []int{3, 2},
		Blocks: []layout.Block{{Start: []int{0, 0}, Extent: []int{2, 2}}, {Start: []int{1, 0}, Extent: []int{2, 2}}},
		Ranks:  []int{1, 0},
	}
	commtest.Run(t, 2, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		p, before := ranktest.Owned(patch.Shared(ctx, c, s))(t), [][]int{{10, 20, 30, 40}, {1, 2, 3, 4}}
		requireResult(ctx, t, p, op.Replace, before, [][]int{{3, 4, 30, 40}, {1, 2, 3, 4}})
		requireResult(ctx, t, p, op.Sum, before, [][]int{{13, 24, 30, 40}, {1, 2, 13, 24}})
	})
}

func TestTwoBlocksOnOneRankShareAMessage(t *testing.T) {
	s := patch.Set{Shape: []int{6}, Blocks: []layout.Block{span(0, 2), span(2, 3), span(3, 5)}, Ranks: []int{0, 1, 0}, Ghosts: []int{2}}
	commtest.Run(t, 2, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		p := ranktest.Owned(patch.Fill(ctx, c, s))(t)
		requireResult(ctx, t, p, op.Replace,
			[][]int{{0, 0, 1, 2, 0, 0, 0, 0, 4, 5, 0, 0}, {0, 0, 3, 0, 0}},
			[][]int{{0, 0, 1, 2, 3, 4, 2, 3, 4, 5, 0, 0}, {1, 2, 3, 4, 5}})
		require.EqualValues(t, 1, p.Traffic().Sent)
	})
}

func TestViewsAreTheRanksPaddedBlocks(t *testing.T) {
	ranktest.On(t, 1, ranktest.Plain, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		r := testkit.Seeded(t)
		for range 20 {
			s := gridtest.RandomSet(r, gridtest.RandomShape(r, 1+r.IntN(3), 30), r.IntN(6), 2)
			data := testkit.Random[int32](r, 2*s.Len(1))
			all := gridtest.Place(gridtest.Trial{T: t, Comm: c, Own: r}, data, []int{s.Len(1), 2})
			views, offsets, at := testkit.Must(patch.Views(all.View, s, 1))(t), s.Offsets(1), 0
			for i, b := range s.Blocks {
				if s.Ranks[i] != 1 {
					continue
				}
				shape := append(slices.Clone(b.Extent), 2)
				for axis, width := range s.Ghosts {
					shape[axis] += 2 * width
				}
				require.Equal(t, shape, views[0].Shape())
				require.Equal(t, at, 2*offsets[0])
				testkit.RequireSameBits(t, data[at:][:views[0].Len()], testkit.Must(buffers.Download(ctx, c.Stream(), views[0]))(t))
				at += views[0].Len()
				views, offsets = views[1:], offsets[1:]
			}
			require.Equal(t, []int{len(data), 0, 0}, []int{at, len(views), len(offsets)})
		}
	})
}

func TestViewsRefusesAViewThatDoesNotFit(t *testing.T) {
	s := gridtest.Cubes(1, 1, 0, 1)
	for text, shape := range map[string][]int{
		"the view has the shape [2], but rank 0 needs one that starts with 1": {2},
		"the view has the shape [], but":                                      {},
		"a block would have 9 axes":                                           {1, 1, 1, 1, 1, 1, 1},
	} {
		_, err := patch.Views(testkit.Must(buffers.New[int](testkit.NewStream(t, device.CPU()), shape...))(t), s, 0)
		require.ErrorIs(t, err, comm.ErrInvalid)
		require.ErrorContains(t, err, "patch: Views: "+text)
	}
}

func good() patch.Set {
	return patch.Set{Shape: []int{4}, Periodic: []bool{true}, Blocks: []layout.Block{span(0, 2), span(2, 4)}, Ranks: []int{0, 1}, Ghosts: []int{1}}
}

// constructors have their set as the only one, or as each of two.
var constructors = []struct {
	name, which string
	build       func(context.Context, *comm.Comm, patch.Set, ...distributor.Option) (*distributor.Plan, error)
}{
	{"patch: Fill", "", patch.Fill},
	{"patch: Shared", "", patch.Shared},
	{"patch: Copy", "to: ", func(ctx context.Context, c *comm.Comm, s patch.Set, opts ...distributor.Option) (*distributor.Plan, error) {
		return patch.Copy(ctx, c, s, good(), opts...)
	}},
	{"patch: Copy", "from: ", func(ctx context.Context, c *comm.Comm, s patch.Set, opts ...distributor.Option) (*distributor.Plan, error) {
		return patch.Copy(ctx, c, good(), s, opts...)
	}},
}

// spoiled returns the good set, which on rank 1 has been changed.
func spoiled(rank int, spoil func(*patch.Set)) patch.Set {
	s := good()
	if rank == 1 {
		spoil(&s)
	}
	return s
}

func TestABadSetOnOneRankFailsOnAll(t *testing.T) {
	wrong := []struct {
		text  string
		spoil func(*patch.Set)
	}{
		{"Shape has 0 axes", func(s *patch.Set) { *s = patch.Set{} }},
		{"Shape has 9 axes", func(s *patch.Set) { s.Shape = make([]int, 9) }},
		{"Shape [-4] is negative", func(s *patch.Set) { s.Shape[0] = -4 }},
		{"Periodic has 2 axes", func(s *patch.Set) { s.Periodic = []bool{true, true} }},
		{"Ghosts has 2 axes", func(s *patch.Set) { s.Ghosts = []int{1, 1} }},
		{"Ghosts [-1] is negative", func(s *patch.Set) { s.Ghosts[0] = -1 }},
		{"Ghosts [9223372036854775807] is negative or too large", func(s *patch.Set) { s.Ghosts[0] = math.MaxInt }},
		{"there are 2 Blocks, but 1 Ranks", func(s *patch.Set) { s.Ranks = s.Ranks[:1] }},
		{"Ranks[1] is -1", func(s *patch.Set) { s.Ranks[1] = -1 }},
		{"Blocks[1]: {Start:[] Extent:[]} needs 1 axes", func(s *patch.Set) { s.Blocks[1] = layout.Block{} }},
		{"Blocks[0]: Extent [-1] is negative", func(s *patch.Set) { s.Blocks[0] = span(1, 0) }},
		{"Blocks[0]: Start [-9223372036854775808] is too far", func(s *patch.Set) { s.Blocks[0].Start[0] = math.MinInt }},
		{"Blocks[1]: {Start:[2] Extent:[3]} leaves the shape [4] along axis 0", func(s *patch.Set) { s.Periodic, s.Blocks[1] = nil, span(2, 5) }},
		{"Blocks[0]: Extent [2] has too many cells", func(s *patch.Set) { s.Ghosts[0] = math.MaxInt / 17 }},
		{"the blocks have too many cells", func(s *patch.Set) { s.Ghosts[0] = math.MaxInt / 40 }},
	}
	ranktest.On(t, 3, ranktest.Once, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		for _, w := range wrong {
			s := spoiled(1, w.spoil)
			require.ErrorContains(t, s.Validate(), "patch: Validate: "+w.text)
			require.Zero(t, s.Len(0))
			require.Nil(t, s.Offsets(0))
			_, err := patch.Views(buffers.View[int]{}, s, 0)
			require.ErrorContains(t, err, "patch: Views: "+w.text)
		}
		for _, call := range constructors {
			for _, w := range wrong {
				_, err := call.build(ctx, c, spoiled(c.Rank(), w.spoil))
				gridtest.RequireBlames(t, err, comm.ErrInvalid, call.name, 1, call.which+w.text)
			}
			_, err := call.build(ctx, c, spoiled(c.Rank(), func(s *patch.Set) { s.Ranks[0] = 3 }))
			gridtest.RequireBlames(t, err, comm.ErrInvalid, call.name, 1, call.which+"Ranks[0] is 3, but there are only 3 ranks")
			_, err = call.build(ctx, c, good(), distributor.WithSendType(99))
			require.ErrorContains(t, err, "not a send type")
			_, err = call.build(ctx, nil, good())
			require.ErrorIs(t, err, comm.ErrInvalid)
		}
		_, err := patch.Copy(ctx, c, good(), spoiled(c.Rank(), func(s *patch.Set) { s.Shape[0] = 5 }))
		gridtest.RequireBlames(t, err, comm.ErrInvalid, "patch: Copy", 1, "to has the shape [4], but from has [5]")
		_, err = patch.Fill(ctx, c, spoiled(1, func(s *patch.Set) { s.Blocks[1] = span(0, 1<<40) }))
		gridtest.RequireBlames(t, err, comm.ErrInvalid, "patch: Fill", 1, "the blocks of one rank wrap round the shape [4] more than")
		ranktest.RequireInStep(ctx, t, c)
	})
}

func TestSetsThatDifferFailOnAll(t *testing.T) {
	ranktest.On(t, 3, ranktest.Once, func(ctx context.Context, t testing.TB, c *comm.Comm) {
		for _, call := range constructors {
			for _, spoil := range []func(*patch.Set){
				func(s *patch.Set) { s.Periodic = nil },
				func(s *patch.Set) { s.Ghosts[0]++ },
				func(s *patch.Set) { s.Blocks[1].Start[0]-- },
				func(s *patch.Set) { s.Blocks[1].Extent[0]-- },
				func(s *patch.Set) { slices.Reverse(s.Blocks) },
				func(s *patch.Set) { slices.Reverse(s.Ranks) },
				func(s *patch.Set) { s.Blocks, s.Ranks = nil, nil },
			} {
				_, err := call.build(ctx, c, spoiled(c.Rank(), spoil))
				gridtest.RequireBlames(t, err, comm.ErrMismatch, call.name, 1, "the arguments differ from those of rank 0")
			}
			s := patch.Set{Shape: []int{4}}
			if c.Rank() == 1 { // this means the same
				s.Periodic, s.Ghosts = []bool{false}, []int{0}
			}
			ranktest.Owned(call.build(ctx, c, s))(t)
		}
		_, err := constructors[c.Rank()/2].build(ctx, c, good())
		require.ErrorIs(t, err, comm.ErrMismatch)
	})
}
