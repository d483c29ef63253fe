package distributor_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/op"
)

// printApplied runs a plan into a new view, which rank 0 prints.
func printApplied(ctx context.Context, plan *distributor.Plan, items []int) error {
	src, err := buffers.Of(items)
	if err != nil {
		return err
	}
	dst, err := distributor.Apply(ctx, plan, src)
	if err != nil {
		return err
	}
	arrived, err := buffers.Download(ctx, plan.Comm().Stream(), dst)
	if err == nil && plan.Comm().Rank() == 0 {
		fmt.Println(arrived)
	}
	return errors.Join(err, dst.Free())
}

// Each rank's first element borders both ranks, and its second only rank 1.
func ExampleFromEdges() {
	err := comm.Run(context.Background(), comm.Options{Ranks: 2}, func(ctx context.Context, c *comm.Comm) error {
		plan, err := distributor.FromEdges(ctx, c, 2, []int{0, 0, 1}, []int{0, 1, 1})
		if err != nil {
			return err
		}
		first := 10 * (c.Rank() + 1)
		return errors.Join(printApplied(ctx, plan, []int{first, first + 1}), plan.Close())
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [10 20]
}

// Rank 0 owns two nodes, and learns which elements touch each.
func ExamplePlan_Spread() {
	err := comm.Run(context.Background(), comm.Options{Ranks: 2}, func(ctx context.Context, c *comm.Comm) (err error) {
		owned, touched := [][]int64{{0, 1}, {}}[c.Rank()], [][]int64{{1, 0}, {1}}[c.Rank()]
		ghosts, err := distributor.FromIDs(ctx, c, owned, touched)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, ghosts.Close()) }()

		gather, err := ghosts.Reverse().Spread(ctx)
		if err != nil {
			return err
		}
		if c.Rank() == 0 {
			fmt.Println(ghosts.Reverse().Degrees())
		}
		elements := [][]int{{100, 101}, {200}}[c.Rank()]
		return errors.Join(printApplied(ctx, gather, elements), gather.Close())
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// [1 2]
	// [101 100 200]
}

// Nobody owns the ID 5, so no edge reaches its slot.
func ExampleAllowMissing() {
	err := comm.Run(context.Background(), comm.Options{Ranks: 2}, func(ctx context.Context, c *comm.Comm) error {
		plan, err := distributor.FromIDs(ctx, c, []int64{int64(c.Rank())}, []int64{5, 1}, distributor.AllowMissing())
		if err != nil {
			return err
		}
		edges, err := plan.Edges(ctx)
		if err == nil && c.Rank() == 0 {
			fmt.Printf("%v %+v\n", plan.Degrees(), edges)
		}
		return errors.Join(err, plan.Close())
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [0 1] [{Dst:1 Rank:1 Src:0}]
}

// Both ranks have contributions to the entries 2 and 5, which rank 0 assembles.
func ExampleFromKeys() {
	err := comm.Run(context.Background(), comm.Options{Ranks: 2}, func(ctx context.Context, c *comm.Comm) (err error) {
		plan, keys, err := distributor.FromKeys(ctx, c, []int{0, 0, 0}, []int64{5, 2, 5})
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, plan.Close()) }()

		sums := make([]float64, len(keys))
		entries, err := buffers.Of(sums)
		if err != nil {
			return err
		}
		contributions, err := buffers.Of([]float64{1, 2, 4})
		if err != nil {
			return err
		}
		err = distributor.Do(ctx, plan, entries, contributions, op.Sum)
		if err == nil && c.Rank() == 0 {
			fmt.Println(keys, sums)
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [2 5] [4 10]
}

// The ranks share the node 30, which the lower one owns.
func ExampleNumber() {
	err := comm.Run(context.Background(), comm.Options{Ranks: 2}, func(ctx context.Context, c *comm.Comm) error {
		n, err := distributor.Number(ctx, c, [][]int64{{70, 30}, {30, 90}}[c.Rank()])
		if err == nil && c.Rank() == 1 {
			fmt.Println(n.Owned, n.Global, n.Total)
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [false true] [1 2] 3
}

// One exchange moves a vector's first item to the next rank, and its second to the rank before.
func ExamplePlan_Concat() {
	err := comm.Run(context.Background(), comm.Options{Ranks: 3}, func(ctx context.Context, c *comm.Comm) (err error) {
		shift, err := distributor.FromSends(ctx, c, []int{(c.Rank() + 1) % c.Size()})
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, shift.Close()) }()

		both, err := shift.Concat(ctx, shift.Reverse())
		if err != nil {
			return err
		}
		return errors.Join(printApplied(ctx, both, []int{10 * c.Rank(), 10*c.Rank() + 1}), both.Close())
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [20 11]
}

// Rank r keeps the particles between r and r+1.
func ExampleMigrate() {
	err := comm.Run(context.Background(), comm.Options{Ranks: 2}, func(ctx context.Context, c *comm.Comm) (err error) {
		pool, err := buffers.NewPool(c.Stream())
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, pool.Close()) }()

		x := [][]float64{{0.5, 1.25}, {0.75, 1.5}}[c.Rank()]
		particles, err := buffers.Of(x)
		if err != nil {
			return err
		}
		dest, err := buffers.Of([]int{int(x[0]), int(x[1])})
		if err != nil {
			return err
		}
		arrived, err := distributor.Migrate(ctx, c, pool, particles, dest)
		if err != nil {
			return err
		}
		x, err = buffers.Download(ctx, c.Stream(), arrived)
		if err == nil && c.Rank() == 0 {
			fmt.Println(x)
		}
		return errors.Join(err, arrived.Free())
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [0.5 0.75]
}

// One view is both source and destination.
func ExampleDo_inPlace() {
	err := comm.Run(context.Background(), comm.Options{Ranks: 2}, func(ctx context.Context, c *comm.Comm) error {
		x := [][]int{{1, 2}, {3, 4}}[c.Rank()]
		v, err := buffers.Of(x)
		if err != nil {
			return err
		}
		plan, err := distributor.FromSends(ctx, c, []int{1 - c.Rank(), c.Rank()})
		if err != nil {
			return err
		}
		err = distributor.Do(ctx, plan, v, v, op.Replace)
		if err == nil && c.Rank() == 0 {
			fmt.Println(x)
		}
		return errors.Join(err, plan.Close())
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [2 3]
}

// A line of four elements on three ranks. The sum of ones counts the elements at each node.
func ExampleFromShared() {
	err := comm.Run(context.Background(), comm.Options{Ranks: 3}, func(ctx context.Context, c *comm.Comm) error {
		nodes := [][]int64{{0, 1, 1, 2}, {2, 3}, {3, 4}}[c.Rank()]
		counts := slices.Repeat([]int{1}, len(nodes))
		v, err := buffers.Of(counts)
		if err != nil {
			return err
		}
		plan, err := distributor.FromShared(ctx, c, nodes)
		if err != nil {
			return err
		}
		err = distributor.Do(ctx, plan, v, v, op.Sum)
		if err == nil && c.Rank() == 0 {
			fmt.Println(counts)
		}
		return errors.Join(err, plan.Close())
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [1 2 2 2]
}

// Rank r reserves r+1 entries of a table, whose length rank 0 keeps.
func ExampleFetchAndOp() {
	err := comm.Run(context.Background(), comm.Options{Ranks: 3}, func(ctx context.Context, c *comm.Comm) (err error) {
		plan, counters, err := distributor.FromKeys(ctx, c, []int{0}, []int64{0})
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, plan.Close()) }()

		length, err := buffers.Of(make([]int, len(counters)))
		if err != nil {
			return err
		}
		x := []int{c.Rank() + 1}
		mine, err := buffers.Of(x)
		if err != nil {
			return err
		}
		err = distributor.FetchAndOp(ctx, plan, mine, length, mine, op.Sum)
		if err == nil && c.Rank() == 2 {
			fmt.Println("rank 2 starts at", x[0])
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: rank 2 starts at 3
}

// A kernel could have written the lists. The second item goes to both ranks.
func ExampleFromEdgesView() {
	err := comm.Run(context.Background(), comm.Options{Ranks: 2}, func(ctx context.Context, c *comm.Comm) error {
		lists, err := buffers.Upload(c.Stream(), []int32{1, 1, 0, 1}, 2, 2)
		if err != nil {
			return err
		}
		plan, err := distributor.FromEdgesView(ctx, c, 2, lists.Index(0, 0), lists.Index(0, 1))
		if err != nil {
			return err
		}
		return errors.Join(printApplied(ctx, plan, []int{0, 1 + c.Rank()}), plan.Close(), lists.Free())
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [1 2]
}

// One source goes to both neighbours in one exchange.
func ExamplePlan_ConcatDst() {
	err := comm.Run(context.Background(), comm.Options{Ranks: 3}, func(ctx context.Context, c *comm.Comm) error {
		shift, err := distributor.FromSends(ctx, c, []int{(c.Rank() + 1) % c.Size()})
		if err != nil {
			return err
		}
		both, err := shift.ConcatDst(ctx, shift.Reverse())
		if err != nil {
			return err
		}
		return errors.Join(printApplied(ctx, both, []int{10 * c.Rank()}), both.Close(), shift.Close())
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [20 10]
}
