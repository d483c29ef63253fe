package distributor

import (
	"context"
	"errors"
	"slices"
	"unsafe"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/exchange"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/mem"
	"github.com/ferrycomm/ferry/op"
)

// Field is a pair of views of any element type, and an op. Make one with [Pair] or [FetchPair].
type Field struct{ field exchange.Field }

func erase[T any](v buffers.View[T]) mem.View { return mem.Erase(mem.Typed[T](v)) }

// Pair returns the field that combines src into dst with o.
func Pair[T any](dst, src buffers.View[T], o op.Op) Field {
	return Field{exchange.Field{Dst: erase(dst), Src: erase(src), Op: o}}
}

// On returns the field that follows p in place of the plan of its call, in the same messages: one for
// each rank that any of the fields' plans has edges with. It is local. The two plans are of one Comm, and all
// ranks put the same fields on the same plans. The call counts in the order and the traffic of its own plan.
// Whatever the send type, messages then go straight to their ranks.
func (f Field) On(p *Plan) Field {
	f.field.On = new(exchange.Plan)
	if !p.isNil() {
		*f.field.On = p.plan()
	}
	return f
}

// Narrow returns the field whose float64s travel as float32s, and complex128s as complex64s. It is
// local, and all ranks narrow the same fields. Every item that follows an edge is rounded, within a rank too,
// so the result does not depend on the number of ranks. Items combine at full width, and src does not change.
// Any other element type, or a plan from [FromShared], is an error of the call.
func (f Field) Narrow() Field {
	f.field.Narrow = true
	return f
}

func unwrap(fields []Field) []exchange.Field {
	return unsafe.Slice((*exchange.Field)(unsafe.Pointer(unsafe.SliceData(fields))), len(fields))
}

func (p *Plan) checkRunnable() error {
	if err := p.check(); err != nil {
		return err
	}
	return p.plan().Comm.Stream().Uncaptured()
}

// These are looked up once, as that would slow a small exchange.
var (
	do       = endpoint.NameOf("distributor: Do")
	doAll    = endpoint.NameOf("distributor: DoAll")
	start    = endpoint.NameOf("distributor: Start")
	startAll = endpoint.NameOf("distributor: StartAll")
	apply    = endpoint.NameOf("distributor: Apply")
)

func (p *Plan) start(name endpoint.Name, fields []Field) (*comm.Request, error) {
	if err := p.checkRunnable(); err != nil {
		return nil, fault.In(name.Text(), err)
	}
	r, err := exchange.Once(p.plan(), name, unwrap(fields), nil).Start()
	return (*comm.Request)(r), err
}

func (p *Plan) do(ctx context.Context, name endpoint.Name, failure error, fields []Field) error {
	if err := p.checkRunnable(); err != nil {
		return fault.In(name.Text(), err)
	}
	if err := exchange.Once(p.plan(), name, unwrap(fields), failure).Run(ctx); err != nil {
		return p.plan().Comm.Blame(name.Text(), err)
	}
	return nil
}

// Do combines the items of src into the slots of dst along the plan's edges. It
// is collective. If the context ends the wait, the rank gives the exchange up: dst is
// unspecified, both views are free, and the rank is out of step on the plan, as package
// comm describes. To wait again instead, use [Start].
func Do[T any](ctx context.Context, p *Plan, dst, src buffers.View[T], o op.Op) error {
	return p.do(ctx, do, nil, []Field{Pair(dst, src, o)})
}

// Start starts what [Do] does, without waiting for a peer. It is collective.
// Until the request ends, src's slots on edges must not change, and dst's must
// not be used. A wrong view is an error from Wait.
func Start[T any](p *Plan, dst, src buffers.View[T], o op.Op) (*comm.Request, error) {
	return p.start(start, []Field{Pair(dst, src, o)})
}

// DoAll is [Do] for several fields, of any types and in any spaces, in one
// message for each peer. It is collective. No slot is written by two fields.
func DoAll(ctx context.Context, p *Plan, fields ...Field) error {
	return p.do(ctx, doAll, nil, fields)
}

// StartAll is [Start] for several fields, as in [DoAll]. It is collective.
func StartAll(p *Plan, fields ...Field) (*comm.Request, error) {
	return p.start(startAll, fields)
}

// Apply is [Do] with op.Replace into a new row-major view, in src's space and with
// src's values an item. It is collective. Slots that no edge reaches are zero.
// Release the view with Free.
func Apply[T any](ctx context.Context, p *Plan, src buffers.View[T]) (buffers.View[T], error) {
	if err := p.checkRunnable(); err != nil {
		return buffers.View[T]{}, fault.In(apply.Text(), err)
	}
	var dst buffers.View[T]
	made, err := p.allocate(erase(src))
	if err == nil {
		dst = buffers.View[T](mem.As[T](made))
	}
	if err := p.do(ctx, apply, err, []Field{Pair(dst, src, op.Replace)}); err != nil {
		return buffers.View[T]{}, errors.Join(err, dst.Free())
	}
	return dst, nil
}

// allocate returns a zeroed destination for src.
func (p *Plan) allocate(src mem.View) (mem.View, error) {
	item, err := p.plan().Src().Values(&src, "src")
	if err != nil {
		return mem.View{}, err
	}
	dst, bytes, err := mem.Shaped(src.Elem, slices.Concat(p.plan().Dst().Shape, item))
	if err == nil {
		dst.Block, err = mem.Allocate(p.plan().Comm.Stream(), src.Block.Space, bytes)
	}
	return dst, err
}
