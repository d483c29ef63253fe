package exchange

import (
	"context"
	"iter"
	"slices"

	"github.com/ferrycomm/ferry/internal/coll"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/gpu/driver"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/ncclcomm"
	"github.com/ferrycomm/ferry/internal/route"
	"github.com/ferrycomm/ferry/internal/sched"
)

// NCCL runs a communicator's groups one after another, and matches them by their order alone, while ranks may start
// the rounds of different plans in any order. So the ranks meet once they have packed, and rank 0 gives the round its
// turn. Every rank queues its groups in the order of their turns, and none waits for anything but NCCL. A network need not
// say that a peer has aborted, so each rank tells its peers how its transfers have ended.

// withNCCL is the default method, with NCCL for the peers that it is meant for.
var withNCCL = &Method{NCCL: true}

// connectNCCL has the round use NCCL, if its views are on the device. It is steps of a scope.
// NCCL checks nothing, so ranks that disagree go by the other ways, which say how.
func (r *round) connectNCCL(ctx context.Context, c *group.Comm) error {
	var channels []ncclcomm.Channel
	exchanges := append([]*round{r}, r.legs...)
	for _, x := range exchanges {
		for ch := range x.hops[0].channels() {
			if ncclcomm.Meant(c, c.Rank(), ch.Rank) {
				channels = append(channels, ch)
			}
		}
	}
	legs := uint64(len(r.legs))<<1 | bit(r.mixed)
	all := [2]vote{abstention, {format: [2]uint64{legs, legs}}}
	if len(channels) > 0 {
		all[0] = r.vote(r.class.OnDevice())
	}
	err := coll.Tally(ctx, c, r.fault, &all, func(a, b [2]vote) [2]vote { return [2]vote{a[0].plus(b[0]), a[1].plus(b[1])} })
	if err != nil || !all[0].passed() || !all[1].passed() {
		return err
	}
	n, obstacle, err := ncclcomm.Connect(ctx, c, ncclcomm.ForExchanges, channels)
	for _, ch := range channels {
		if n != nil {
			obstacle = n.Obstacle(c.Rank(), ch.Rank)
		}
		if obstacle != "" && c.Router().Forced == route.NCCL {
			r.fault = fault.At(c.Rank(), route.NCCL.CannotReach(c.Rank(), ch.Rank, obstacle))
		}
	}
	for _, x := range exchanges {
		x.nccl = n
	}
	return err
}

// channels yields the messages of a hop.
func (h hop) channels() iter.Seq2[ncclcomm.Channel, bundle] {
	return func(yield func(ncclcomm.Channel, bundle) bool) {
		for i, b := range slices.Concat(h.sends, h.recvs) {
			if !yield(ncclcomm.Channel{Rank: b.rank, Sends: i < len(h.sends)}, b) {
				return
			}
		}
	}
}

// ncclStep is the step that takes a round's turn.
type ncclStep struct {
	comm      *ncclcomm.Comm
	transfers []driver.Transfer
	// sent and received describe those.
	sent, received []Message

	s *sched.Schedule
	// These start afresh with each round. BarrierErr is why the ranks have not met, and turnErr why this one has not heard its turn.
	// PeerErr is what a peer says has gone wrong with its transfers.
	turn                              uint64
	barrierErr, turnErr, peerErr, err error
	served                            bool
	fence                             *gpu.Fence
}

// addNCCL adds the stages of the messages that NCCL takes, and returns the rest of the hop.
func (r *round) addNCCL(h hop) (rest hop) {
	if r.nccl == nil || r.fault != nil {
		return h
	}
	c, step := r.plan.Comm, &ncclStep{comm: r.nccl}
	class := sched.ClassIn(gpu.OnDevice)
	pack, unpack := &sched.Move{Layers: make([][]sched.Pair, 1), Class: class, Packs: true}, &sched.Move{Layers: make([][]sched.Pair, 1), Class: class, Skip: &step.err}
	for ch, b := range h.channels() {
		switch {
		case ncclcomm.Meant(c, c.Rank(), ch.Rank) && r.nccl.Obstacle(c.Rank(), ch.Rank) == "":
			r.fault = either(r.fault, fault.At(c.Rank(), r.addTransfer(step, ch, b, pack, unpack)))
		case ch.Sends:
			rest.sends = append(rest.sends, b)
		default:
			rest.recvs = append(rest.recvs, b)
		}
	}
	r.s.Add(sched.Both, after(r.start), pack)
	r.s.Then(sched.Func(func() { step.begin(c.Rank(), r.inherited) }), new(sched.Sync))
	coll.AddBarrier(c, r.s, &step.barrierErr)
	r.s.Then(sched.Func(func() {
		if c.Rank() == 0 && step.barrierErr == nil {
			step.turn = step.comm.Draw()
		}
	}))
	coll.AddTally(c, r.s, &step.turnErr, &step.turn, func(a, b uint64) uint64 { return max(a, b) })
	tell, hear := coll.SwapErrors(c, step.peers(), &step.err, &step.peerErr)
	due := r.s.Last()
	heard := r.s.Then(hear...)
	r.s.Add(sched.Both, []int{due}, step)
	told := r.s.Then(tell...)
	report := sched.Func(func() {
		step.err = either(step.err, step.peerErr)
		*r.recvErr, *r.sendErr = fault.Graver(*r.recvErr, step.err), fault.Graver(*r.sendErr, step.err)
	})
	r.arrivals = append(r.arrivals, r.s.Add(sched.Both, []int{heard, told}, report, unpack))
	r.moves, r.byNCCL = append(r.moves, pack, unpack), append(r.byNCCL, step)
	return rest
}

