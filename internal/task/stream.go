package task

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/kernels"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/sched"
)

// stream is a rank's tasks on one stream. They fail together, since one's bad data would be the next one's source.
// It implements gpu.Watcher.
type stream struct {
	*gpu.Stream
	rank *Rank
	id   uint64 // that of its first task
	// side takes the rounds that overlap the solver's kernels.
	side *gpu.Stream
	// abortWord is pinned, and failedWord on the device: see kernels.Watch.
	abortWord, failedWord gpu.Addr
	own                   sched.Holds

	// callMu keeps the user's calls apart. It guards the next group of fields, and is held across calls of CUDA.
	callMu sync.Mutex
	// open holds the tasks whose rounds have been started and not waited for, and unlaunched those of them that await a meeting.
	open, unlaunched []*member
	recording        *replay    // for the graph that is being captured
	launches         []graphEnd // of graphs, whose transfers by NCCL may be unfinished

	usesNCCL atomic.Bool
	stray    atomic.Bool // the side stream may have a round that the stream has not joined

	members       []*member // until they are released
	err           error
	told, aborted bool
}

// streamOf returns the rank's state for a stream, with m among its members.
func (r *Rank) streamOf(on *gpu.Stream, m *member) (*stream, error) {
	var fresh *stream
	for {
		r.mu.Lock()
		s := r.streams[on]
		if s == nil && fresh != nil {
			s, fresh = fresh, nil
			r.streams[on] = s
			on.Watch(s, true)
		}
		if s != nil {
			err := s.err
			if err == nil {
				s.members = append(s.members, m)
				m.stream, r.members[m.id] = s, m
			}
			_ = s.takeFailure()
			r.mu.Unlock()
			return s, errors.Join(err, fresh.free())
		}
		r.mu.Unlock()
		fresh = &stream{Stream: on, rank: r, id: m.id}
		if err := fresh.allocate(); err != nil {
			return nil, errors.Join(err, fresh.free())
		}
	}
}

func (s *stream) allocate() error {
	if err := s.own.Stream(s.Stream); err != nil || s.Context() == nil {
		return err
	}
	c, pool := s.Context(), s.rank.Router.Pool
	pinned, err := s.own.Scratch(pool, gpu.Pinned, 4)
	if err != nil {
		return err
	}
	device, err := s.own.Scratch(pool, gpu.OnDevice, 8)
	if err != nil {
		return err
	}
	s.abortWord, s.failedWord = pinned.Addr, device.Addr
	word(s.abortWord).Store(0)
	if err := c.Write(s.failedWord.Dev, make([]byte, 8)); err != nil {
		return err
	}
	side, err := c.InternalStream()
	if err != nil {
		return err
	}
	s.side = side
	// A stream's first launch may wait for the kernels of other streams, so it must not be one that they wait for.
	nothing := move.Bytes(make([]kernels.Round, 1))
	return cmp.Or(c.Launch(s.Handle(), c.Round, grid(1), nothing), c.Launch(side.Handle(), c.Round, grid(1), nothing))
}

// free releases a stream, which may be nil, once its last member has been released.
func (s *stream) free() (err error) {
	if s == nil {
		return nil
	}
	if s.side != nil {
		err = s.Context().DestroyStream(s.side.Handle())
	}
	s.own.Release()
	return err
}

func word(a gpu.Addr) *atomic.Uint32 { return (*atomic.Uint32)(a.Host) }

// Failure implements gpu.Watcher.
func (s *stream) Failure() error {
	defer s.rank.startedProxy.Load().runInline()
	s.rank.mu.Lock()
	defer s.rank.mu.Unlock()
	for _, m := range s.members {
		m.checkPeers(m.lastQueued())
	}
	return s.takeFailure()
}

// Broken implements gpu.Watcher.
func (s *stream) Broken(err error) {
	s.rank.mu.Lock()
	defer s.rank.mu.Unlock()
	s.abort(s.rank.blameSelf(err))
}

// Progress implements gpu.Watcher.
func (s *stream) Progress() {
	s.rank.startedProxy.Load().runInline()
	if e := s.rank.Router.Engine; e.TryLock() { // or else another goroutine is at it
		e.Unlock()
		_, _ = e.Test(func() bool { return false }) // its calls report their own errors
	}
}

// takeFailure returns the stream's failure to the user.
func (s *stream) takeFailure() error {
	s.told = s.err != nil
	s.retire()
	return s.err
}

// retire takes the state off the stream once it has nothing more to say. Later tasks start afresh.
func (s *stream) retire() {
	over := s.err == nil && len(s.members) == 0 ||
		s.told && !slices.ContainsFunc(s.members, func(m *member) bool { return m.users > 0 })
	if over && s.rank.streams[s.Stream] == s {
		delete(s.rank.streams, s.Stream)
		s.Watch(s, false)
	}
}

// fail stops the stream's tasks. The rounds that are queued still run as far as they can, as peers may need them.
func (s *stream) fail(err error) {
	if s.err != nil {
		return
	}
	s.err = err
	for _, m := range s.members {
		m.dropOrder()
		m.stop(err)
	}
}

// running reports whether the stream may have rounds of the member that have yet to run.
func (m *member) running() bool { return m.stage != making && m.stage < drained && m.OnHost == nil }

// abort fails the stream, and ends all its waits. Peers can see that before any can get bad data.
func (s *stream) abort(err error) {
	if s.aborted {
		return
	}
	s.aborted = true
	s.fail(err)
	for _, m := range s.members {
		if !m.running() {
			continue
		}
		if m.awaitsNCCL() || m.nccl != nil && len(m.foreign) > 0 {
			m.nccl.Abort(err)
		}
	}
	for _, m := range s.members {
		if !m.running() {
			continue
		}
		m.report.Lost = m.nccl != nil && m.nccl.Err() != nil
		m.publish(m.team.completed(), s.err)
		for _, mate := range m.meeting.members {
			if mate.running() {
				mate.stream.abort(err)
			}
		}
	}
	if s.abortWord.Host != nil && len(s.members) > 0 {
		word(s.abortWord).Store(1)
	}
	for _, m := range s.members {
		if m.running() {
			m.page.release()
		}
	}
}
