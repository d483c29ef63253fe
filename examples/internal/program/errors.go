package program

import (
	"context"
	"errors"
	"fmt"

	"github.com/ferrycomm/ferry/comm"
)

// SharedError is an error that all ranks have at the same point, so that they
// can stop in good order while one of them prints it. Any other error leaves
// comm.Run, which ends the ranks that would wait for this one.
type SharedError struct{ error }

// Unwrap returns the cause.
func (e SharedError) Unwrap() error { return e.error }

// SharedErrorf is fmt.Errorf for an error that every rank makes.
func SharedErrorf(format string, args ...any) error {
	return SharedError{fmt.Errorf(format, args...)}
}

// FromConstructor marks the error of a constructor or Bind as shared if it names
// a rank, as those fail on every rank.
func FromConstructor(err error) error {
	if errors.As(err, new(*comm.RankError)) && !errors.Is(err, comm.ErrAborted) {
		return SharedError{err}
	}
	return err
}

// Agree gives every rank the error of the lowest rank that has one. It is collective.
func Agree(ctx context.Context, c *comm.Comm, mine error) error {
	err := c.Agree(ctx, mine)
	if blamed := new(*comm.RankError); errors.As(err, blamed) && !errors.Is(err, comm.ErrAborted) {
		return SharedError{(*blamed).Err}
	}
	return err
}
