package task

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
)

// A member's memory may be mapped by its peers, and a free must not come before their unmapping. So it
// goes through the stages below, on one of two paths.
//
// While the world lives, closing a task ends its member, and the user's later calls Tidy it onwards. That never waits.
//
// When the world ends, what is left goes in three steps, and all ranks finish each before any starts the next:
// Leave tells the peers the final rounds, Detach waits for the streams and unmaps, and Free releases.

// stage is how far a member is in its life. From ended on, Tidy moves it on, in the user's calls, since that takes CUDA.
type stage uint8

const (
	making stage = iota
	live
	ended    // it queues no more rounds
	fenced   // its tail follows the last of them
	drained  // they have run
	detached // it has unmapped its peers' memory, and waits for them to do the same
	released
)

// drop ends one use of the member.
func (m *member) drop() {
	r := m.rank
	r.mu.Lock()
	m.users--
	if m.users == 0 && m.stage != released {
		r.ending.Add(1)
	}
	m.endIfUnused()
	m.stream.retire()
	r.mu.Unlock()
	if m.stream.Uncaptured() == nil {
		r.Tidy()
	}
}

// Tidy implements group.Tasks. Its errors are those of a dead context, which every other call reports.
func (r *Rank) Tidy() {
	r.startedProxy.Load().runInline()
	if r.ending.Load() == 0 || !r.tidyMu.TryLock() {
		return
	}
	var comms []*member
	for _, m := range r.all() {
		if closing, _ := m.tidy(); closing {
			comms = append(comms, m)
		}
	}
	r.tidyMu.Unlock()
	for _, m := range comms { // the last of them may end the world
		_ = m.closeComms()
	}
}

func (r *Rank) all() []*member {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.members))
}

// tidy takes a member that has no users as far as it goes without waiting. It reports whether its Comms are now due to be closed.
func (m *member) tidy() (closing bool, err error) {
	r, s := m.rank, m.stream
	r.mu.Lock()
	m.reapForeign()
	stage, unused := m.stage, m.users == 0
	r.mu.Unlock()
	if !unused || stage < ended || s.Uncaptured() != nil {
		return false, nil
	}
	closing, m.closing = !m.closing, true
	if stage == ended {
		if err := m.fence(); err != nil {
			return closing, err
		}
		m.moveTo(fenced)
	}
	if done, err := m.tail.Done(); !done && err == nil {
		return closing, nil
	}
	if m.page.segment != nil && r.ending.Load() <= maxEnding && r.awaitsPeers() {
		return closing, nil
	}
	if err := m.unmap(); err != nil || !s.Context().Unmapped() {
		return closing, err
	}
	m.moveTo(detached)
	if !m.unreached() {
		return closing, nil
	}
	return closing, m.release()
}

// maxEnding is how many members may put off their unmapping. That waits for the whole device, and so for the peers of other tasks.
const maxEnding = 16

// awaitsPeers reports whether some stream may be waiting for another process.
func (r *Rank) awaitsPeers() bool {
	r.mu.Lock()
	streams := slices.Collect(maps.Keys(r.streams))
	r.mu.Unlock()
	return slices.ContainsFunc(streams, func(s *gpu.Stream) bool {
		if s.Hold() != nil {
			return false
		}
		defer s.Release()
		idle, _ := s.Idle() // it is not, while it is being captured
		return !idle
	})
}

func (m *member) fence() (err error) {
	s := m.stream
	if m.OnHost != nil {
		return nil
	}
	if s.stray.Swap(false) {
		joined, err := s.side.Record()
		if err := cmp.Or(err, s.Join(joined)); err != nil {
			return err
		}
	}
	m.tail, err = s.Mark()
	return err
}

func (m *member) moveTo(next stage) {
	m.rank.mu.Lock()
	defer m.rank.mu.Unlock()
	if next == drained { // the last chance to find that one of its rounds was bad
		m.checkPeers(m.lastQueued())
	}
	m.stage = max(m.stage, next)
	if next == detached {
		m.report.Detached = true
		m.page.write(&m.report)
	}
}

// unmap follows the member's last round.
func (m *member) unmap() (err error) {
	m.moveTo(drained)
	m.tail.Release()
	m.tail = nil
	for _, l := range m.links {
		err = errors.Join(err, l.unmap())
	}
	return err
}

