package task

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/sys/spin"
	"github.com/ferrycomm/ferry/internal/transport"
)

// proxy is the goroutine that runs MPI for a rank's tasks, on a transport of its own. It makes no call of CUDA.
// It polls while rounds are unfinished, and otherwise sleeps.
//
// Where MPI allows no such goroutine, it carries only the notices of links whose data NCCL moves, within the rank's own calls.
type proxy struct {
	transport.Transport
	rank *Rank
	bell chan struct{}
	// noThread is why it has no goroutine, or nil. Then inline keeps apart the calls that run it.
	noThread error
	inline   sync.Mutex
	// stale says that some report has changed.
	stale atomic.Bool

	// The lock guards these. Done is closed when the goroutine ends, and is nil before the first.
	links      []*link
	done       chan struct{}
	running    bool
	quit       bool
	err        error // the failure that has made it quit
	lastTag    int
	freeTags   []int
	samples    int // the samples that are still to be sent
	nextSample time.Duration
}

// notice is the start of a packet between proxies. The counts of the sender's transfers follow, and then the cause of a stop.
type notice struct {
	task, order, clock  uint64
	final, begun        round
	stopped, last, lost bool
	_                   [5]byte
}

func (r *Rank) newProxy() (*proxy, error) {
	t, err := r.Transport()
	if err != nil {
		return nil, err
	}
	p := &proxy{Transport: t, rank: r, noThread: r.Thread(), bell: make(chan struct{}, 1)}
	r.startedProxy.Store(p)
	if e := r.Router.Engine; p.noThread != nil {
		e.Lock()
		defer e.Unlock()
		e.OnWait = p.runInline
	}
	return p, nil
}

// wake has a proxy, which may be nil, look at its links again.
func (p *proxy) wake() {
	if p == nil {
		return
	}
	select {
	case p.bell <- struct{}{}:
	default:
	}
}

// add has a proxy, which may be nil, serve a member's links. It needs the lock.
func (p *proxy) add(m *member) {
	for packet := m.early.Pop(); packet != nil; packet = m.early.Pop() {
		m.file(packet)
	}
	for _, l := range m.links {
		l.quiet = !l.proxied || p == nil
		if l.quiet {
			continue
		}
		if p.err != nil {
			m.stream.abort(p.rank.blameSelf(p.err))
		}
		p.links = append(p.links, l)
		p.stale.Store(true)
		p.wake()
		if p.noThread != nil {
			p.running = true
		} else if !p.running {
			p.running, p.done = true, make(chan struct{})
			go p.run(p.done)
		}
	}
}

func (p *proxy) takeTag() (int, error) {
	p.rank.mu.Lock()
	defer p.rank.mu.Unlock()
	if n := len(p.freeTags) - 1; n >= 0 {
		tag := p.freeTags[n]
		p.freeTags = p.freeTags[:n]
		return tag, nil
	}
	if p.lastTag == p.Tags() {
		return 0, fault.New(fault.ErrNoMemory, "MPI has no tags left for the messages of tasks")
	}
	p.lastTag++
	return p.lastTag - 1, nil
}

// spinFor is how long a proxy spins for a round that does not move, before it sleeps between polls.
const spinFor = 100 * time.Millisecond

func (p *proxy) run(done chan struct{}) {
	defer close(done)
	var (
		links           []*link
		due, lastActive time.Duration
	)
	timer := time.NewTimer(tick)
	defer timer.Stop()
	for {
		now := spin.Now()
		if p.stale.Swap(false) || now >= due {
			links, due = p.refresh(links[:0]), now+tick
			if len(links) == 0 {
				return
			}
		}
		moved, expecting, err := p.poll(links)
		if err != nil {
			p.fail(err)
		}
		if moved || !expecting {
			lastActive = now
		}
		switch {
		case moved:
			continue
		case expecting && now-lastActive < spinFor:
			spin.Yield()
			continue
		case expecting:
			timer.Reset(time.Millisecond)
		default:
			timer.Reset(tick)
		}
		select {
		case <-p.bell:
			lastActive = spin.Now()
		case <-timer.C:
		}
	}
}

// runInline runs a proxy, which may be nil, as far as it goes, unless it has a goroutine of its own. It needs the lock free.
func (p *proxy) runInline() {
	if p == nil || p.noThread == nil || !p.inline.TryLock() {
		return
	}
	defer p.inline.Unlock()
	for moved := true; moved; {
		links := p.refresh(nil)
		if len(links) == 0 {
			return
		}
		var err error
		moved, _, err = p.poll(links)
		if err != nil {
			p.fail(err)
		}
	}
}

