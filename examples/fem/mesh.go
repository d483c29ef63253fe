package main

import (
	"math"
	"math/rand/v2"
)

// corner is one of a triangle's three. It is Corner in kernels.cu.
type corner struct {
	X, Y float64
	// Free is 0 on the edge of the square, where u is given, and otherwise 1.
	Free float64
}

// mesh is a rank's triangles, as three corners each, counter-clockwise. Corners with one ID are one node.
type mesh struct {
	side    int
	corners []corner
	ids     []int64
}

// newMesh stands in for a mesh generator. It moves the inner nodes of a grid at random, and cuts each
// cell along a random diagonal, so that 4 to 8 triangles meet at a node. The ranks share the cells evenly.
func newMesh(side, rank, ranks int) mesh {
	m, cells := mesh{side: side}, side*side
	for cell := cells * rank / ranks; cell < cells*(rank+1)/ranks; cell++ {
		first := cell + cell/side
		around := [4]int{first, first + 1, first + side + 2, first + side + 1}
		turn := rand.New(rand.NewPCG(uint64(cell), 1)).IntN(2)
		for _, i := range [...]int{0, 1, 2, 2, 3, 0} {
			id := around[(i+turn)%4]
			m.corners, m.ids = append(m.corners, m.node(id)), append(m.ids, int64(id))
		}
	}
	return m
}

func (m mesh) node(id int) corner {
	const shake = 0.4 // of a cell: little enough that no triangle turns over
	i, j, h := id%(m.side+1), id/(m.side+1), 1/float64(m.side)
	c := corner{X: float64(i) * h, Y: float64(j) * h}
	if i%m.side == 0 || j%m.side == 0 {
		return c
	}
	random := rand.New(rand.NewPCG(uint64(id), 0))
	return corner{c.X + shake*h*(random.Float64()-0.5), c.Y + shake*h*(random.Float64()-0.5), 1}
}

func exact(x, y float64) float64 { return math.Sin(math.Pi*x) * math.Sin(math.Pi*y) }

// twiceArea is that of the triangle with these corners.
func twiceArea(c []corner) float64 {
	return (c[1].X-c[0].X)*(c[2].Y-c[0].Y) - (c[2].X-c[0].X)*(c[1].Y-c[0].Y)
}

// loads returns each triangle's integral of f times the hat function of each corner, by the midpoints of its edges.
func (m mesh) loads() []float64 {
	f := func(a, b corner) float64 { return 2 * math.Pi * math.Pi * exact((a.X+b.X)/2, (a.Y+b.Y)/2) }
	loads := make([]float64, len(m.corners))
	for i, c := range m.corners {
		triangle := m.corners[i/3*3:]
		loads[i] = c.Free * twiceArea(triangle) / 12 * (f(c, triangle[(i+1)%3]) + f(c, triangle[(i+2)%3]))
	}
	return loads
}
