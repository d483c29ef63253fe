package distributor_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/op"
)

// Each rank sends its even numbers to rank 0, and its odd ones to rank 1.
func ExampleFromSends() {
	err := comm.Run(context.Background(), comm.Options{Ranks: 2}, func(ctx context.Context, c *comm.Comm) (err error) {
		first := 10 * c.Rank()
		numbers, err := buffers.Of([]int{first, first + 1, first + 2})
		if err != nil {
			return err
		}
		plan, err := distributor.FromSends(ctx, c, []int{0, 1, 0})
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, plan.Close()) }()

		mine := make([]int, plan.DstShape()[0])
		arrivals, err := buffers.Of(mine)
		if err != nil {
			return err
		}
		if err = distributor.Do(ctx, plan, arrivals, numbers, op.Replace); err == nil && c.Rank() == 0 {
			fmt.Println(mine)
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [0 2 10 12]
}

// Each rank owns two points of a ring, and keeps a ghost of either neighbour after them.
func ExampleBind() {
	err := comm.Run(context.Background(), comm.Options{Ranks: 3}, func(ctx context.Context, c *comm.Comm) (err error) {
		first, n := int64(2*c.Rank()), int64(2*c.Size())
		plan, err := distributor.FromIDs(ctx, c, []int64{first, first + 1}, []int64{(first + n - 1) % n, (first + 2) % n})
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, plan.Close()) }()

		x, err := buffers.Upload(c.Stream(), []float64{float64(first), float64(first + 1), 0, 0})
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, x.Free()) }()

		ghosts, err := distributor.Bind(ctx, plan, x.Slice(0, 2, 4), x.Slice(0, 0, 2), op.Replace)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, ghosts.Close()) }()

		if err := ghosts.Start(); err != nil {
			return err
		}
		// Work that is queued here, and needs no ghost, overlaps the exchange.
		if err := ghosts.Wait(ctx); err != nil {
			return err
		}

		values, err := buffers.Download(ctx, c.Stream(), x)
		if err == nil && c.Rank() == 0 {
			fmt.Println(values)
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [0 1 5 2]
}

// Every rank has a copy of rank 0's item 1, and adds its share back into it.
func ExamplePlan_Reverse() {
	err := comm.Run(context.Background(), comm.Options{Ranks: 4}, func(ctx context.Context, c *comm.Comm) (err error) {
		plan, err := distributor.FromRecvs(ctx, c, 2, []int{0}, []int{1})
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, plan.Close()) }()

		totals := []int{100, 100}
		items, err := buffers.Of(totals)
		if err != nil {
			return err
		}
		share, err := buffers.Of([]int{c.Rank() + 1})
		if err != nil {
			return err
		}
		if err = distributor.Do(ctx, plan.Reverse(), items, share, op.Sum); err == nil && c.Rank() == 0 {
			fmt.Println(totals)
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [100 110]
}

// Rank 0 gathers a word from each rank.
func ExamplePlan_Expand() {
	err := comm.Run(context.Background(), comm.Options{Ranks: 3}, func(ctx context.Context, c *comm.Comm) (err error) {
		word := []string{"one", "two", "three"}[c.Rank()]
		words, err := distributor.FromSends(ctx, c, []int{0})
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, words.Close()) }()

		letters, lengths, err := words.Expand(ctx, []int{len(word)})
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, letters.Close()) }()

		text := make([]byte, letters.DstShape()[0])
		dst, err := buffers.Of(text)
		if err != nil {
			return err
		}
		src, err := buffers.Of([]byte(word))
		if err != nil {
			return err
		}
		if err = distributor.Do(ctx, letters, dst, src, op.Replace); err == nil && c.Rank() == 0 {
			fmt.Println(lengths, string(text))
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [3 3 5] onetwothree
}