// unreached reports whether nothing else uses the member's memory any more.
func (m *member) unreached() bool {
	m.rank.mu.Lock()
	defer m.rank.mu.Unlock()
	if t := m.team; t != nil && t.linked && slices.ContainsFunc(t.members, func(mate *member) bool { return mate.stage < drained }) {
		return false
	}
	return !slices.ContainsFunc(m.links, func(l *link) bool { return !l.quiet || !l.peerDetached() })
}

// peerDetached reports whether the peer has none of this rank's memory mapped. One that fell back on the proxy may have some.
func (l *link) peerDetached() bool {
	if l.proxied {
		return l.page.segment == nil || l.page.status().detached.Load() != 0 || l.page.segment.Orphaned()
	}
	return l.refresh().Detached
}

func (m *member) release() error {
	r, s := m.rank, m.stream
	r.mu.Lock()
	m.stage = released
	delete(r.members, m.id)
	if m.users == 0 {
		r.ending.Add(-1)
	}
	s.members = slices.DeleteFunc(s.members, func(other *member) bool { return other == m })
	last := len(s.members) == 0
	s.retire()
	r.mu.Unlock()
	err := m.free()
	if last {
		err = errors.Join(err, s.free())
	}
	return err
}

// free gives back all that the member has taken.
func (m *member) free() error {
	c := m.comm.Stream().Context()
	errs := []error{m.page.close(c)}
	for _, l := range m.links {
		errs = append(errs, l.page.close(c))
	}
	for _, event := range [...]uintptr{m.fork, m.join} {
		if event != 0 {
			errs = append(errs, c.DestroyEvent(event))
		}
	}
	m.own.Release()
	if m.Round != nil {
		m.Release()
	}
	return errors.Join(errs...)
}

func (m *member) closeComms() (err error) {
	if m.Round != nil && m.OnHost != nil {
		err = m.OnHost.Close()
	}
	return errors.Join(err, m.comm.Close())
}

// Leave implements group.Tasks. Unless it has failed, rounds that are queued still run.
func (r *Rank) Leave(failure error) {
	cause := fault.New(fault.ErrClosed, "it has returned, and queues no more rounds")
	if failure != nil {
		cause = fault.New(fault.ErrAborted, "it has failed: %v", failure)
	}
	cause = r.blameSelf(cause)
	defer r.startedProxy.Load().runInline()
	if failure == nil {
		for _, m := range r.all() {
			m.outlastForeign()
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range r.members {
		if failure != nil { // its stream may be dead
			m.stream.abort(cause)
		}
		m.stop(cause)
	}
}

// outlastForeign waits for the launches of a member's foreign graphs, as only their end shows how many rounds they have.
func (m *member) outlastForeign() {
	m.rank.mu.Lock()
	some := len(m.foreign) > 0
	m.rank.mu.Unlock()
	if !some {
		_, _ = m.stream.Idle() // which aborts a stream that is dead
	} else if m.stream.Sync(context.Background()) == nil {
		m.rank.mu.Lock()
		defer m.rank.mu.Unlock()
		m.foreign = nil
	}
}

// Detach implements group.Tasks. Every rank has left, so every wait of a stream ends.
func (r *Rank) Detach() error {
	all := r.all()
	if len(all) == 0 {
		return nil
	}
	r.tidyMu.Lock()
	defer r.tidyMu.Unlock()
	errs := []error{r.Router.Ctx.Settle()}
	for _, m := range all {
		if errs[0] != nil {
			m.stream.Broken(errs[0])
		}
		m.resumeWaits()
		errs = append(errs, m.unmap())
		m.moveTo(detached)
	}
	if p := r.startedProxy.Load(); p != nil {
		errs = append(errs, gpu.Poll(context.Background(), func() (bool, error) {
			p.runInline()
			r.mu.Lock()
			defer r.mu.Unlock()
			return !p.running, nil
		}))
	}
	return errors.Join(errs...)
}

// Free implements group.Tasks.
func (r *Rank) Free() error {
	r.tidyMu.Lock()
	defer r.tidyMu.Unlock()
	errs := []error{r.startedProxy.Swap(nil).close()}
	for _, m := range r.all() {
		errs = append(errs, m.release())
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for on, s := range r.streams {
		on.Watch(s, false)
	}
	clear(r.streams)
	return errors.Join(errs...)
}
