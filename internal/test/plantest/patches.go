package plantest

import (
	"fmt"
	"slices"

	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/test/gridtest"
	"github.com/ferrycomm/ferry/internal/test/ranktest"
	"github.com/ferrycomm/ferry/layout"
	"github.com/ferrycomm/ferry/patch"
)

// cell is one of a set's padded blocks.
type cell struct {
	rank, slot int
	ghost      bool
	// point is the number of the point that it stands for, or 0 beyond a wall.
	point int
}

// cellsOf lists a set's cells block by block. It also returns each rank's shape, and the first cell that holds each point.
func cellsOf(s patch.Set, ranks int) (all []cell, shapes [][]int, owners map[int]cell) {
	for range ranks {
		shapes = append(shapes, []int{0})
	}
	owners = map[int]cell{}
	for i, b := range s.Blocks {
		padded := layout.Block{Start: slices.Clone(b.Start), Extent: slices.Clone(b.Extent)}
		for axis, width := range s.Ghosts {
			padded.Start[axis] -= width
			padded.Extent[axis] += 2 * width
		}
		for at := range gridtest.Points(padded, nil) {
			c := cell{s.Ranks[i], shapes[s.Ranks[i]][0], gridtest.AxesOutside(at, b) > 0, pointAt(at, s.Shape, s.Periodic)}
			if _, held := owners[c.point]; !held && !c.ghost {
				owners[c.point] = c
			}
			all = append(all, c)
			shapes[c.rank][0]++
		}
	}
	return all, shapes, owners
}

// pointAt returns the number of the point that some coordinates wrap round to, or 0.
func pointAt(at, shape []int, periodic []bool) int {
	home := slices.Clone(at)
	for axis, n := range shape {
		if periodic != nil && periodic[axis] && n > 0 {
			home[axis] = (at[axis]%n + n) % n
		}
		if home[axis] < 0 || home[axis] >= n {
			return 0
		}
	}
	return gridtest.Number(home, shape)
}

// fromOwners returns the model in which the ghosts, or else the cells, of one set take their points from another.
func fromOwners(about string, to, from patch.Set, ranks int, ghosts bool) Model {
	cells, dst, _ := cellsOf(to, ranks)
	_, src, owners := cellsOf(from, ranks)
	m := Model{About: about, Src: src, Dst: dst, InPlace: ghosts}
	for _, c := range cells {
		if owner, held := owners[c.point]; held && c.ghost == ghosts {
			m.edges = append(m.edges, edge{owner.rank, owner.slot, c.rank, c.slot})
		}
	}
	return m
}

// Fill builds patch.Fill, and its model.
func (k Maker) Fill(s patch.Set) (Model, *distributor.Plan) {
	m := fromOwners(fmt.Sprintf("the Fill of %+v", s), s, s, k.Comm.Size(), true)
	return m, ranktest.Owned(patch.Fill(k.Ctx, k.Comm, s, k.Options...))(k.T)
}

// Copy builds patch.Copy, and its model.
func (k Maker) Copy(to, from patch.Set) (Model, *distributor.Plan) {
	m := fromOwners(fmt.Sprintf("the Copy to %+v from %+v", to, from), to, from, k.Comm.Size(), false)
	return m, ranktest.Owned(patch.Copy(k.Ctx, k.Comm, to, from, k.Options...))(k.T)
}

// SharedPoints builds patch.Shared, and its model.
func (k Maker) SharedPoints(s patch.Set) (Model, *distributor.Plan) {
	cells, shapes, owners := cellsOf(s, k.Comm.Size())
	m := Model{About: fmt.Sprintf("the Shared of %+v", s), Src: shapes, Dst: shapes, ids: make([][]int64, len(shapes)), owners: owners}
	for _, c := range cells {
		id := int64(c.point)
		if c.ghost {
			id = -1
		}
		m.ids[c.rank] = append(m.ids[c.rank], id)
	}
	return m, ranktest.Owned(patch.Shared(k.Ctx, k.Comm, s, k.Options...))(k.T)
}

// set draws a small set, of the given shape or else of any.
func (k Maker) set(shape []int) patch.Set {
	if shape == nil {
		shape = gridtest.RandomShape(k.Rand, 1+k.Rand.IntN(2), 20)
	}
	return gridtest.RandomSet(k.Rand, shape, k.Rand.IntN(7), k.Comm.Size())
}

// Patches draws a plan from patch.Fill or patch.Copy.
func (k Maker) Patches() (Model, *distributor.Plan) {
	s := k.set(nil)
	if k.Rand.IntN(2) == 0 {
		return k.Fill(s)
	}
	return k.Copy(k.set(s.Shape), s)
}
