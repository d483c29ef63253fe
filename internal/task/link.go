package task

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/route"
	"github.com/ferrycomm/ferry/internal/sys/shm"
)

// link is what a member has for another rank that it has messages with.
type link struct {
	m *member
	// rank is the peer's in the Comm, and world that in the world. Mate is the peer, if it is in this process.
	rank, world  int
	mate         *member
	messages     []*message
	mine, theirs greeting

	// These say how the two reach each other, and why. A teamed link only lasts until the team is compiled.
	teamed, proxied, sameGPU bool
	reason                   string
	// A proxied link may have NCCL move its data, or else a reason why that does not.
	byNCCL      bool
	withoutNCCL string
	// lostAt is when it was first seen to wait for a peer that has aborted NCCL.
	lostAt time.Duration
	// page and flags are the peer's memory.
	page     page
	flags    uintptr
	imported *gpu.Import
	// packs is why the peer cannot map this rank's views, and refusedViews says that this rank could not map the peer's.
	packs        string
	refusedViews bool

	heard   report
	dead    bool
	order   *order
	ordered uint64
	// seen is where the peer's stream was at the last check of crossings, and begun where this one was.
	seen   sample
	begun  round
	notice heard
	// traffic is the proxy's, and quiet says that it has finished with the link.
	traffic traffic
	quiet   bool
}

// greeting is what the two ends of a link first tell each other.
type greeting struct {
	Format       endpoint.Format
	Sends, Recvs []port
	// Page and Flags name the rank's memory to another process, unless there is an Obstacle.
	Page     shm.Name
	Flags    gpu.Export
	Obstacle string
	Epoch    uint64
	OrderAt  int
	// Stream tells apart those of the rank. It is zero if the rank shares its process.
	Stream uint64
}

const (
	valueBytes = 8
	// flagBytes gives each flag a sector of its own.
	flagBytes = 32
)

// layOut makes the member's messages and links.
func (m *member) layOut() {
	links := map[int]*link{}
	for number, p := range m.Phases {
		for i, s := range slices.Concat(p.Sends, p.Recvs) {
			x := &message{Message: s, m: m, phase: number, sending: i < len(p.Sends)}
			m.messages = append(m.messages, x)
			if s.Rank == m.comm.Rank() {
				continue
			}
			if links[s.Rank] == nil {
				links[s.Rank] = m.newLink(s.Rank)
				m.links = append(m.links, links[s.Rank])
			}
			x.link = links[s.Rank]
			x.link.messages = append(x.link.messages, x)
		}
	}
}

func (m *member) newLink(rank int) *link {
	r := m.rank
	l := &link{m: m, rank: rank, world: m.comm.InWorld(rank), mate: m.meeting.member(rank), begun: beforeFirst}
	if m.alone() {
		l.mine.Stream = m.stream.id
	}
	here, there := r.place(r.Router.Rank), r.place(l.world)
	switch forced := r.Router.Forced; {
	case forced == route.Staged || forced == route.Aware || forced == route.NCCL:
		l.proxied, l.reason = true, route.IsForced
	case here.Node != there.Node:
		l.proxied, l.reason = true, "the ranks are on different nodes"
	case l.mate == nil && here.GPU == there.GPU:
		l.sameGPU, l.reason = true, "the processes take turns on one GPU"
	case l.mate == nil || !l.mate.stream.Context().Same(m.stream.Context()):
		l.reason = "the ranks have a GPU each"
	case r.Flags:
		l.reason = "FERRY_TASK_FLAGS is set"
	default:
		l.teamed, l.reason = true, "the ranks share a context"
	}
	return l
}

func (l *link) mapped() bool { return !l.teamed && !l.proxied }

