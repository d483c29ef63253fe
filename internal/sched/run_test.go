package sched_test

import (
	"context"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/sched"
	"github.com/ferrycomm/ferry/internal/transport"
	"github.com/ferrycomm/ferry/internal/transport/scripted"
)

// stage is the oracle's view of a stage with two steps.
type stage struct {
	sides sched.Sides
	after []int
	steps [2]*step
}

// judge checks a round against the definitions of Add and Ended.
func judge(t *testing.T, r *rank, stages []stage, round int) {
	var unended sched.Sides
	issued := make([]bool, len(stages))
	for i, g := range stages {
		due := g.sides&^r.Posted() == 0
		for _, j := range g.after {
			due = due && issued[j]
		}
		issued[i] = due
		for _, s := range g.steps {
			require.Equal(t, due, s.starts == round+1, "stage %d", i)
			issued[i] = issued[i] && s.state != sched.Running
			if !due || s.state != sched.Ended {
				unended |= g.sides
			}
		}
	}
	for _, sides := range []sched.Sides{sched.Recvs, sched.Sends, sched.Both} {
		require.Equal(t, unended&sides == 0, r.Ended(sides), "sides %d", sides)
	}
}

func TestAStageStartsJustWhenItsSidesArePostedAndItsPrerequisitesIssued(t *testing.T) {
	for seed := range uint64(60) {
		r, random := onHost(), rand.New(rand.NewPCG(seed, 0))
		stages := make([]stage, 1+random.IntN(7))
		var steps []*step
		for i := range stages {
			g := stage{sched.Sides(1 + random.IntN(3)), random.Perm(i)[:random.IntN(min(i, 2)+1)], [2]*step{r.step("", 0), r.step("", 0)}}
			stages[i], steps = g, append(steps, g.steps[:]...)
			require.Equal(t, i, r.Add(g.sides, g.after, g.steps[0], g.steps[1]))
		}
		for round := range 3 {
			for _, s := range steps {
				s.state = sched.State(random.IntN(3))
			}
			r.open(t, sched.Sides(1+random.IntN(3)), nil)
			for judge(t, r, stages, round); r.rounds == round; judge(t, r, stages, round) {
				if s := steps[random.IntN(len(steps))]; random.IntN(10) > 0 {
					s.become(min(s.state+1, sched.Ended))
				} else {
					r.Post(sched.Both&^r.Posted(), nil)
				}
			}
			require.Equal(t, round+1, r.rounds, "seed %d", seed)
		}
	}
}

func TestAnIssuedStepLetsLaterStagesStartButKeepsTheRoundOpen(t *testing.T) {
	r := onHost()
	a := r.step("a", sched.Running)
	r.Add(sched.Both, []int{sched.None}, a, r.step("b", sched.Ended))
	r.Then(r.step("c", sched.Ended), r.step("d", sched.Ended))
	r.open(t, sched.Both, nil)
	require.Equal(t, "ab", r.started)
	a.become(sched.Issued)
	require.Equal(t, "abcd", r.started)
	require.Zero(t, r.rounds)
	a.become(sched.Ended)
	r.pass()
	require.Equal(t, 1, r.rounds)
}

func TestAStepIsPolledOnlyAfterAWakeAndNeverAfterItsEnd(t *testing.T) {
	r := onHost()
	a, b := r.step("a", sched.Running), r.step("b", sched.Running)
	r.Then(a, b)
	r.open(t, sched.Both, nil)
	a.become(sched.Ended)
	a.polls, b.polls = 0, 0
	require.False(t, r.Engine.Advance())
	r.Wake()
	r.Wake()
	require.True(t, r.Engine.Busy())
	r.Engine.Advance()
	require.Equal(t, []int{0, 1}, []int{a.polls, b.polls})
	require.False(t, r.Engine.Busy())
}

func TestLaterCompilesTheRestOnceTheStagesBeforeItHaveRun(t *testing.T) {
	r := onHost()
	a, b := r.step("a", sched.Running), r.step("b", sched.Running)
	r.Then(a)
	r.Later(func() {
		r.Then(b)
		r.Later(func() {
			for range 20 { // enough for the stages to move in memory
				r.Then(r.step("c", sched.Ended))
			}
		})
	})
	r.open(t, sched.Both, nil)
	require.Equal(t, "a", r.started)
	a.become(sched.Ended)
	require.Equal(t, "ab", r.started)
	require.True(t, r.Growing())
	b.become(sched.Ended)
	require.Len(t, r.started, 22)
	require.False(t, r.Growing())
	require.Equal(t, 1, r.rounds)
}

