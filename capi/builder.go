//go:build linux && cgo

package main

// #include "twins.h"
import "C"

import (
	"cmp"
	"context"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/mem"
	"github.com/ferrycomm/ferry/internal/plan"
)

// builder reads the arguments of a constructor. The ranks then agree that none has found one wrong, and only then call Go's.
type builder struct {
	ctx     context.Context
	stream  *device.Stream
	options []distributor.Option
	plan    planObject
	failure error
}

// making is the call of Go's constructor. If it returns a plan with an error, that plan is closed.
type making func() (*distributor.Plan, error)

// agreeing names that agreement, for a rank that is in another call.
const agreeing = "a constructor"

func (b *builder) fail(err error) { b.failure = cmp.Or(b.failure, err) }

// agree ends the step that plan.Begin or plan.Derive has begun. It fails on all ranks if any has.
func (b *builder) agree(step *plan.Builder, err error) error {
	if err != nil {
		return err
	}
	step.Fail(b.failure)
	_, err = step.RunView(b.ctx, func(context.Context) (mem.View, error) { return mem.View{}, nil })
	return err
}

func (b *builder) agreeOn(c *comm.Comm) error {
	return b.agree(plan.Begin[plan.Option](agreeing, (*group.Comm)(c), nil))
}

func (b *builder) finish(build making, made *handle, s *streams) (err error) {
	b.plan.owner, err = build()
	if err != nil {
		return cmp.Or(err, b.plan.owner.Close())
	}
	return b.plan.issue(made, s)
}

// construct is the twin of a constructor on a Comm.
func construct(h handle, o *options, made *handle, read func(*builder, *comm.Comm) making) C.int {
	return on(h, func(ctx context.Context, c *commObject) error {
		b := &builder{ctx: ctx, stream: c.stream(), failure: present("the pointer for the new plan", made)}
		b.fail(b.readOptions(o))
		build := read(b, c.get())
		if err := b.agreeOn(c.get()); err != nil {
			return err
		}
		return b.finish(build, made, c.streams)
	})
}

// derive is the twin of a constructor on a plan.
func derive(h handle, made *handle, read func(*builder, *distributor.Plan) making) C.int {
	return on(h, func(ctx context.Context, p *planObject) error {
		b := &builder{ctx: ctx, stream: p.stream(), failure: present("the pointer for the new plan", made)}
		b.plan.firstSlot = p.firstSlot
		build := read(b, p.get())
		if err := b.agree(plan.Derive(agreeing, (*plan.Plan)(p.get()))); err != nil {
			return err
		}
		return b.finish(build, made, p.streams)
	})
}

//export goRefuse
func goRefuse(h handle, reason *C.const_char) C.int {
	err := cmp.Or(present("the reason", reason), fault.Invalid("%s", C.GoString(reason)))
	if h == 0 {
		return fail(err)
	}
	refuse := func(b *builder) making {
		b.fail(err)
		return nil
	}
	if _, notPlan := find[*planObject](h); notPlan == nil {
		return derive(h, new(handle), func(b *builder, _ *distributor.Plan) making { return refuse(b) })
	}
	return construct(h, nil, new(handle), func(b *builder, _ *comm.Comm) making { return refuse(b) })
}

func (b *builder) readOptions(o *options) error {
	if o == nil {
		return nil
	}
	if err := sized("options", o); err != nil {
		return err
	}
	sendType, err := enum[distributor.SendType]("the send type", o.send_type, C.FERRY_SEND_TUNED)
	b.options = []distributor.Option{distributor.WithSendType(sendType)}
	if sendType == C.FERRY_SEND_TUNED {
		b.options[0] = distributor.WithTuning()
	}
	if o.allow_missing != 0 {
		b.options = append(b.options, distributor.AllowMissing())
	}
	b.plan.firstSlot = int64(o.base)
	return cmp.Or(err, checkBase(o.base))
}

func checkBase(base C.int64_t) error {
	if base != 0 && base != 1 {
		return fault.Invalid("the base is %d, but must be 0 or 1", base)
	}
	return nil
}

// need returns the object of a handle, or nil after a failure.
func need[T object](b *builder, h handle) T {
	o, err := find[T](h)
	b.fail(err)
	return o
}

func (b *builder) list(name string, a *array) buffers.View[int64] {
	list, err := readList(b.ctx, b.stream, name, a, 0)
	b.fail(err)
	return list
}

// slots is list for numbers that count from the base.
func (b *builder) slots(name string, a *array) buffers.View[int64] {
	list, err := readList(b.ctx, b.stream, name, a, b.plan.firstSlot)
	b.fail(err)
	return list
}

func (b *builder) download(list buffers.View[int64]) []int64 {
	values, err := buffers.Download(b.ctx, b.stream, list)
	b.fail(err)
	return values
}

// values is list on the host.
func (b *builder) values(name string, a *array) []int64 { return b.download(b.list(name, a)) }

// expect checks a list that will get n results.
func (b *builder) expect(name string, a *array, n int) {
	_, err := resultView(b.stream, name, a, n)
	b.fail(err)
}
