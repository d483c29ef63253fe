package coll

import (
	"context"

	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/sys/mpi"
)

// Handle returns the Fortran handle of c's MPI communicator. It is local, unless Derive has left
// c without one: then it is collective, and makes that.
func Handle(c *group.Comm, name endpoint.Name) (int, error) {
	if c.Check() == nil && c.Home().Serialized && c.Native() == nil {
		scope, err := c.Begin(name)
		if err != nil {
			return 0, err
		}
		if err := scope.End(addNative(scope.Comm)); err != nil {
			return 0, err
		}
	}
	return c.Handle()
}

// addNative is the steps of that call.
func addNative(c *group.Comm) error {
	ctx, w := context.Background(), c.Home()
	if err := Barrier(ctx, c, w.ShareMPI()); err != nil {
		return err
	}
	ranks := make([]int32, c.Size())
	for rank := range ranks {
		ranks[rank] = int32(c.InWorld(rank))
	}
	// The call is no collective of the communicator that it uses, so it takes its turn on the rank's own.
	native, err := derive(ctx, c, c.Self().Native(), func(mpi.Comm) (mpi.Comm, bool, error) {
		part, err := w.Wire.Part(ranks)
		return part, true, err
	})
	c.SetNative(native)
	return err
}
