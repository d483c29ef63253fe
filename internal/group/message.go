package group

import (
	"context"
	"time"

	"github.com/ferrycomm/ferry/internal/elem"
	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/mem"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/route"
	"github.com/ferrycomm/ferry/internal/sched"
	"github.com/ferrycomm/ferry/op"
)

// Status describes a received message. Count is in elements.
type Status struct{ Source, Tag, Count int }

// peerOf checks a message's envelope, and returns the world's number for the other end, which for a receive may be any.
func (c *Comm) peerOf(rank, tag int, receiving bool) (int, error) {
	if err := c.Check(); err != nil {
		return 0, err
	}
	name := "to"
	switch {
	case tag < 0 && (!receiving || tag != endpoint.Any):
		return 0, fault.Invalid("the tag is %d, but must not be negative", tag)
	case receiving && rank == endpoint.Any:
		return endpoint.Any, nil
	case receiving:
		name = "from"
	}
	if err := c.CheckRank(name, rank); err != nil {
		return 0, err
	}
	return c.InWorld(rank), nil
}

// message is the call of a send or a receive. One that has ended well on the host serves again.
type message struct {
	*Call
	spec *route.Spec
	aim  func()
	part [1]move.Part
}

func (c *Comm) newMessage(name endpoint.Name, receiving bool) *message {
	spare := &c.Home().spareSends
	if receiving {
		spare = &c.Home().spareRecvs
	}
	if m, ok := spare.Get().(*message); ok {
		m.Renew(c, name)
		return m
	}
	m := &message{Call: c.NewCall(name)}
	spec := route.Spec{Match: endpoint.Tagged, Report: &m.Err}
	if receiving {
		m.recv = c.Router().NewRecv(spec)
		m.spec, m.aim = &m.recv.Spec, m.recv.Aim
		m.Then(m.recv)
	} else {
		send := c.Router().NewSend(spec)
		m.spec, m.aim = &send.Spec, send.Aim
		m.Then(send)
	}
	m.tagged, m.Taken = true, func() {
		if m.Renewable() && !m.spec.Class.Streamed() {
			m.Comm, m.part[0].Base = nil, gpu.Addr{}
			spare.Put(m)
		}
	}
	return m
}

// Message returns the call of a send or a receive.
func (c *Comm) Message(name endpoint.Name, v *mem.View, rank, tag int, receiving bool) (*Call, error) {
	peer, err := c.peerOf(rank, tag, receiving)
	if err != nil {
		return nil, fault.In(name.Text(), err)
	}
	m, role, class := c.newMessage(name, receiving), "src", sched.ClassOf(v)
	if receiving {
		m.recv.Got, role = route.Envelope{}, "dst"
	}
	if m.Fail(m.Own.Stream(c.stream)) || m.Fail(m.Hold(v, role)) || m.Fail(m.FollowStream(class)) {
		m.Release()
		return nil, c.Blame(name.Text(), m.Err)
	}
	s := m.spec
	s.Peer, s.Rank, s.Tag, s.Class, s.Format.Type, m.elemBytes = peer, rank, tag, class, v.Elem.Code, v.Elem.Size
	s.Path = move.Path(m.part[:0]).Append(move.Whole(v), op.Replace, elem.Opaque)
	m.aim()
	return m.Call, nil
}

func (k *Call) status() Status {
	if k.recv == nil || k.recv.Got == (route.Envelope{}) {
		return Status{}
	}
	got := k.recv.Got
	return Status{k.Comm.Channel().RankOf(got.Peer), got.Tag, got.Bytes / k.elemBytes}
}

func (k *Call) hopeless() bool { return k.recv != nil && k.recv.Mailbox().Verdict != nil }

func (k *Call) withdraw(cause error) {
	k.recv.Withdraw(cause)
	k.Engine.Run()
}

// settled fails a receive that is hopeless, and reports whether the call has ended.
func (k *Call) settled() bool {
	if k.hopeless() {
		k.withdraw(k.recv.Mailbox().Verdict)
	}
	return k.ended()
}

// grace is how long a blocking receive goes on with a message that has matched, after its context has ended.
// That usually sees the message through, which is cheaper than keeping it.
const grace = 100 * time.Millisecond

// Receive is Run for the call of a receive. If it gives up, the message is there for the next receive.
func (k *Call) Receive(ctx context.Context) (Status, error) {
	e := k.Engine
	e.Lock()
	defer e.Unlock()
	k.Blocking = true
	if err := k.begin(); err != nil {
		return Status{}, err
	}
	err := e.Await(ctx, k.settled)
	if sched.IsExpiry(err) && k.recv.Arriving() {
		brief, cancel := context.WithTimeout(context.Background(), grace)
		defer cancel()
		_ = e.Await(brief, k.settled) // the first error says more
	}
	if k.ended() {
		status := k.status()
		return status, k.take()
	}
	err = k.giveUp(err)
	if k.recv.Delivered() && e.Err() == nil {
		return k.status(), nil
	}
	return Status{}, err
}

// peek is a wait for a tagged message that does not receive it.
type peek struct {
	call endpoint.Call
	box  endpoint.Mailbox
}

func (p *peek) Mailboxes(visit func(*endpoint.Mailbox, bool)) { visit(&p.box, true) }
func (*peek) Growing() bool                                   { return false }
func (*peek) Wake() bool                                      { return false }

// Probe looks for a message without receiving it, and waits for one if asked to.
func (c *Comm) Probe(ctx context.Context, from, tag int, wait bool) (status Status, found bool, err error) {
	peer, err := c.peerOf(from, tag, true)
	if err != nil {
		return status, false, err
	}
	e, ch := c.Engine(), c.Channel()
	look := func() bool {
		if offer := ch.Peek(peer, tag); offer != nil {
			got := route.EnvelopeOf(offer)
			status, found = Status{ch.RankOf(got.Peer), got.Tag, got.Bytes / max(1, got.Format.Type.Size())}, true
		}
		return found
	}
	if !wait {
		_, err = e.Test(look)
		return status, found, c.Adopt(err)
	}
	e.Lock()
	defer e.Unlock()
	p := &peek{box: endpoint.Mailbox{Peer: peer, Rank: from}}
	if err := ch.BeginMessage(&p.call, endpoint.NameOf("comm: Probe")); err != nil {
		return status, false, err
	}
	defer p.call.End(nil)
	p.call.Work, p.call.Step, p.box.Owner = p, endpoint.Hops, p
	p.box.SetWaiting(true)
	err = c.Adopt(e.Await(ctx, func() bool { return look() || p.box.Verdict != nil }))
	switch {
	case err == nil && !found:
		err = p.box.Verdict
	case from != endpoint.Any:
		err = sched.Awaiting(err, []int{from})
	}
	return status, found, err
}
