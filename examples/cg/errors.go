package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/op"
)

// sharedError is an error that all ranks have at the same point, so that they
// can stop in good order while one of them prints it. Any other error leaves
// comm.Run, which ends the ranks that would wait for this one.
type sharedError struct{ error }

func (e sharedError) Unwrap() error { return e.error }

func sharedErrorf(format string, args ...any) error {
	return sharedError{fmt.Errorf(format, args...)}
}

// fromConstructor marks the error of a constructor or Bind as shared if it names
// a rank, as those fail on every rank.
func fromConstructor(err error) error {
	if errors.As(err, new(*comm.RankError)) && !errors.Is(err, comm.ErrAborted) {
		return sharedError{err}
	}
	return err
}

// agree gives every rank the error of the lowest rank that has one. It is collective.
func agree(ctx context.Context, c *comm.Comm, mine error) error {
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
	return sharedErrorf("%s", message)
}
