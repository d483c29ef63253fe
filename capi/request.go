//go:build linux && cgo

package main

// #include "twins.h"
import "C"

import (
	"cmp"
	"context"

	"github.com/ferrycomm/ferry/comm"
)

type requestObject struct {
	request *comm.Request
	streams *streams
	loan    loan
}

func (*requestObject) kind() string   { return "request" }
func (r *requestObject) close() error { return cmp.Or(r.loan.end(), r.streams.drop()) }

// issue gives out the handle of a request, unless its start has failed.
func (r *requestObject) issue(out *handle, s *streams, failure error) error {
	if failure != nil {
		return failure
	}
	r.streams = s.retain()
	return r.loan.issue(out, r)
}

func test(out *C.int, poll func() (bool, error)) error {
	if err := present("ended", out); err != nil {
		return err
	}
	ended, err := poll()
	*out = truth(ended)
	return err
}

//export goRequestWait
func goRequestWait(h handle) C.int {
	return on(h, func(ctx context.Context, r *requestObject) error { return r.request.Wait(ctx) })
}

//export goRequestTest
func goRequestTest(h handle, ended *C.int) C.int {
	return on(h, func(_ context.Context, r *requestObject) error { return test(ended, r.request.Test) })
}
