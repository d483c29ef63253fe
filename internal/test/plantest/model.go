// Package plantest draws random plans from every constructor, each with a serial oracle.
package plantest

import (
	"cmp"
	"slices"

	"github.com/ferrycomm/ferry/internal/test/testkit"
	"github.com/ferrycomm/ferry/op"
)

// Model is a whole plan as a list of edges: the serial oracle. All ranks draw the same one.
type Model struct {
	About    string
	Src, Dst [][]int // each rank's shapes
	edges    []edge
	ids      [][]int64 // in place of edges, for FromShared
	narrow   bool
	// owners, for patch.Shared, has the owner of each ID. Then the items with negative IDs are left alone.
	owners map[int]cell
	// InPlace says that one view can be both source and destination.
	InPlace bool
}

type edge struct{ from, srcSlot, to, dstSlot int }

// Product returns the number of items in a shape.
func Product(shape []int) int {
	n := 1
	for _, extent := range shape {
		n *= extent
	}
	return n
}

// Reverse returns the model with every edge turned round.
func (m Model) Reverse() Model {
	r := Model{About: "the reverse of " + m.About, Src: m.Dst, Dst: m.Src, ids: m.ids, owners: m.owners, InPlace: m.InPlace}
	for _, e := range m.edges {
		r.edges = append(r.edges, edge{e.to, e.dstSlot, e.from, e.srcSlot})
	}
	return r
}

// Run returns what a rank's destination becomes.
func Run[T any](m Model, rank int, dst []T, src [][]T, values int, o op.Op) []T {
	if m.ids != nil {
		return runShared(m, rank, dst, src, values, o)
	}
	edges := slices.DeleteFunc(slices.Clone(m.edges), func(e edge) bool { return e.to != rank })
	slices.SortFunc(edges, func(a, b edge) int {
		return cmp.Or(cmp.Compare(a.from, b.from), cmp.Compare(a.srcSlot, b.srcSlot))
	})
	dst = slices.Clone(dst)
	for _, e := range edges {
		for v := range values {
			slot := &dst[e.dstSlot*values+v]
			*slot = testkit.Combine(o, *slot, arriving(m, src[e.from][e.srcSlot*values+v]))
		}
	}
	return dst
}

// Joins reports whether an edge leads from one rank to another.
func (m Model) Joins(from, to int) bool {
	return slices.ContainsFunc(m.edges, func(e edge) bool { return e.from == from && e.to == to })
}

// Sent returns the model of FromSends.
func Sent(about string, dest [][]int) Model {
	m := Model{About: about, Dst: make([][]int, len(dest))}
	for rank := range dest {
		m.Src, m.Dst[rank] = append(m.Src, []int{len(dest[rank])}), []int{0}
	}
	for from := range dest {
		for slot, to := range dest[from] {
			if to >= 0 {
				m.edges = append(m.edges, edge{from, slot, to, m.Dst[to][0]})
				m.Dst[to][0]++
			}
		}
	}
	return m
}

// Blocks returns the model in which rank i sends counts[i][j] items to rank j. The
// blocks lie end to end, except that if repeated, a rank sends the same one to all.
func Blocks(counts [][]int, repeated bool) Model {
	m := Model{About: "blocks"}
	for range counts {
		m.Src, m.Dst = append(m.Src, []int{0}), append(m.Dst, []int{0})
	}
	for from := range counts {
		for to, n := range counts[from] {
			if repeated {
				m.Src[from][0] = 0
			}
			for range n {
				m.edges = append(m.edges, edge{from, m.Src[from][0], to, m.Dst[to][0]})
				m.Src[from][0]++
				m.Dst[to][0]++
			}
		}
	}
	return m
}