// refresh lets go of the links that it has finished with, copies the reports of the others, and appends those.
func (p *proxy) refresh(links []*link) []*link {
	p.rank.mu.Lock()
	defer p.rank.mu.Unlock()
	p.links = slices.DeleteFunc(p.links, func(l *link) bool {
		t := &l.traffic
		t.mine, t.aborted, t.heard = l.m.report, l.m.stream.aborted, l.notice
		t.mine.Order, l.quiet = l.ordered, t.finished
		for i := 0; l.quiet && i < len(t.recvs); i++ {
			p.freeTags = append(p.freeTags, t.recvs[i].tag)
		}
		return l.quiet
	})
	p.sampleStreams()
	p.running = len(p.links) > 0 && !p.quit
	if !p.running {
		return nil
	}
	return append(links, p.links...)
}

// sampleStreams has the links whose order is no longer kept tell where their streams are: all of them, twice, after any has moved.
func (p *proxy) sampleStreams() {
	now, untracked := spin.Now(), func(l *link) bool { return l.order != nil && l.order.hashes == nil && l.m.running() && l.m.team.linked }
	if now < p.nextSample {
		return
	}
	p.nextSample = now + heartbeatTicks*tick/2
	for _, l := range p.links {
		if untracked(l) && l.traffic.begun.round != l.m.team.begun() {
			p.samples = 2
		}
	}
	for _, l := range p.links {
		if untracked(l) && p.samples > 0 {
			l.traffic.begun = sample{l.m.team.begun(), uint64(now)}
		}
	}
	p.samples = max(0, p.samples-1)
}

func (p *proxy) poll(links []*link) (moved, expecting bool, err error) {
	packet, err := p.Poll()
	if packet != nil {
		moved = true
		p.hear(packet)
	}
	for i := 0; i < len(links) && err == nil; i++ {
		var stirred bool
		stirred, err = p.serve(links[i])
		moved, expecting = moved || stirred, expecting || links[i].expecting()
	}
	return moved, expecting, err
}

func (p *proxy) tell(l *link, last bool) error {
	t, packet := &l.traffic, transport.NewPacket()
	endpoint.Put(packet, notice{
		task: l.m.id, order: t.mine.Order, clock: t.begun.clock, final: t.mine.Final, begun: t.begun.round, stopped: t.mine.Stopped, last: last,
		lost: t.mine.Lost,
	})
	for i := range t.sends {
		endpoint.Put(packet, uint64(t.sends[i].round))
	}
	if t.mine.Stopped {
		packet.Data = fault.Append(packet.Data, t.mine.cause)
	}
	_, err := p.Post(l.world, packet)
	return err
}

// hear files a packet with its link. One for a task that is gone, or that was never made, is dropped.
func (p *proxy) hear(packet *transport.Packet) {
	p.rank.mu.Lock()
	defer p.rank.mu.Unlock()
	n, _ := endpoint.Get[notice](packet.Data)
	switch m := p.rank.members[n.task]; {
	case m == nil:
		packet.Release()
	case m.stage == making:
		m.early.Push(packet)
	default:
		m.file(packet)
		p.stale.Store(true)
	}
}

func (m *member) file(packet *transport.Packet) {
	defer packet.Release()
	n, rest := endpoint.Get[notice](packet.Data)
	l := m.linkWith(packet.From)
	if l == nil {
		return
	}
	l.notice.open, l.notice.last, l.notice.sent = true, n.last, nil
	if n.clock != 0 {
		l.notice.begun, l.notice.earlier = sample{n.begun, n.clock}, l.notice.begun
	}
	for range l.traffic.recvs {
		var sent uint64
		sent, rest = endpoint.Get[uint64](rest)
		l.notice.sent = append(l.notice.sent, round(sent))
	}
	l.heard = report{Stopped: n.stopped, Final: n.final, Order: n.order, Lost: n.lost}
	if n.stopped {
		l.heard.cause = fault.Parse(rest)
	}
}

func (m *member) linkWith(world int) *link {
	if i := slices.IndexFunc(m.links, func(l *link) bool { return l.world == world }); i >= 0 {
		return m.links[i]
	}
	return nil
}

// fail ends the proxy after an error of MPI's. That may still use the buffers, so they are never released.
func (p *proxy) fail(err error) {
	p.rank.mu.Lock()
	defer p.rank.mu.Unlock()
	p.quit, p.err = true, err
	p.stale.Store(true)
	for _, l := range p.links {
		l.m.stream.abort(p.rank.blameSelf(err))
	}
}

// close waits for a proxy, which may be nil, that has no links left or has been told to quit.
func (p *proxy) close() error {
	if p == nil {
		return nil
	}
	p.rank.mu.Lock()
	done, failed := p.done, p.quit
	p.quit = true
	p.rank.mu.Unlock()
	p.stale.Store(true)
	p.wake()
	if done != nil {
		<-done
	}
	if failed {
		return nil
	}
	packet, err := p.Poll()
	for ; packet != nil; packet, err = p.Poll() {
		packet.Release()
	}
	return errors.Join(err, p.Close())
}
