package task

import (
	"slices"
	"sync/atomic"

	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/transport"
)

// traffic is a link's messages as its proxy sees them, and belongs to that goroutine.
//
// A receive is always posted, but MPI cannot take back a send. So each end's last notice says how many it has
// started, and the other end receives those, whether or not its stream wants them, before it cancels the next.
type traffic struct {
	sends, recvs []transfer
	// These are copies of what the lock guards.
	mine    report
	heard   heard
	aborted bool
	// begun, if its clock is not zero, is due to be told.
	begun sample
	// discarded says that making the task has failed here, so that nothing is ever posted.
	discarded bool

	told                     report
	greeted, ended, finished bool
}

// heard is what the peer's notices have said of its transfers.
type heard struct {
	open, last bool
	sent       []round
	// These are from the latest notice, and the one before.
	begun, earlier sample
}

// transfer is one message, round after round.
type transfer struct {
	x   *message
	tag int
	// round is the latest that has been sent or, for a receive, that has arrived.
	round round
	ops   []transport.Op
	// full says that the stream has yet to unpack what has arrived.
	full, canceled bool
}

// addTransfer gives a message to the proxy, and a receive's tag to the terms.
func (l *link) addTransfer(x *message, to *terms) (err error) {
	t := transfer{x: x, round: beforeFirst}
	if err := x.allocate(gpu.Pinned); err != nil {
		return err
	}
	if x.sending {
		l.traffic.sends = append(l.traffic.sends, t)
		return nil
	}
	t.tag, err = l.m.rank.startedProxy.Load().takeTag()
	if err == nil {
		l.traffic.recvs, to.Tags = append(l.traffic.recvs, t), append(to.Tags, t.tag)
	}
	return err
}

func (t *transfer) forStream() *atomic.Uint32 { return word(t.x.m.page.Add(t.x.mine.ValuesAt)) }

// signaled reports whether the stream has signaled the proxy since the last call.
func (t *transfer) signaled() bool {
	w := word(t.x.m.page.Add(t.x.mine.ValuesAt + valueBytes))
	return w.Load() != 0 && w.Swap(0) != 0
}

func (t *transfer) post(start func(peer, tag int, addr gpu.Addr, bytes int) (transport.Op, error)) error {
	x := t.x
	for at, most := 0, x.m.rank.Router.Limits.Bulk; at < x.mine.Bytes; at += most {
		op, err := start(x.link.world, t.tag, x.buffer[0].Base.Add(at), min(most, x.mine.Bytes-at))
		if err != nil {
			return err
		}
		t.ops = append(t.ops, op)
	}
	return nil
}

// test reports whether the last of the ops has just ended.
func (t *transfer) test() (bool, error) {
	for len(t.ops) > 0 {
		if done, err := t.ops[0].Test(); !done || err != nil {
			return false, err
		}
		t.ops = slices.Delete(t.ops, 0, 1)
		if len(t.ops) == 0 {
			return true, nil
		}
	}
	return false, nil
}

// expecting reports whether the link's transfers may move soon.
func (l *link) expecting() bool {
	t, queued := &l.traffic, l.m.lastQueued()
	behind := func(x transfer) bool { return queued.after(x.round) || x.x.sending && len(x.ops) > 0 }
	if t.finished || t.ended && !t.heard.last && !slices.ContainsFunc(t.sends, behind) && (t.aborted || !slices.ContainsFunc(t.recvs, behind)) {
		return false
	}
	return l.m.replayed.Load() || t.ended || slices.ContainsFunc(t.sends, behind) || slices.ContainsFunc(t.recvs, behind)
}

// serve takes a link as far as it goes.
func (p *proxy) serve(l *link) (moved bool, err error) {
	t := &l.traffic
	if t.finished {
		return false, nil
	}
	for i := 0; i < len(t.sends) && err == nil && !t.discarded; i++ {
		var stirred bool
		stirred, err = p.send(t, &t.sends[i])
		moved = moved || stirred
	}
	for i := 0; i < len(t.recvs) && err == nil && !t.discarded; i++ {
		var stirred bool
		stirred, err = p.recv(t, i)
		moved = moved || stirred
	}
	if err != nil {
		return false, err
	}
	last := t.discarded || t.aborted && t.mine.Stopped ||
		t.mine.Stopped && (!l.byNCCL || !t.mine.Final.after(l.m.delivered())) && !slices.ContainsFunc(t.sends, func(x transfer) bool { return t.mine.Final.after(x.round) }) &&
			!slices.ContainsFunc(t.recvs, func(x transfer) bool { return t.mine.Final.after(x.round) })
	changed := t.mine.Stopped != t.told.Stopped || t.mine.Final != t.told.Final || t.mine.Order != t.told.Order
	if !t.ended && (!t.greeted || changed || last || t.begun.clock != 0) {
		t.greeted, t.ended, t.told = true, last, t.mine
		err = p.tell(l, last)
		t.begun.clock = 0
	}
	open := func(x transfer) bool { return len(x.ops) > 0 || !x.x.sending && !x.canceled }
	t.finished = t.discarded || t.ended && t.heard.last && !slices.ContainsFunc(t.sends, open) && !slices.ContainsFunc(t.recvs, open)
	if t.finished {
		p.stale.Store(true)
	}
	return moved || t.finished, err
}

// send starts nothing before the peer has said that it has the task.
func (p *proxy) send(t *traffic, x *transfer) (moved bool, err error) {
	if len(x.ops) == 0 && t.heard.open && !t.heard.last && !t.ended && x.signaled() {
		x.round++
		if err := x.post(p.Send); err != nil {
			return false, err
		}
	}
	sent, err := x.test()
	if sent {
		x.forStream().Store(1)
	}
	return sent, err
}

func (p *proxy) recv(t *traffic, i int) (moved bool, err error) {
	x := &t.recvs[i]
	unwanted := t.aborted || t.mine.Stopped && x.round.after(t.mine.Final)
	x.full = x.full && !unwanted && !x.signaled()
	switch over := t.heard.last && x.round == t.heard.sent[i]; {
	case x.canceled:
	case over:
		x.canceled = true
		for _, op := range x.ops {
			if err := op.Cancel(); err != nil {
				return false, err
			}
		}
	case len(x.ops) == 0 && !x.full:
		if err := x.post(p.Recv); err != nil {
			return false, err
		}
	}
	arrived, err := x.test()
	if arrived && !x.canceled {
		x.round++
		x.full = true
		x.forStream().Store(1)
	}
	return arrived, err
}
