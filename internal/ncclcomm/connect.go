package ncclcomm

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ferrycomm/ferry/internal/coll"
	"github.com/ferrycomm/ferry/internal/gpu/driver"
	"github.com/ferrycomm/ferry/internal/group"
)

// Request is a rank's part of a call of Connect.
type Request struct {
	Use Use
	// Channels may repeat. Each has its other end in its peer's request.
	Channels []Channel
	// Busy says that the rank may have queued a round that its peers queue only after this call. Connecting would wait behind that.
	Busy bool
}

// stance is what ranks tell each other at each step.
type stance struct {
	// These hold if they do on any rank.
	wanted, absent, unrefused, unconnected, busy, pending bool
	// Only one rank gives these.
	id   driver.NCCLID
	turn uint64
	// obstacle is the text of the lowest rank that has one.
	obstacle [300]byte
}

func (a stance) with(b stance) stance {
	a.wanted, a.absent, a.unrefused = a.wanted || b.wanted, a.absent || b.absent, a.unrefused || b.unrefused
	a.unconnected, a.busy, a.pending = a.unconnected || b.unconnected, a.busy || b.busy, a.pending || b.pending
	a.id, a.turn, a.obstacle = cmp.Or(a.id, b.id), cmp.Or(a.turn, b.turn), cmp.Or(a.obstacle, b.obstacle)
	return a
}

func (a *stance) object(format string, rank int, err error) {
	if err != nil {
		copy(a.obstacle[:], fmt.Sprintf(format+" (%v)", rank, err))
	}
}

func (a *stance) objection() string { return string(bytes.TrimRight(a.obstacle[:], "\x00")) }

func (a *stance) share(ctx context.Context, c *group.Comm) error {
	return coll.Tally(ctx, c, nil, a, stance.with)
}

// Connect returns the communicator of c's ranks, with all the channels connected that it can serve, or else why there is none.
// It is steps of a scope, and has the same outcome on all ranks. If no rank has a channel, there is neither.
func Connect(ctx context.Context, c *group.Comm, r Request) (n *Comm, obstacle string, err error) {
	s, k := c.Home().NCCL.(*Set), keyOf(c, r.Use)
	n, obstacle = s.lookUp(k)
	all := stance{wanted: len(r.Channels) > 0, absent: n == nil, unrefused: obstacle == "", busy: r.Busy}
	if err := all.share(ctx, c); err != nil || !all.wanted {
		return nil, "", err
	}
	if !all.unrefused {
		return nil, obstacle, nil
	}
	if all.absent && all.busy {
		return nil, whileBusy, nil
	}
	if all.absent {
		n, obstacle, err = s.start(ctx, c)
	}
	if n != nil {
		obstacle, err = n.connect(ctx, c, r)
	}
	if obstacle != "" || err != nil {
		n = nil
	}
	if all.absent { // what has never worked is not tried again
		s.remember(k, n, obstacle)
	}
	return n, obstacle, err
}

const whileBusy = "NCCL cannot connect while a round of another task has been started and not waited for"

// start makes a communicator of the ranks that have NCCL. Without one, it says why.
func (s *Set) start(ctx context.Context, c *group.Comm) (_ *Comm, obstacle string, err error) {
	n, lack := s.newComm(c)
	var library driver.NCCL
	if lack == nil {
		library, lack = s.library(c)
	}
	has := make([]int, c.Size())
	if lack == nil {
		has[c.Rank()] = 1
	}
	var lacking, named stance
	lacking.object("rank %d has no NCCL", c.Rank(), lack)
	if err := coll.Overlay(ctx, c, nil, has); err != nil {
		return nil, "", err
	}
	if err := lacking.share(ctx, c); err != nil {
		return nil, "", err
	}
	size := 0
	for _, one := range has {
		n.ranks, size = append(n.ranks, one*(size+1)-1), size+one
	}
	n.lack = lacking.objection()
	if size < 2 {
		return nil, n.lack, nil
	}
	me := n.ranks[c.Rank()]
	if me == 0 {
		var failure error
		named.id, failure = library.NewID()
		named.object(cannotStart, c.Rank(), failure)
	}
	if err := named.share(ctx, c); err != nil || named.objection() != "" {
		return nil, named.objection(), err
	}
	obstacle, err = n.together(ctx, c, func() error {
		if me < 0 {
			return nil
		}
		return n.finish(func() (err error) {
			n.handle, err = library.Join(c.Router().Ctx.Context, named.id, me, size)
			return err
		})
	})
	if obstacle != "" || err != nil {
		return nil, obstacle, err
	}
	return n, "", nil
}

const cannotStart = "NCCL cannot start on rank %d"

func (s *Set) library(c *group.Comm) (driver.NCCL, error) {
	r := c.Router()
	for rank, place := range r.Places {
		if rank != r.Rank && place.Process == r.Places[r.Rank].Process {
			return nil, errors.New("it shares its process with another")
		}
	}
	if !r.Ctx.Info.Primary {
		return nil, errors.New("its context is not the GPU's primary one")
	}
	return s.Load()
}

// connect sends a byte on each new channel, in a turn of its own.
func (n *Comm) connect(ctx context.Context, c *group.Comm, r Request) (obstacle string, err error) {
	var fresh []Channel
	var transfers []driver.Transfer
	for _, ch := range r.Channels {
		if n.Obstacle(c.Rank(), ch.Rank) != "" || n.connected[ch] || slices.Contains(fresh, ch) {
			continue
		}
		at := n.scratch.Dev
		if !ch.Sends {
			at += uintptr(1 + ch.Rank)
		}
		fresh, transfers = append(fresh, ch), append(transfers, n.Transfer(ch, at, 1))
	}
	all := stance{unconnected: len(fresh) > 0, busy: r.Busy}
	if err := all.share(ctx, c); err != nil || !all.unconnected {
		return "", err
	}
	if all.busy {
		return whileBusy, nil
	}
	if c.Rank() == 0 {
		all.turn = n.Draw()
	}
	if err := all.share(ctx, c); err != nil {
		n.Abort(err)
		return "", err
	}
	for _, ch := range fresh {
		n.connected[ch] = true
	}
	return n.together(ctx, c, func() error {
		for !n.Due(all.turn) {
			time.Sleep(glance)
		}
		fence, err := n.Serve(transfers)
		fence.Release()
		return err
	})
}

const (
	// glance is how long ranks wait for NCCL between asking each other how far they are.
	glance = 2 * time.Millisecond
	// patience is how long it may take in all. Its own attempts to reach a peer end sooner.
	patience = 5 * time.Minute
)

// together runs a call that waits for the other ranks' calls. If one fails, all abort the communicator, and it returns why.
func (n *Comm) together(ctx context.Context, c *group.Comm, call func() error) (obstacle string, err error) {
	var failure error
	ended, started := make(chan struct{}), time.Now()
	go func() {
		defer close(ended)
		failure = call()
	}()
	for {
		var all stance
		select {
		case <-ended:
			all.object(cannotStart, c.Rank(), failure)
		case <-time.After(glance):
			all.pending = true
			if time.Since(started) > patience {
				all.object(cannotStart, c.Rank(), fmt.Errorf("it has not answered in %v", patience))
			}
		}
		if err := all.share(ctx, c); err != nil || all.objection() != "" {
			n.Abort(cmp.Or(err, errors.New(all.objection())))
			<-ended
			return all.objection(), err
		}
		if !all.pending {
			return "", nil
		}
	}
}