// addTransfer sends or receives a message in place, or else through a buffer.
func (r *round) addTransfer(step *ncclStep, ch ncclcomm.Channel, b bundle, pack, unpack *sched.Move) error {
	path := r.message(b.rank, b.flows, ch.Sends).Path
	described := Message{Rank: ch.Rank, Hop: int(r.firstHop), Bytes: path.Bytes(), Route: route.NCCL, Reason: "tuning found it fastest"}
	if r.plan.Comm.Router().Forced == route.NCCL {
		described.Reason = route.IsForced
	}
	if len(path) == 0 {
		return nil
	}
	flat := path
	if !path.InPlace() {
		block, err := r.s.Own.Scratch(r.s.Engine.Pool, gpu.OnDevice, path.Bytes())
		if err != nil {
			return err
		}
		flat = move.FlatPath(block.Addr, 0, path.Bytes())
		if ch.Sends {
			pack.Layers[0] = append(pack.Layers[0], sched.Pair{Dst: flat, Src: path})
		} else {
			unpack.Layers[0] = append(unpack.Layers[0], sched.Pair{Dst: path, Src: flat})
		}
	}
	step.transfers = append(step.transfers, step.comm.Transfer(ch, flat[0].Addr().Dev, path.Bytes()))
	if ch.Sends {
		step.sent = append(step.sent, described)
	} else {
		step.received = append(step.received, described)
	}
	return nil
}

func (t *ncclStep) begin(rank int, inherited error) {
	t.turn, t.turnErr, t.peerErr, t.err = 0, nil, nil, nil
	t.barrierErr = either(inherited, aborted(rank, t.comm.Err()))
}

func aborted(rank int, cause error) error {
	if cause == nil {
		return nil
	}
	return fault.At(rank, fault.New(fault.ErrAborted, "%v", cause))
}

// peers returns the ranks that it has transfers with.
func (t *ncclStep) peers() (ranks []int) {
	for _, m := range slices.Concat(t.sent, t.received) {
		ranks = append(ranks, m.Rank)
	}
	slices.Sort(ranks)
	return slices.Compact(ranks)
}

// Start implements sched.Step.
func (t *ncclStep) Start(s *sched.Schedule) sched.State {
	t.s, t.served, t.err = s, false, either(t.barrierErr, t.turnErr)
	if t.barrierErr == nil && t.turnErr != nil { // others may have a turn that waits for this rank
		t.comm.Abort(t.turnErr)
	}
	if t.err != nil {
		return sched.Ended
	}
	return sched.Running
}

// Poll implements sched.Step.
func (t *ncclStep) Poll() sched.State {
	var err error
	if !t.served && t.comm.Due(t.turn) {
		t.served = true
		t.fence, err = t.comm.Serve(t.transfers)
	}
	done := false
	if t.served && err == nil {
		done, err = t.fence.Done()
	}
	failure := either(t.peerErr, t.comm.Check()) // after the fence, as an abort ends the kernel too
	if failure != nil {
		t.comm.Abort(failure)
	}
	if !done && err == nil {
		t.s.Wake()
		return sched.Running
	}
	t.fence.Release()
	t.fence = nil
	t.err = either(t.peerErr, aborted(t.s.Call.Channel.Rank, either(failure, err)))
	if t.err != nil {
		return sched.Ended
	}
	for _, m := range t.sent {
		t.s.Count(m.Bytes, true)
	}
	for _, m := range t.received {
		t.s.Count(m.Bytes, false)
	}
	return sched.Ended
}
