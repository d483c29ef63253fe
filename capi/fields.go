//go:build linux && cgo

package main

// #include "twins.h"
import "C"

import (
	"cmp"
	"context"
	"fmt"
	"unsafe"

	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/op"
)

// fields returns the fields of an exchange, whose arrays go into a loan unless that is nil.
// If they are wrong, or there is a failure already, they make the call fail on the peers too.
func (p *planObject) fields(l *loan, first *field, count C.int, failure error) []distributor.Field {
	all, err := p.readFields(l, first, int(count))
	if err := cmp.Or(failure, err); err != nil {
		return []distributor.Field{distributor.Pair(erased{}, refusal(err), op.Replace)}
	}
	return all
}

func (p *planObject) readFields(l *loan, first *field, count int) ([]distributor.Field, error) {
	if count <= 0 {
		return nil, fault.Invalid("there are no fields")
	}
	if err := sized("the first field", first); err != nil {
		return nil, err
	}
	all := make([]distributor.Field, count)
	for i := range all {
		var err error
		all[i], err = p.readField(l, (*field)(unsafe.Add(unsafe.Pointer(first), i*int(first.size))))
		if err != nil && count > 1 {
			err = fmt.Errorf("field %d: %w", i, err)
		}
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (p *planObject) readField(l *loan, given *field) (f distributor.Field, err error) {
	if err := sized("the field", given); err != nil {
		return f, err
	}
	views, err := pairOf(p.device(), given.dst, given.src, given.op, written)
	if err != nil {
		return f, err
	}
	dst, src := l.add(views.dst), l.add(views.src)
	f = distributor.Pair(dst, src, views.op)
	if given.fetched != nil {
		fetched, err := viewOf(p.device(), "fetched", given.fetched, written)
		if err == nil {
			err = sameType("fetched", &fetched, "src", &views.src)
		}
		if err != nil {
			return f, err
		}
		f = distributor.FetchPair(l.add(fetched), dst, src, views.op)
	}
	if h := handle(number(&given.on)); h != 0 {
		other, err := find[*planObject](h)
		if err != nil {
			return f, err
		}
		f = f.On(other.base)
	}
	if given.narrow != 0 {
		f = f.Narrow()
	}
	return f, nil
}

//export goRunFields
func goRunFields(h handle, fields *field, count C.int) C.int {
	return on(h, func(ctx context.Context, p *planObject) error {
		return distributor.DoAll(ctx, p.get(), p.fields(nil, fields, count, nil)...)
	})
}

//export goStartFields
func goStartFields(h handle, fields *field, count C.int, made *handle) C.int {
	return on(h, func(_ context.Context, p *planObject) (err error) {
		r := new(requestObject)
		r.request, err = distributor.StartAll(p.get(), p.fields(&r.loan, fields, count, present("the pointer for the new request", made))...)
		return r.issue(made, p.streams, err)
	})
}

//export goBindFields
func goBindFields(h handle, fields *field, count C.int, made *handle) C.int {
	return on(h, func(ctx context.Context, p *planObject) (err error) {
		x := new(exchangeObject)
		x.exchange, err = distributor.BindAll(ctx, p.get(), p.fields(&x.loan, fields, count, present("the pointer for the new exchange", made))...)
		if err != nil {
			return err
		}
		x.init(p.streams, p.stream(), p.stream())
		return x.loan.issue(made, x)
	})
}

//export goMakeTaskFields
func goMakeTaskFields(h handle, fields *field, count C.int, made *handle) C.int {
	return on(h, func(ctx context.Context, p *planObject) error {
		home := p.forTasks(p.stream())
		moved, err := p.get().WithStream(home)
		if err != nil {
			return err
		}
		t := new(taskObject)
		t.task, err = distributor.NewTask(ctx, moved, p.fields(&t.loan, fields, count, present("the pointer for the new task", made))...)
		if err != nil {
			return err
		}
		t.init(p.streams, home, p.stream())
		return t.loan.issue(made, t)
	})
}
