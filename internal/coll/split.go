package coll

import (
	"cmp"
	"context"
	"slices"

	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/sys/mpi"
)

// Split returns the Comm of the ranks that pass the same color, in order of key
// and then of rank; for a negative color that is nil.
func Split(ctx context.Context, c *group.Comm, name endpoint.Name, color, key int) (*group.Comm, error) {
	scope, err := c.Begin(name)
	if err != nil {
		return nil, err
	}
	child := scope.Child("Comm")
	err = splitChild(ctx, scope.Comm, child, color, key)
	if err != nil || color < 0 {
		child, err = nil, scope.Discard(child, err)
	}
	return child, scope.End(err)
}

// splitSummary sums up what some consecutive ranks pass to Split.
type splitSummary struct {
	color, firstKey, lastKey int
	// asTheyAre says that they all have that color, and keys that keep their order.
	asTheyAre bool
}

func (a splitSummary) then(b splitSummary) splitSummary {
	return splitSummary{a.color, a.firstKey, b.lastKey, a.asTheyAre && b.asTheyAre && a.color == b.color && a.lastKey <= b.firstKey}
}

// splitChild turns a new child into this rank's part of a split. A duplicate shares its parent's table of ranks.
func splitChild(ctx context.Context, c, child *group.Comm, color, key int) error {
	summary := splitSummary{color, key, key, color >= 0}
	if err := Tally(ctx, c, nil, &summary, splitSummary.then); err != nil {
		return err
	}
	if summary.asTheyAre {
		native, err := Derive(ctx, c, c.Native(), nil)
		child.SetNative(native)
		return err
	}
	all, err := AllgatherValue(ctx, c, 0, [2]int{color, key})
	if err != nil {
		return err
	}
	var ranks []int
	leader := none
	if color >= 0 {
		ranks = ranksOf(all, color)
		leader = ranks[0]
	}
	rank := slices.Index(ranks, c.Rank())
	native, err := Derive(ctx, c, c.Native(), func(parent mpi.Comm) (mpi.Comm, bool, error) { return parent.Split(leader, rank) })
	if err == nil {
		child.SetRanks(ranks, native)
	}
	return err
}

// ranksOf returns the ranks of a color in order, given each rank's color and key.
func ranksOf(all [][2]int, color int) []int {
	count := 0
	for _, wish := range all {
		if wish[0] == color {
			count++
		}
	}
	ranks := make([]int, 0, count)
	for rank, wish := range all {
		if wish[0] == color {
			ranks = append(ranks, rank)
		}
	}
	slices.SortStableFunc(ranks, func(a, b int) int { return cmp.Compare(all[a][1], all[b][1]) })
	return ranks
}
