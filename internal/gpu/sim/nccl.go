package sim

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/ferrycomm/ferry/internal/gpu/driver"
)

// The stand-in for NCCL buffers nothing, so transfers that ranks order or group badly never end. Like an RDMA
// network, it says nothing when a peer aborts. Its calls are named NCCLJoin, NCCLGroup and so on, for Inject.

// NCCL returns the library of a process of the machine.
func NCCL(d driver.Driver) driver.NCCL { return nccl{d.(*process)} }

type nccl struct{ p *process }

// clique is the ranks of a communicator, which are nil until they join.
type clique struct{ ranks []*ncclComm }

// channel is one direction of a pair.
type channel struct {
	peer  int
	sends bool
}

type ncclComm struct {
	ctx    *context
	clique *clique
	rank   int
	// connected holds the channels that the rank has asked for, and queues each one's transfers that have started.
	connected map[channel]bool
	queues    map[channel][]*ncclTransfer
	// queue, if not nil, is the rest of the last call, which waits for the channels in connecting.
	queue      func()
	connecting []channel
	running    *ncclGroup
	err        error
	aborted    bool
}

type ncclTransfer struct {
	data []byte
	done bool
}

func (nccl) Version() string { return "0.0.0" }

func (n nccl) NewID() (driver.NCCLID, error) {
	return call(n.p, "NCCLNewID", func() (id driver.NCCLID, err error) {
		n.p.m.cliques = append(n.p.m.cliques, new(clique))
		binary.NativeEndian.PutUint64(id[:], uint64(len(n.p.m.cliques)))
		return id, nil
	})
}

func (n nccl) Join(on driver.Context, id driver.NCCLID, rank, size int) (driver.NCCLComm, error) {
	return call(n.p, "NCCLJoin", func() (driver.NCCLComm, error) {
		all := n.p.m.cliques[binary.NativeEndian.Uint64(id[:])-1]
		if all.ranks == nil {
			all.ranks = make([]*ncclComm, size)
		}
		c := &ncclComm{ctx: on.(*context), clique: all, rank: rank, connected: map[channel]bool{}, queues: map[channel][]*ncclTransfer{}, queue: func() {}}
		if len(all.ranks) != size || all.ranks[rank] != nil || !c.ctx.isPrimary {
			return nil, n.p.m.breach("NCCL: a bad rank %d of %d", rank, size)
		}
		all.ranks[rank] = c
		n.p.m.counts.Communicators++
		return c, nil
	})
}

func (c *ncclComm) far(ch channel) (*ncclComm, channel) {
	return c.clique.ranks[ch.peer], channel{c.rank, !ch.sends}
}

func (c *ncclComm) Pending() (bool, error) {
	return call(c.ctx.process, "NCCLPending", func() (bool, error) {
		if c.aborted {
			return false, c.ctx.m.breach("NCCL: a call on a communicator that has been freed")
		}
		unconnected := func(ch channel) bool {
			peer, back := c.far(ch)
			return !peer.connected[back]
		}
		pending := c.queue != nil
		if pending && !slices.Contains(c.clique.ranks, nil) && !slices.ContainsFunc(c.connecting, unconnected) {
			c.queue()
			c.queue = nil
		}
		return pending, c.err
	})
}

func (*ncclComm) Finish() error { return nil }

func (c *ncclComm) Group(on uintptr, transfers []driver.Transfer) error {
	return c.ctx.on("NCCLGroup", on, func(s *stream) {
		m := c.ctx.m
		if c.aborted || c.queue != nil || len(transfers) == 0 {
			_ = m.breach("NCCL: a group that is empty, or whose communicator is busy or freed")
		}
		c.connecting = nil
		for _, t := range transfers {
			if ch := (channel{t.Peer, t.Sends}); !c.connected[ch] {
				c.connected[ch], c.connecting = true, append(c.connecting, ch)
				m.counts.Connections++
			}
			if r := c.ctx.find(t.Addr); r == nil || r.memory != driver.Device {
				_ = m.breach("NCCL: %#x is not device memory", t.Addr)
			}
		}
		g := &ncclGroup{c: c, transfers: slices.Clone(transfers)}
		c.queue = func() {
			m.counts.Launches++
			s.queueStep(g.step, true)
		}
	})
}

func (c *ncclComm) Abort() error {
	m := c.ctx.m
	m.mu.Lock()
	defer m.mu.Unlock()
	if c.aborted {
		return m.breach("NCCL: a communicator is freed twice")
	}
	c.aborted, c.queues = true, nil
	m.counts.Communicators--
	return nil
}

// ncclGroup is a kernel. A communicator runs one at a time.
type ncclGroup struct {
	c         *ncclComm
	transfers []driver.Transfer
	started   []*ncclTransfer
}

func (g *ncclGroup) step(k *Memory) bool {
	c := g.c
	if c.running == nil && !c.aborted {
		c.running = g
		for _, t := range g.transfers {
			ch, started := channel{t.Peer, t.Sends}, &ncclTransfer{data: k.At(uint64(t.Addr), t.Bytes)}
			g.started, c.queues[ch] = append(g.started, started), append(c.queues[ch], started)
			c.match(ch)
		}
	}
	if !c.aborted && (c.running != g || slices.ContainsFunc(g.started, func(t *ncclTransfer) bool { return !t.done })) {
		return k.wait()
	}
	c.running, g.started = nil, nil
	return true
}

// match moves the first transfer of a channel, if both its ends have started.
func (c *ncclComm) match(ch channel) {
	peer, back := c.far(ch)
	if len(c.queues[ch]) == 0 || len(peer.queues[back]) == 0 {
		return
	}
	receiver, to, from := c, c.queues[ch][0], peer.queues[back][0]
	if ch.sends {
		receiver, to, from = peer, from, to
	}
	if len(to.data) != len(from.data) {
		receiver.err = errors.Join(receiver.err, fmt.Errorf("simulated NCCL: %d bytes arrive for a receive of %d", len(from.data), len(to.data)))
		return
	}
	copy(to.data, from.data)
	to.done, from.done = true, true
	c.queues[ch], peer.queues[back] = c.queues[ch][1:], peer.queues[back][1:]
	c.ctx.m.steps++
}
