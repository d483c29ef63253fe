package task

import (
	"cmp"
	"context"
	"slices"
	"time"
	"unsafe"

	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/kernels"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/ncclcomm"
	"github.com/ferrycomm/ferry/internal/sys/spin"
)

// ncclWay has NCCL move a phase's messages, in one group between the launch that packs and the one that unpacks.
//
// NCCL matches transfers by their order alone. So each message ends with a stamp of its task and its round, and the
// launch that unpacks waits for the right one. Data of another task, or from a rank that has failed, then stops the
// stream as if nothing had come, until the link's notices say why. Those still go through the proxy.
type ncclWay struct{}

const stampBytes = 4

func (ncclWay) waitsForValue() bool { return false }
func (ncclWay) String() string      { return "NCCL" }

func (x *message) stampFlag() kernels.Flag {
	return kernels.Flag{Address: uint64(x.stamp), Lag: uint32(x.m.id), Signal: kernels.SignalStamp}
}

func (ncclWay) send(p *phase, x *message) {
	if x.buffer != nil {
		p.sending.Add(x.buffer, x.Path)
	}
	p.sending.lastSignals = append(p.sending.lastSignals, x.stampFlag())
	x.addTransfers(p)
}

func (ncclWay) recv(p *phase, x *message) {
	if x.buffer != nil {
		p.receiving.Add(x.Path, x.buffer)
	}
	p.receiving.firstWaits = append(p.receiving.firstWaits, x.stampFlag())
	x.addTransfers(p)
}

// addTransfers adds one for both data and stamp, unless either end has its data in place.
func (x *message) addTransfers(p *phase) {
	data := x.Path
	if x.buffer != nil {
		data = x.buffer
	}
	add := func(addr uintptr, bytes int) {
		x.m.transfers++
		p.transfers = append(p.transfers, x.m.nccl.Transfer(ncclcomm.Channel{Rank: x.Rank, Sends: x.sending}, addr, bytes))
	}
	start := data[0].Addr().Dev
	if !x.mine.InPlace && !x.theirs.InPlace {
		add(start, int(x.stamp-start)+stampBytes)
		return
	}
	add(start, data.Bytes())
	add(x.stamp, stampBytes)
}

// allocateStamp gives the message its stamp, at the end of its buffer if it needs one.
func (x *message) allocateStamp() error {
	room := (x.Path.Bytes() + stampBytes - 1) &^ (stampBytes - 1)
	if x.mine.InPlace {
		room = 0
	}
	block, err := x.m.own.Scratch(x.m.rank.Router.Pool, gpu.OnDevice, room+stampBytes)
	if err != nil {
		return err
	}
	x.stamp = block.Addr.Add(room).Dev
	if room > 0 {
		x.buffer = move.FlatPath(block.Addr, 0, x.Path.Bytes())
	}
	return nil
}

// connectNCCL has NCCL serve the links that it is meant for, or adds to their reasons why it cannot.
func (m *member) connectNCCL(ctx context.Context, c *group.Comm) error {
	if !ncclcomm.MeantForAny(c) {
		return nil
	}
	var channels []ncclcomm.Channel
	meant := func(l *link) bool { return ncclcomm.Meant(c, c.Rank(), l.rank) }
	for _, x := range m.messages {
		if x.link != nil && meant(x.link) && !x.empty() {
			channels = append(channels, ncclcomm.Channel{Rank: x.Rank, Sends: x.sending})
		}
	}
	n, obstacle, err := ncclcomm.Connect(ctx, c, ncclcomm.ForTasks, channels)
	for _, l := range m.links {
		why := obstacle
		if n != nil {
			why = n.Obstacle(c.Rank(), l.rank)
		}
		switch {
		case !meant(l) || !slices.ContainsFunc(l.messages, func(x *message) bool { return !x.empty() }):
		case n != nil && why == "":
			l.byNCCL, m.nccl = true, n
			m.stream.usesNCCL.Store(true)
			n.BeforeAbort(m.rank.checkAllNCCL)
		case why != "":
			l.reason, l.withoutNCCL = l.reason+", and "+why, why
		}
	}
	return err
}

