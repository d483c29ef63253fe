//go:build linux && cgo

package main

// #include "twins.h"
import "C"

import (
	"cmp"
	"context"

	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/fault"
)

type exchangeObject struct {
	anchored
	exchange *distributor.Exchange
	loan     loan
}

func (*exchangeObject) kind() string     { return "exchange" }
func (x *exchangeObject) close() error   { return cmp.Or(x.exchange.Close(), x.loan.end(), x.drop()) }
func (x *exchangeObject) String() string { return x.exchange.String() }

// round is bridge, which must not draw the home stream into a capture.
func (x *exchangeObject) round(ctx context.Context, halves half, run func(context.Context) error) error {
	if caller := x.caller.Load(); caller != x.home {
		if err := caller.Uncaptured(); err != nil {
			return err
		}
	}
	return x.bridge(ctx, halves, run)
}

//export goExchangeRun
func goExchangeRun(h handle) C.int {
	return on(h, func(ctx context.Context, x *exchangeObject) error { return x.round(ctx, whole, x.exchange.Do) })
}

//export goExchangeStart
func goExchangeStart(h handle) C.int {
	return on(h, func(ctx context.Context, x *exchangeObject) error {
		return x.round(ctx, starts, func(context.Context) error { return x.exchange.Start() })
	})
}

//export goExchangeWait
func goExchangeWait(h handle) C.int {
	return on(h, func(ctx context.Context, x *exchangeObject) error { return x.round(ctx, ends, x.exchange.Wait) })
}

//export goExchangeTest
func goExchangeTest(h handle, ended *C.int) C.int {
	return on(h, func(ctx context.Context, x *exchangeObject) error {
		return x.round(ctx, ends, func(context.Context) error { return test(ended, x.exchange.Test) })
	})
}

func (x *exchangeObject) messages(side C.int) ([]distributor.Message, error) {
	list, err := pick(side, x.exchange.Recvs, x.exchange.Sends)
	return list(), err
}

//export goExchangeMessages
func goExchangeMessages(h handle, side C.int, count *C.int) C.int {
	return on(h, func(_ context.Context, x *exchangeObject) error {
		all, err := x.messages(side)
		return cmp.Or(err, put("count", count, C.int(len(all))))
	})
}

//export goExchangeMessage
func goExchangeMessage(h handle, side, index C.int, out *C.ferry_message) C.int {
	return on(h, func(_ context.Context, x *exchangeObject) error {
		all, err := x.messages(side)
		if err := cmp.Or(err, sized("message", out)); err != nil {
			return err
		}
		if index < 0 || int(index) >= len(all) {
			return fault.Invalid("the index is %d, but there are %d messages", index, len(all))
		}
		m := all[index]
		out.rank, out.route, out.bytes = C.int32_t(m.Rank), C.int32_t(m.Route), C.int64_t(m.Bytes)
		putText(&out.reason, m.Reason)
		return nil
	})
}
