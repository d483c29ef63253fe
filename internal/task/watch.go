package task

import (
	"cmp"
	"slices"
	"time"

	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/sys/spin"
)

// All of this needs the lock, except lookAtAll, which takes it.

const (
	// tick is how often links are looked at behind the caller's back.
	tick = 10 * time.Millisecond
	// heartbeatTicks is the number of ticks between checks that the processes at their far ends are alive.
	heartbeatTicks = 10
)

// watch makes sure of the goroutine that releases streams, for as long as any task has a link.
func (p *Process) watch() {
	if p.watching {
		return
	}
	p.watching = true
	go func() {
		for ticks := 1; p.lookAtAll(ticks%heartbeatTicks == 0); ticks++ {
			time.Sleep(tick)
		}
	}()
}

func (p *Process) lookAtAll(pulse bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watching = false
	for _, r := range p.ranks {
		for _, m := range r.members {
			if m.stage == making || len(m.links) == 0 {
				continue
			}
			p.watching = true
			for i := 0; pulse && i < len(m.links); i++ {
				m.links[i].checkAlive()
			}
			m.reapForeign()
			m.checkNCCL()
			m.checkPeers(m.lastQueued())
		}
		if pulse {
			r.checkCrossings(uint64(spin.Now()))
		}
	}
	return p.watching
}

// checkPeers fails the stream if a peer will never serve a round, and aborts it if it has begun such a one.
func (m *member) checkPeers(queued round) {
	s := m.stream
	if !m.running() || s.aborted || len(m.links) == 0 || !m.team.linked {
		return
	}
	begun := m.team.begun()
	for _, l := range m.links {
		if l.mate != nil && !l.proxied {
			continue
		}
		switch peer := l.refresh(); {
		case peer.Stopped && begun.after(peer.Final), l.byNCCL && l.starved():
			s.abort(peer.cause)
		case peer.Stopped && (queued + m.replays()).after(peer.Final):
			s.fail(peer.cause)
		case l.order.contradicts(peer.Order):
			m.rank.abortAllWith(l.world)
		}
	}
}

func (m *member) replays() round {
	if !m.replayed.Load() {
		return 0
	}
	return round(m.page.status().replays.Load())
}

func (l *link) checkAlive() {
	if l.proxied || l.page.segment == nil || l.dead || !l.page.segment.Orphaned() || l.refresh().Detached {
		return
	}
	l.dead = true
	l.heard = report{Stopped: true, Final: round(l.page.status().begun.Load()) - 1, Detached: true, cause: fault.At(l.world, endpoint.ErrDied)}
}

// refresh returns the peer's latest report.
func (l *link) refresh() *report {
	switch {
	case l.proxied || l.dead:
	case l.mate != nil:
		return &l.mate.report
	case l.page.Host != nil:
		l.page.read(&l.heard, l.theirs.OrderAt)
	}
	return &l.heard
}

// stop tells the peers that the member queues no more rounds, and why.
func (m *member) stop(cause error) {
	if len(m.foreign) > 0 { // nobody knows how many those have launched
		m.stream.abort(cause)
	}
	if !m.report.Stopped {
		m.publish(m.lastQueued()+m.replays(), cause)
	}
}

func (m *member) publish(final round, cause error) {
	r := &m.report
	if !r.Stopped || r.Final.after(final) {
		r.Final = final
	}
	r.Stopped, r.cause = true, cmp.Or(r.cause, cause)
	if m.meeting != nil && m.meeting.stopped == nil {
		m.meeting.stopped = cause
	}
	if m.stage != making {
		m.page.write(r)
	}
	if p := m.rank.startedProxy.Load(); p != nil {
		p.stale.Store(true)
		p.wake()
	}
}

// reapForeign ends a member whose last user was a graph of another library's.
func (m *member) reapForeign() {
	if len(m.foreign) > 0 {
		m.foreign = slices.DeleteFunc(m.foreign, gpu.Gone.Reached)
		m.endIfUnused()
	}
}

func (m *member) endIfUnused() {
	if m.users == 0 && len(m.foreign) == 0 && m.stage == live {
		m.stop(m.rank.blameSelf(fault.Closed("task")))
		m.stage = ended
	}
}
