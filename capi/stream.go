//go:build linux && cgo

package main

// #include "twins.h"
import "C"

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
)

// streams is what all handles of one world share: its device, and the program's streams there.
type streams struct {
	// own is the world's stream. It takes the tasks that are made on the default stream, which no capture could reach.
	own      *gpu.Stream
	standard *gpu.Stream // the default stream
	release  func() error
	users    atomic.Int64

	mu      sync.Mutex
	adopted map[uintptr]*gpu.Stream
}

// newStreams returns streams with no user yet. It calls release after the last.
func newStreams(own *device.Stream, release func() error) (*streams, error) {
	s := &streams{own: (*gpu.Stream)(own), release: release, adopted: map[uintptr]*gpu.Stream{}}
	var err error
	s.standard, err = s.adopt(0)
	return s, err
}

func (s *streams) device() *gpu.Device { return s.own.Device() }

// legacyStream is cudaStreamLegacy, which is another name for the default stream.
const legacyStream = 1

// adopt returns the one Stream of a CUstream.
func (s *streams) adopt(stream uintptr) (*gpu.Stream, error) {
	if stream == legacyStream {
		stream = 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.adopted[stream] == nil {
		adopted, err := s.device().AdoptStream(stream)
		if err != nil {
			return nil, err
		}
		s.adopted[stream] = adopted
	}
	return s.adopted[stream], nil
}

// forTasks returns the stream that a task runs on, given the one that it is made on.
func (s *streams) forTasks(made *device.Stream) *device.Stream {
	if (*gpu.Stream)(made) == s.standard && s.own.Context() != nil {
		return (*device.Stream)(s.own)
	}
	return made
}

func (s *streams) retain() *streams {
	s.users.Add(1)
	return s
}

func (s *streams) drop() (err error) {
	if s.users.Add(-1) > 0 {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, adopted := range s.adopted {
		err = errors.Join(err, adopted.Close())
	}
	return errors.Join(err, s.release())
}

// sync waits for a stream, and reports whether a task that follows it has failed.
func (s *streams) sync(ctx context.Context, stream *gpu.Stream) error {
	err := stream.Sync(ctx)
	if stream == s.standard {
		err = cmp.Or(s.own.Failure(), err)
	}
	return err
}

// streamed is an object that is on a stream.
type streamed interface {
	setStream(stream uintptr) error
	sync(context.Context) error
}

//export goSetStream
func goSetStream(h handle, stream C.uintptr_t) C.int {
	return onAny(h, func(_ context.Context, o streamed) error { return o.setStream(uintptr(stream)) })
}

//export goSync
func goSync(h handle) C.int {
	return onAny(h, func(ctx context.Context, o streamed) error { return o.sync(ctx) })
}

// movable is a Comm or a plan, which Go can put on another stream.
type movable[T any] interface {
	*T
	WithStream(*device.Stream) (*T, error)
}

// moving is the streamed part of such an object.
type moving[T any, P movable[T]] struct {
	*streams
	// base is on the default stream, which unlike the program's is never destroyed or captured.
	base    P
	current atomic.Pointer[onStream[T]]
}

type onStream[T any] struct {
	value  *T
	stream *gpu.Stream
}

func (m *moving[T, P]) init(s *streams, value P, stream *gpu.Stream) (err error) {
	m.base, err = value.WithStream((*device.Stream)(s.standard))
	if err == nil {
		err = m.moveTo(stream)
	}
	if err == nil {
		m.streams = s.retain()
	}
	return err
}

func (m *moving[T, P]) moveTo(stream *gpu.Stream) error {
	moved, err := m.base.WithStream((*device.Stream)(stream))
	if err == nil {
		m.current.Store(&onStream[T]{moved, stream})
	}
	return err
}

// get returns the Comm or plan, on its stream.
func (m *moving[T, P]) get() *T { return m.current.Load().value }

func (m *moving[T, P]) stream() *device.Stream { return (*device.Stream)(m.current.Load().stream) }

func (m *moving[T, P]) setStream(stream uintptr) error {
	s, err := m.adopt(stream)
	if err != nil {
		return err
	}
	return m.moveTo(s)
}

func (m *moving[T, P]) sync(ctx context.Context) error {
	return m.streams.sync(ctx, m.current.Load().stream)
}

// anchored is the streamed part of an exchange or a task. That stays on its home stream, which events join to the caller's.
type anchored struct {
	*streams
	home   *gpu.Stream
	caller atomic.Pointer[gpu.Stream]
}

func (a *anchored) init(s *streams, home, caller *device.Stream) {
	a.streams, a.home = s.retain(), (*gpu.Stream)(home)
	a.caller.Store((*gpu.Stream)(caller))
}

func (a *anchored) setStream(stream uintptr) error {
	s, err := a.adopt(stream)
	if err == nil {
		a.caller.Store(s)
	}
	return err
}

func (a *anchored) sync(ctx context.Context) error {
	err := a.caller.Load().Sync(ctx)
	return cmp.Or(a.home.Failure(), err)
}

// half is a set of the two halves of a round.
type half uint8

const (
	starts half = 1 << iota
	ends
	whole = starts | ends
)

// bridge runs halves of a round on the home stream, as if they were on the caller's.
func (a *anchored) bridge(ctx context.Context, halves half, run func(context.Context) error) error {
	caller := a.caller.Load()
	if caller == a.home {
		return run(ctx)
	}
	if caller.Uncaptured() == nil && a.home.Uncaptured() != nil {
		return fault.Invalid("the stream that this was made on is being captured, but the stream that it is called on is not")
	}
	if halves&starts != 0 {
		if err := a.home.Follow(caller); err != nil {
			return err
		}
	}
	err := run(ctx)
	if halves&ends != 0 || err != nil { // a capture must be joined again in any case
		err = cmp.Or(err, caller.Follow(a.home))
	}
	return err
}
