//go:build linux && cgo

package main

// #include "twins.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/sys/spin"
)

// call runs the body of a twin, and returns the code of its error or panic.
func call(body func(context.Context) error) (code C.int) {
	w := waits.Get().(*wait)
	defer func() {
		*w = wait{}
		waits.Put(w)
		if r := recover(); r != nil {
			code = fail(fmt.Errorf("panic: %v\n\n%s", r, debug.Stack()))
		}
	}()
	if err := body(w); err != nil {
		return fail(err)
	}
	return C.FERRY_OK
}

// on is call for a twin whose first argument is a handle.
func on[T object](h handle, body func(context.Context, T) error) C.int {
	return call(func(ctx context.Context) error {
		o, err := find[T](h)
		if err != nil {
			return err
		}
		return body(ctx, o)
	})
}

// codes is in order of precedence, as an error may be of several kinds.
var codes = [...]struct {
	kind error
	code C.int
}{
	{fault.ErrAborted, C.FERRY_ERR_ABORTED},
	{fault.ErrMismatch, C.FERRY_ERR_MISMATCH},
	{errInterrupted, C.FERRY_ERR_INTERRUPTED},
	{context.DeadlineExceeded, C.FERRY_ERR_TIMEOUT},
	{fault.ErrManaged, C.FERRY_ERR_MANAGED},
	{fault.ErrNoMemory, C.FERRY_ERR_NO_MEMORY},
	{fault.ErrNoGPU, C.FERRY_ERR_NO_GPU},
	{fault.ErrRoute, C.FERRY_ERR_ROUTE},
	{fault.ErrClosed, C.FERRY_ERR_CLOSED},
	{fault.ErrInvalid, C.FERRY_ERR_INVALID},
	{errors.ErrUnsupported, C.FERRY_ERR_UNSUPPORTED},
}

// fail keeps an error as the thread's last, and returns its code. The name of the C function will take the place of Go's.
func fail(err error) C.int {
	rank := -1
	if blamed := new(*fault.RankError); errors.As(err, blamed) {
		rank = (*blamed).Rank
	}
	C.thread_fail(C.CString(fault.Unnamed(err).Error()), C.int(rank))
	return codeOf(err)
}

func codeOf(err error) C.int {
	for _, c := range codes {
		if errors.Is(err, c.kind) {
			return c.code
		}
	}
	return C.FERRY_ERR_OTHER
}

// lastFailure returns what ferry_error_message and ferry_error_rank do.
func lastFailure() (string, int) {
	return C.GoString(C.ferry_error_message()), int(C.ferry_error_rank())
}

// putText stores a copy of a text, which lasts until the thread's next. C does the store, so that the collector never sees the old value.
func putText(out **C.const_char, text string) { C.thread_keep(out, C.CString(text)) }

// wait is the context of a call, which the function of ferry_set_interrupt can end. Ferry's waits
// poll Err on the caller's goroutine, so it needs no other, and a hand-off would cost 10 us.
type wait struct {
	polls int
	asked time.Duration
	err   error
}

const (
	clockEvery = 16 // polls
	askEvery   = 50 * time.Millisecond
)

var (
	waits          = sync.Pool{New: func() any { return new(wait) }}
	errInterrupted = fault.New(context.Canceled, "the wait was interrupted")
)

func (*wait) Deadline() (time.Time, bool) { return time.Time{}, false }
func (*wait) Done() <-chan struct{}       { return nil }
func (*wait) Value(any) any               { return nil }

func (w *wait) Err() error {
	w.polls++
	if w.polls%clockEvery == 0 && w.err == nil {
		w.ask(spin.Now())
	}
	return w.err
}

func (w *wait) ask(now time.Duration) {
	switch {
	case w.asked == 0:
		w.asked = now
	case now-w.asked >= askEvery:
		w.asked = now
		if C.thread_interrupted() != 0 {
			w.err = errInterrupted
		}
	}
}
