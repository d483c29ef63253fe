package patch_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/layout"
	"github.com/ferrycomm/ferry/op"
	"github.com/ferrycomm/ferry/patch"
)

// A ring of six cells in three blocks, of which rank 0 has the first and the last.
func ExampleFill() {
	ring := patch.Set{
		Shape: []int{6}, Periodic: []bool{true}, Ghosts: []int{1},
		Blocks: []layout.Block{{Start: []int{0}, Extent: []int{2}}, {Start: []int{2}, Extent: []int{3}}, {Start: []int{5}, Extent: []int{1}}},
		Ranks:  []int{0, 1, 0},
	}
	err := comm.Run(context.Background(), comm.Options{Ranks: 2}, func(ctx context.Context, c *comm.Comm) (err error) {
		plan, err := patch.Fill(ctx, c, ring)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, plan.Close()) }()

		cells := [][]int{{-1, 0, 1, -1, -1, 5, -1}, {-1, 2, 3, 4, -1}}[c.Rank()]
		u, err := buffers.Of(cells, ring.Len(c.Rank()))
		if err != nil {
			return err
		}
		err = distributor.Do(ctx, plan, u, u, op.Replace)
		if c.Rank() == 0 {
			second := ring.Offsets(0)[1]
			fmt.Println(cells[:second], cells[second:])
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [5 0 1 2] [4 5 0]
}

// A block that is moved along a periodic axis makes a shift.
func ExampleCopy() {
	from := patch.Set{Shape: []int{4}, Periodic: []bool{true}, Blocks: []layout.Block{{Start: []int{0}, Extent: []int{4}}}, Ranks: []int{0}}
	to := from
	to.Blocks = []layout.Block{{Start: []int{1}, Extent: []int{4}}}
	err := comm.Run(context.Background(), comm.Options{Ranks: 1}, func(ctx context.Context, c *comm.Comm) (err error) {
		plan, err := patch.Copy(ctx, c, to, from)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, plan.Close()) }()

		cells := []int{10, 11, 12, 13}
		u, err := buffers.Of(cells)
		if err != nil {
			return err
		}
		err = distributor.Do(ctx, plan, u, u, op.Replace)
		fmt.Println(cells)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [11 12 13 10]
}

// Two blocks of a ring of four nodes both hold the nodes at their ends.
func ExampleShared() {
	nodes := patch.Set{
		Shape: []int{4}, Periodic: []bool{true},
		Blocks: []layout.Block{{Start: []int{0}, Extent: []int{3}}, {Start: []int{2}, Extent: []int{3}}},
		Ranks:  []int{0, 1},
	}
	err := comm.Run(context.Background(), comm.Options{Ranks: 2}, func(ctx context.Context, c *comm.Comm) (err error) {
		plan, err := patch.Shared(ctx, c, nodes)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, plan.Close()) }()

		charge := [][]int{{1, 2, 3}, {10, 20, 30}}[c.Rank()]
		rho, err := buffers.Of(charge)
		if err != nil {
			return err
		}
		err = distributor.Do(ctx, plan, rho, rho, op.Sum)
		if c.Rank() == 0 {
			fmt.Println(charge)
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [31 2 13]
}

// Each cell has three values.
func ExampleViews() {
	s := patch.Set{
		Shape: []int{8, 8}, Ghosts: []int{1, 1},
		Blocks: []layout.Block{{Start: []int{0, 0}, Extent: []int{4, 8}}, {Start: []int{4, 2}, Extent: []int{2, 3}}},
		Ranks:  []int{0, 0},
	}
	all, err := buffers.Of(make([]float64, 3*s.Len(0)), s.Len(0), 3)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(patch.Views(all, s, 0))
	// Output: [host float64[6 10 3] host float64[4 5 3]] <nil>
}