func TestRoundsAllocateNothing(t *testing.T) {
	r := onHost()
	a, b := r.step("", sched.Running), r.step("", sched.Running)
	first := r.Add(sched.Recvs, nil, a)
	r.Add(sched.Both, []int{first, r.Add(sched.Sends, nil, b)}, sched.Func(func() {}), new(sched.Sync))
	require.Zero(t, testing.AllocsPerRun(1000, func() {
		a.state, b.state = sched.Running, sched.Issued
		r.open(t, sched.Recvs, nil)
		r.Post(sched.Sends, nil)
		a.become(sched.Ended)
		b.become(sched.Ended)
	}))
	require.Equal(t, 1001, r.rounds)
}

func TestAWaitThatExpiresNamesThePeersOfTheStepsThatHaveStarted(t *testing.T) {
	r := onHost()
	talker := func(rank int, state sched.State) *step {
		s := r.step("", state)
		s.box.Peer, s.box.Rank = rank, rank
		return s
	}
	r.Then(talker(3, sched.Running), talker(1, sched.Issued), talker(3, sched.Running), talker(2, sched.Ended),
		talker(0, sched.Running), talker(endpoint.Any, sched.Running))
	r.Then(talker(4, sched.Running))
	r.open(t, sched.Both, nil)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	err := sched.Awaiting(r.Engine.Wait(ctx, func() bool { return r.Ended(sched.Both) }), r.Awaited())
	require.True(t, sched.IsExpiry(err))
	require.ErrorIs(t, err, context.Canceled)
	require.EqualError(t, err, "waiting for ranks [1 3]: context canceled")
}

func TestAFailureOfTheTransportEndsAWaitAndStartsNothingMore(t *testing.T) {
	r := onHost()
	a := r.step("a", sched.Running)
	r.Then(a)
	r.Then(r.step("b", sched.Ended))
	r.open(t, sched.Both, nil)
	r.net.Ends[0].Fail, r.net.Ends[0].FailAt = "Poll", 3
	require.Equal(t, scripted.ErrInjected, r.Engine.Wait(t.Context(), func() bool { return false }))
	a.become(sched.Ended)
	require.Equal(t, "a", r.started)
	require.Zero(t, r.rounds)
}

// gatherer ends once its schedule has gathered.
type gatherer struct {
	s     *sched.Schedule
	ended bool
}

func (g *gatherer) Start(s *sched.Schedule) sched.State {
	g.s, g.ended = s, false
	return sched.Running
}

func (g *gatherer) Poll() sched.State {
	g.ended = g.s.Coalesced()
	if g.ended {
		return sched.Ended
	}
	return sched.Running
}

func gathering(t *testing.T, patience time.Duration) (*rank, *gatherer, *step) {
	r, g := onHost(), new(gatherer)
	straggler := r.step("", sched.Running)
	r.Engine.CoalesceFor, straggler.late = patience, true
	r.Then(g, straggler)
	r.open(t, sched.Both, nil)
	return r, g, straggler
}

func TestGatheringWaitsWhileAStepIsLate(t *testing.T) {
	r, g, straggler := gathering(t, time.Hour)
	for range 10 {
		r.Engine.Advance()
	}
	require.False(t, g.ended)
	straggler.late = false
	r.Engine.Advance()
	require.True(t, g.ended, "it keeps itself awake")
}

func TestGatheringEndsThoughAStepStaysLate(t *testing.T) {
	_, g, _ := gathering(t, 0)
	require.True(t, g.ended)

	r, g, _ := gathering(t, time.Microsecond)
	require.False(t, g.ended)
	require.NoError(t, r.Engine.Wait(t.Context(), func() bool { return g.ended }))
}

// A send may see for itself that its packet has left, and then serve a message to another peer.
func TestAPlaceThatIsUsedAgainHoldsUpNoOtherPeersLine(t *testing.T) {
	places := make([]transport.Place, 3)
	net := scripted.New(places, 0)
	net.SlowTickets = true
	r := &rank{net: net}
	r.Init(sched.NewEngine(endpoint.New(net.Ends[0], 0, places), nil, false), nil)
	r.comm = r.Engine.Open(1, "Comm", 0)
	waiter := r.step("", sched.Running)
	r.Then(waiter)
	r.open(t, sched.Both, nil)

	var (
		other         sched.Schedule
		reused, later sched.Place
	)
	other.Init(r.Engine, nil)
	post := func(s *sched.Schedule, p *sched.Place, peer int) {
		s.WakeWhenSent(p, peer, r.Engine.Post(peer, r.Engine.NewPacket(endpoint.Offer)))
	}
	post(&other, &reused, 1)
	post(&r.Schedule, &later, 1)
	require.True(t, net.Release(0, 1))
	post(&other, &reused, 2)

	polls := waiter.polls
	require.True(t, net.Release(0, 1))
	r.Engine.Advance()
	require.Greater(t, waiter.polls, polls)
}
