package layout_test

import (
	"fmt"
	"log"

	"github.com/ferrycomm/ferry/layout"
)

// Seven rows on three ranks, each of which keeps its block column-major.
func ExampleLayout() {
	l := layout.Layout{Shape: []int{7, 4}, Parts: []int{3, 1}, Order: []int{1, 0}}
	for rank := range l.Ranks() {
		fmt.Printf("%+v in a view of shape %v\n", l.Block(rank), l.LocalShape(rank))
	}
	// Output:
	// {Start:[0 0] Extent:[3 4]} in a view of shape [4 3]
	// {Start:[3 0] Extent:[2 4]} in a view of shape [4 2]
	// {Start:[5 0] Extent:[2 4]} in a view of shape [4 2]
}

// A phase space whose two velocity axes are distributed.
func ExampleByGCD() {
	l, err := layout.ByGCD([]int{64, 64, 10, 15}, []int{2, 3, 0, 1}, 6, 2, 3)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(l)
	// Output: shape [64 64 10 15], parts [1 1 2 3], order [2 3 0 1]
}

// A cube for a stencil, whose halos should be small.
func ExampleLeastSurface() {
	l, err := layout.LeastSurface([]int{64, 64, 64}, nil, 12)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(l.Parts, l.LocalShape(0))
	// Output: [3 2 2] [22 32 32]
}

// The faces across axis 0 of seven rows of cells.
func ExampleLayout_Staggered() {
	cells := layout.Layout{Shape: []int{7, 4}, Parts: []int{3, 1}}
	faces, err := cells.Staggered(0)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(faces.Shape, faces.LocalShape(0), faces.LocalShape(1), faces.LocalShape(2))
	// Output: [8 4] [3 4] [2 4] [3 4]
}

// Two levels of multigrid, of which the coarse one is then gathered on one rank of three.
func ExampleLayout_Coarsened() {
	fine := layout.Layout{Shape: []int{16}, Parts: []int{3}}
	coarse, err := fine.Coarsened(2)
	if err != nil {
		log.Fatal(err)
	}
	gathered := layout.Layout{Shape: coarse.Shape, Parts: []int{1}, Idle: 2}
	for rank := range fine.Ranks() {
		fmt.Println(fine.Block(rank), coarse.Block(rank), gathered.Block(rank))
	}
	// Output:
	// {[0] [6]} {[0] [3]} {[0] [8]}
	// {[6] [5]} {[3] [3]} {[0] [0]}
	// {[11] [5]} {[6] [2]} {[0] [0]}
}
