package program

import (
	"context"
	"errors"
	"fmt"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/op"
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
	root, text := c.Size(), ""
	if mine != nil {
		root, text = c.Rank(), mine.Error()
	}
	root, err := comm.AllreduceValue(ctx, c, root, op.Min)
	if err != nil || root == c.Size() {
		return err
	}
	length, err := comm.BcastValue(ctx, c, len(text), root)
	if err != nil {
		return err
	}
	message := make([]byte, length)
	copy(message, text)
	view, err := buffers.Of(message)
	if err != nil {
		return err
	}
	if err := comm.Bcast(ctx, c, view, root); err != nil {
		return err
	}
	return SharedErrorf("%s", message)
}
