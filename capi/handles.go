//go:build linux && cgo

package main

// #include "twins.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/ferrycomm/ferry/internal/fault"
)

// object is what a handle stands for.
type object interface {
	// kind names the type, so it must work on nil.
	kind() string
	close() error
}

// A handle is a serial number, which is never used again. No address is as high as the first.
const firstHandle handle = 0xfe << 56

var handles = struct {
	sync.RWMutex
	open map[handle]object
	next handle
}{open: map[handle]object{}, next: firstHandle}

// issue gives the caller a handle for an object, or else closes that.
func issue(out *handle, o object) error {
	if err := present("the pointer for the new "+o.kind(), out); err != nil {
		return errors.Join(err, o.close())
	}
	handles.Lock()
	defer handles.Unlock()
	*out = handles.next
	handles.open[*out] = o
	handles.next++
	return nil
}

// lookUp returns the object of an open handle. The noun goes into the error.
func lookUp(h handle, noun string) (object, error) {
	handles.RLock()
	o, next := handles.open[h], handles.next
	handles.RUnlock()
	switch {
	case o != nil:
		return o, nil
	case h == 0:
		return nil, fault.Invalid("the %s is NULL", noun)
	case h >= firstHandle && h < next:
		return nil, fault.Closed(noun)
	}
	return nil, fault.Invalid("the %s is %#x, which Ferry has never returned", noun, uintptr(h))
}

// find returns the object of an open handle of one kind.
func find[T object](h handle) (found T, err error) {
	o, err := lookUp(h, found.kind())
	if err != nil {
		return found, err
	}
	found, ok := o.(T)
	if !ok {
		return found, fault.Invalid("the %s is a handle of another kind: %s", found.kind(), o.kind())
	}
	return found, nil
}

// onAny is on for a twin that takes every kind of handle whose object is a T.
func onAny[T any](h handle, body func(context.Context, T) error) C.int {
	return call(func(ctx context.Context) error {
		o, err := lookUp(h, "handle")
		if err != nil {
			return err
		}
		able, ok := o.(T)
		if !ok {
			return fault.Invalid("the handle is of a kind that this call does not take: %s", o.kind())
		}
		return body(ctx, able)
	})
}

//export goClose
func goClose(h handle) C.int {
	return call(func(context.Context) error {
		if _, err := lookUp(h, "handle"); h != 0 && errors.Is(err, fault.ErrInvalid) {
			return err
		}
		handles.Lock()
		o := handles.open[h]
		delete(handles.open, h)
		handles.Unlock()
		if o == nil {
			return nil
		}
		return o.close()
	})
}

//export goDescribe
func goDescribe(h handle, text **C.const_char) C.int {
	return onAny(h, func(_ context.Context, o fmt.Stringer) error {
		if err := present("text", text); err != nil {
			return err
		}
		putText(text, o.String())
		return nil
	})
}