// allocate makes the memory in which the member waits, and fills in its greetings.
func (m *member) allocate() error {
	pageBytes, deviceBytes := statusBytes+8*len(m.links), 0
	for i, l := range m.links {
		l.mine.Format, l.mine.OrderAt = m.Format, statusBytes+8*i
		for _, x := range l.messages {
			bytes := x.Path.Bytes()
			x.mine = port{Bytes: bytes, ValuesAt: pageBytes, FlagAt: deviceBytes, MailboxAt: deviceBytes + flagBytes}
			x.mine.Wordwise = l.mapped() && bytes <= wordsBytes && x.Path.Wordwise()
			x.mine.InPlace = x.Path.InPlace() && x.Path[0].OnDevice()
			pageBytes += 2 * valueBytes
			if l.mapped() {
				deviceBytes += flagBytes
			}
			if x.sending {
				l.mine.Sends = append(l.mine.Sends, x.mine)
				continue
			}
			l.mine.Recvs = append(l.mine.Recvs, x.mine)
			if x.mine.Wordwise {
				deviceBytes += 2 * move.MailboxHalf(bytes)
			}
		}
	}
	abroad := slices.ContainsFunc(m.links, func(l *link) bool { return l.mapped() && l.mate == nil })
	obstacle, err := m.allocatePage(pageBytes, abroad)
	if err == nil && deviceBytes > 0 {
		err = m.allocateFlags(deviceBytes)
	}
	var flags gpu.Export
	if abroad && err == nil && obstacle == nil {
		flags, _, obstacle = m.stream.Context().Export(m.flags)
	}
	for _, l := range m.links {
		if obstacle != nil {
			l.mine.Obstacle = obstacle.Error()
		} else if abroad && err == nil {
			l.mine.Page, l.mine.Flags = m.page.segment.Name, flags
		}
	}
	return err
}

// allocatePage returns as an obstacle why the page cannot be shared.
func (m *member) allocatePage(bytes int, shared bool) (obstacle, err error) {
	if shared {
		segment, err := m.rank.Shared.Create(bytes)
		obstacle = m.page.open(m.stream.Context(), segment, err)
	}
	if m.page.Host == nil {
		block, err := m.own.Scratch(m.rank.Router.Pool, gpu.Pinned, bytes)
		if err != nil {
			return obstacle, err
		}
		m.page.Addr = block.Addr
		clear(m.page.Bytes(bytes))
	}
	m.page.status().begun.Store(uint64(beforeFirst))
	m.page.status().delivered.Store(uint32(beforeFirst))
	for _, l := range m.links {
		for _, x := range l.messages {
			m.page.values = append(m.page.values, (*[2]atomic.Uint32)(m.page.Add(x.mine.ValuesAt).Host))
		}
	}
	return obstacle, nil
}

// allocateFlags gives every flag, and every word of a mailbox, the round before the first.
func (m *member) allocateFlags(bytes int) error {
	block, err := m.own.Scratch(m.rank.Router.Pool, gpu.OnDevice, bytes)
	if err != nil {
		return err
	}
	m.flags = block.Addr.Dev
	return m.stream.Context().Write(m.flags, move.Bytes(slices.Repeat([]round{beforeFirst}, bytes/4)))
}

// match pairs the link's messages with the peer's.
func (l *link) match() error {
	theirs, me := l.theirs, l.m.comm.Rank()
	if len(theirs.Sends) != len(l.mine.Recvs) || len(theirs.Recvs) != len(l.mine.Sends) {
		return fault.At(l.rank, fault.New(fault.ErrMismatch, "it has other messages than rank %d expects", me))
	}
	for _, x := range l.messages {
		if x.sending {
			x.theirs, theirs.Recvs = theirs.Recvs[0], theirs.Recvs[1:]
			continue
		}
		x.theirs, theirs.Sends = theirs.Sends[0], theirs.Sends[1:]
		if theirs.Format != l.mine.Format {
			return fault.At(l.rank, fault.New(fault.ErrMismatch, "sends %v, but rank %d expects %v", theirs.Format, me, l.mine.Format))
		}
		if x.theirs.Bytes != x.mine.Bytes {
			return fault.At(l.rank, fault.New(fault.ErrMismatch, "sends %d bytes, but rank %d expects %d", x.theirs.Bytes, me, x.mine.Bytes))
		}
	}
	return nil
}
