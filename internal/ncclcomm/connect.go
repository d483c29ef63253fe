package ncclcomm

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ferrycomm/ferry/internal/coll"
	"github.com/ferrycomm/ferry/internal/gpu/driver"
	"github.com/ferrycomm/ferry/internal/group"
)

// status is what ranks tell each other at each step.
type status struct {
	// These hold if they do on any rank.
	wanted, unrefused, unconnected, busy, pending bool
	// id is that of a rank's communicator, and differing says that the ranks have not all the same.
	id        driver.NCCLID
	differing bool
	// Only one rank gives this.
	turn uint64
	// obstacle is the text of the lowest rank that has one.
	obstacle [300]byte
}

func (a status) with(b status) status {
	a.wanted, a.unrefused, a.unconnected = a.wanted || b.wanted, a.unrefused || b.unrefused, a.unconnected || b.unconnected
	a.busy, a.pending, a.differing = a.busy || b.busy, a.pending || b.pending, a.differing || b.differing || a.id != b.id
	a.id, a.turn, a.obstacle = cmp.Or(a.id, b.id), cmp.Or(a.turn, b.turn), cmp.Or(a.obstacle, b.obstacle)
	return a
}

func (a *status) setObstacle(format string, rank int, err error) {
	if err != nil {
		copy(a.obstacle[:], fmt.Sprintf(format+" (%v)", rank, err))
	}
}

func (a *status) obstacleText() string { return string(bytes.TrimRight(a.obstacle[:], "\x00")) }

func (a *status) share(ctx context.Context, c *group.Comm) error {
	return coll.Tally(ctx, c, nil, a, status.with)
}

// Connect returns the communicator of c's ranks, with all the channels connected that it can serve, or else why there is none.
// It is steps of a scope, and has the same outcome on all ranks. If no rank has a channel, there is neither.
// Channels may repeat, and each has its other end among its peer's.
func Connect(ctx context.Context, c *group.Comm, use Use, channels []Channel) (n *Comm, obstacle string, err error) {
	s, k := Of(c), keyOf(c, use)
	n, obstacle = s.lookUp(k)
	all := status{wanted: len(channels) > 0, unrefused: obstacle == "", busy: s.Unwaited.Load() > 0}
	if n != nil {
		all.id = n.id
	}
	if err := all.share(ctx, c); err != nil || !all.wanted {
		return nil, "", err
	}
	absent := n == nil || all.differing
	switch {
	case !all.unrefused:
		return nil, obstacle, nil
	case absent && all.busy: // loading its kernels may wait for that round, which peers may queue only after this call
		return nil, "NCCL cannot start while a task's round has been started and not waited for", nil
	case absent:
		n, obstacle, err = s.start(ctx, c)
	}
	if n != nil {
		obstacle, err = n.connect(ctx, c, channels)
	}
	if obstacle != "" || err != nil {
		n = nil
	}
	if absent { // what has never worked is not tried again
		s.remember(k, n, obstacle)
	}
	return n, obstacle, err
}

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
	var lacking, named status
	lacking.setObstacle("rank %d has no NCCL", c.Rank(), lack)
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
	n.lack = lacking.obstacleText()
	if size < 2 {
		return nil, n.lack, nil
	}
	me := n.ranks[c.Rank()]
	if me == 0 {
		var failure error
		named.id, failure = library.NewID()
		named.setObstacle(cannotStart, c.Rank(), failure)
	}
	if err := named.share(ctx, c); err != nil || named.obstacleText() != "" {
		return nil, named.obstacleText(), err
	}
	n.id = named.id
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

// connect has NCCL connect the channels, unless it has all ranks' already.
func (n *Comm) connect(ctx context.Context, c *group.Comm, channels []Channel) (obstacle string, err error) {
	var (
		all       status
		transfers []driver.Transfer
	)
	usable := map[Channel]bool{}
	for _, ch := range channels {
		if n.Obstacle(c.Rank(), ch.Rank) == "" && !usable[ch] {
			_, connected := n.connected.Load(ch)
			usable[ch], all.unconnected, transfers = true, all.unconnected || !connected, append(transfers, n.Transfer(ch, n.scratch.Dev, 1))
		}
	}
	if err := all.share(ctx, c); err != nil || !all.unconnected {
		return "", err
	}
	// Past the next step, a rank that gave up would cost all the communicator's users their peer.
	ctx = context.WithoutCancel(ctx)
	if err := coll.Barrier(ctx, c, nil); err != nil {
		return "", err
	}
	if c.Rank() == 0 {
		all.turn = n.Draw()
	}
	if err := all.share(ctx, c); err != nil {
		n.Abort(err)
		return "", err
	}
	obstacle, err = n.together(ctx, c, func() error {
		for !n.Due(all.turn) {
			time.Sleep(pollPeriod)
		}
		defer n.served.Add(1)
		return n.connectByCapture(transfers)
	})
	for ch := range usable {
		n.connected.Store(ch, true)
	}
	return obstacle, err
}

// connectByCapture captures transfers into a graph that never runs. NCCL connects for them all the same, and with
// no kernel of theirs, they need no place in the order of the rounds that other goroutines may be queuing.
func (n *Comm) connectByCapture(transfers []driver.Transfer) (err error) {
	if len(transfers) == 0 {
		return nil
	}
	c, on := n.Stream.Context(), n.Stream.Handle()
	c.PutOffWaits()
	defer func() { err = errors.Join(err, c.ResumeWaits()) }()
	if err := c.BeginCapture(on); err != nil {
		return err
	}
	queued := n.Queue(on, transfers)
	graph, err := c.EndCapture(on)
	if graph != 0 {
		err = c.DestroyGraph(graph)
	}
	return cmp.Or(queued, err)
}

const (
	// pollPeriod is how long ranks wait for NCCL between asking each other how far they are.
	pollPeriod = 2 * time.Millisecond
	// startTimeout is how long it may take in all. Its own attempts to reach a peer end sooner.
	startTimeout = 5 * time.Minute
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
		var all status
		select {
		case <-ended:
			all.setObstacle(cannotStart, c.Rank(), failure)
		case <-time.After(pollPeriod):
			all.pending = true
			if time.Since(started) > startTimeout {
				all.setObstacle(cannotStart, c.Rank(), fmt.Errorf("it has not answered in %v", startTimeout))
			}
		}
		if err := all.share(ctx, c); err != nil || all.obstacleText() != "" {
			n.Abort(cmp.Or(err, errors.New(all.obstacleText())))
			<-ended
			return all.obstacleText(), err
		}
		if !all.pending {
			return "", nil
		}
	}
}