// A rank that aborts its communicator loses what it has sent and its peers have yet to receive. So a member's last
// launch that follows NCCL tells the host, which then knows whether an abort, here or at a peer, leaves a round waiting.

func (m *member) deliveredFlag() kernels.Flag {
	return kernels.Flag{Address: uint64(m.page.Dev + unsafe.Offsetof(status{}.delivered)), Signal: kernels.SignalCredit}
}

// delivered returns the latest round that has had all its transfers.
func (m *member) delivered() round { return round(m.page.status().delivered.Load()) }

// awaitsNCCL reports whether a round that has been queued or replayed still lacks some of its transfers.
func (m *member) awaitsNCCL() bool {
	return m.nccl != nil && (m.lastQueued() + m.replays()).after(m.delivered())
}

// transferBacklog is how many transfers may be unfinished on a stream before the next round or graph waits. NCCL has room for
// 2,048 parts of transfers. Beyond that its calls wait, heeding no context, and after an abort those in graphs wait for ever.
const transferBacklog = 256

// graphBacklog is how many launches of graphs with transfers may be unfinished on a stream. Such a graph has host
// nodes, and the driver holds up a launch behind ten of them, heeding no context.
const graphBacklog = 2

// graphEnd is the last round by NCCL in a launch of a graph.
type graphEnd struct {
	m    *member
	last round
}

// paceNCCL comes before each round that is queued, and before each graph, with its rounds.
func (s *stream) paceNCCL(ctx context.Context, graph ...*member) error {
	if !s.usesNCCL.Load() {
		return nil
	}
	return gpu.Poll(ctx, func() (bool, error) {
		if s.hasRoomFor(graph) {
			return true, nil
		}
		s.Progress()
		_, err := s.Idle() // only the driver knows if a kernel has faulted
		return false, err
	})
}

func (s *stream) hasRoomFor(graph []*member) bool {
	s.rank.mu.Lock()
	defer s.rank.mu.Unlock()
	unfinished := 0
	for _, m := range s.members {
		if m.running() && m.awaitsNCCL() {
			unfinished += m.transfers * int(m.lastQueued()+m.replays()-m.delivered())
		}
	}
	s.launches = slices.DeleteFunc(s.launches, func(l graphEnd) bool { return !l.m.running() || !l.last.after(l.m.delivered()) })
	return s.err != nil || unfinished <= transferBacklog && (len(s.launches) < graphBacklog || lastByNCCL(graph) == nil)
}

func lastByNCCL(rounds []*member) *member {
	for _, m := range slices.Backward(rounds) {
		if m.nccl != nil {
			return m
		}
	}
	return nil
}

// noteLaunch follows the counting of a graph's rounds.
func (s *stream) noteLaunch(graph []*member) {
	if m := lastByNCCL(graph); m != nil {
		s.launches = append(s.launches, graphEnd{m, m.lastQueued() + m.replays()})
	}
}

// lostGrace is how long a round has to end, on what has arrived already, once a peer has aborted NCCL.
const lostGrace = 250 * time.Millisecond

// starved reports whether a round has waited that long for such a peer. It needs the lock.
func (l *link) starved() bool {
	if !l.heard.Lost || !l.m.awaitsNCCL() {
		return false
	}
	l.lostAt = cmp.Or(l.lostAt, spin.Now())
	return spin.Now()-l.lostAt > lostGrace
}

// noticeGrace is how long notices have to say why NCCL has failed, before its own words are used.
const noticeGrace = 600 * time.Millisecond

// checkNCCL aborts the stream of a member whose communicator has failed. It needs the lock.
func (m *member) checkNCCL() {
	if !m.running() || m.nccl == nil || m.report.Stopped && !m.awaitsNCCL() {
		return
	}
	err := m.nccl.Check()
	if err == nil {
		return
	}
	m.failedAt = cmp.Or(m.failedAt, spin.Now())
	if m.nccl.Err() != nil || spin.Now()-m.failedAt > noticeGrace {
		m.stream.abort(m.rank.blameSelf(fault.New(fault.ErrAborted, "%w", err)))
	}
}

// checkAllNCCL has every stream say how far it has got, before an abort lets one go on.
func (r *Rank) checkAllNCCL() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range r.members {
		m.checkNCCL()
	}
}
