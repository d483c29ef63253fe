package coll

import (
	"context"

	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/op"
)

// RequireSame is Barrier, and also fails on all ranks unless they have the same hash of some
// arguments. The error blames the lowest rank whose hash is not that of rank 0, and complaint is its text.
func RequireSame(ctx context.Context, c *group.Comm, failure error, hash uint64, complaint string) error {
	if same, err := allSame(ctx, c, failure, hash); same || err != nil {
		return err
	}
	all := poll{hash: hash, lowest: c.Rank()}
	if err := Tally(ctx, c, nil, &all, poll.with); err != nil {
		return err
	}
	return fault.At(all.dissenter, fault.New(fault.ErrMismatch, "%s", complaint))
}

func allSame(ctx context.Context, c *group.Comm, failure error, x uint64) (bool, error) {
	c.Engine().Lock()
	defer c.Engine().Unlock()
	bounds := []uint64{x, ^x}
	both := move.Bytes(bounds)
	_, err := reduceNow(ctx, c, 0, signature{elem: uint64Type, bytes: len(both), op: op.Max, uncounted: true}, both, both, failure)
	return bounds[0] == ^bounds[1], err
}

// poll sums up the hashes of a run of ranks.
type poll struct {
	hash uint64
	// The lowest rank has the hash, and the dissenter, unless it is 0, the first other one.
	lowest, dissenter int
}

// with adds the poll of higher ranks.
func (low poll) with(high poll) poll {
	if low.dissenter == 0 {
		low.dissenter = high.dissenter
		if high.hash != low.hash {
			low.dissenter = high.lowest
		}
	}
	return low
}
