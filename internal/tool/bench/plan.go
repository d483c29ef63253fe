package bench

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"unsafe"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/tool/bench/report"
	"github.com/ferrycomm/ferry/op"
)

// The modes of running a plan.
const (
	bound    = "bound"   // Bind, on views from buffers.New
	inSlices = "slices"  // Bind, on Go slices
	unbound  = "unbound" // distributor.Do, on views from buffers.New
)

// planVariants returns the cases of some work in each mode that the device has.
func planVariants(work string, gpu bool) []variant {
	if gpu {
		return []variant{{work, bound}, {work, unbound}}
	}
	return []variant{{work, bound}, {work, inSlices}, {work, unbound}}
}

// payload returns the bytes that a plan brings to dst.
func payload[T any](p *distributor.Plan, dst buffers.View[T]) (bytes int) {
	var element T
	item := product(dst.Shape()[len(p.DstShape()):]) * int(unsafe.Sizeof(element))
	for _, peer := range p.Recvs() {
		bytes += peer.Count * item
	}
	return bytes
}

// bind returns an exchange that the session owns, and fills in its payload and routes. It is collective.
func bind[T any](
	ctx context.Context, s *session, p *distributor.Plan, dst, src buffers.View[T], o op.Op, r *report.Result,
) (*distributor.Exchange, error) {
	e, err := distributor.Bind(ctx, p, dst, src, o)
	if err != nil {
		return nil, err
	}
	s.own(e.Close)
	r.Bytes, r.Route = payload(p, dst), routesOf(s, e)
	return e, nil
}

// routesOf lists the routes of an exchange's receives.
func routesOf(s *session, e *distributor.Exchange) string {
	var routes []string
	for _, m := range e.Recvs() {
		if name := m.Route.String(); m.Rank != s.c.Rank() && !slices.Contains(routes, name) {
			routes = append(routes, name)
		}
	}
	return cmp.Or(strings.Join(routes, ","), "self")
}

// exchanger returns the call that runs a plan in a mode, and fills in its payload and routes. It is collective.
func exchanger[T any](
	ctx context.Context, s *session, p *distributor.Plan, mode string, dst, src buffers.View[T], r *report.Result,
) (func() error, error) {
	return combiner(ctx, s, p, mode, dst, src, op.Replace, r)
}

// combiner is exchanger with any op.
func combiner[T any](
	ctx context.Context, s *session, p *distributor.Plan, mode string, dst, src buffers.View[T], o op.Op, r *report.Result,
) (func() error, error) {
	// Only a bound exchange names its routes, so the unbound mode binds too, just to ask.
	e, err := bind(ctx, s, p, dst, src, o, r)
	switch {
	case err != nil:
		return nil, err
	case mode == unbound:
		return func() error { return distributor.Do(ctx, p, dst, src, o) }, e.Close()
	}
	return func() error { return e.Do(ctx) }, nil
}
