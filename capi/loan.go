//go:build linux && cgo

package main

// #include "twins.h"
import "C"

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/mem"
)

// loan is the arrays of an exchange, a task or a request. It has them counted as Ferry's own
// allocations are, and so learns when the last round, kernel, graph and peer has let go of them.
type loan struct {
	blocks []*mem.Block
	out    atomic.Int32
	handle handle
}

// loans holds, by its handle, each loan that has arrays out.
var loans sync.Map

// add takes a view into the loan, which may be nil.
func (l *loan) add(v mem.View) erased {
	if l != nil {
		l.blocks = append(l.blocks, v.Block)
		l.out.Add(1)
		v.Block.OnFree(l.giveBack)
	}
	return as[byte](v)
}

func (l *loan) giveBack() {
	if l.out.Add(-1) == 0 {
		loans.Delete(l.handle)
	}
}

// issue is that function, for the object that has the loan.
func (l *loan) issue(out *handle, o object) error {
	err := issue(out, o)
	if err == nil && len(l.blocks) > 0 {
		l.handle = *out
		loans.Store(l.handle, l)
	}
	return err
}

// end gives the arrays back, as soon as nothing uses them.
func (l *loan) end() (err error) {
	for _, b := range l.blocks {
		err = errors.Join(err, b.Free())
	}
	return err
}

//export goInUse
func goInUse(h handle, inUse *C.int) C.int {
	return call(func(context.Context) error {
		if _, err := lookUp(h, "handle"); errors.Is(err, fault.ErrInvalid) {
			return err
		}
		_, out := loans.Load(h)
		return put("in_use", inUse, truth(out))
	})
}
