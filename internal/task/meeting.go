package task

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/sched"
	"github.com/ferrycomm/ferry/internal/sys/spin"
)

// meeting is the ranks of a task that are in one process.
type meeting struct {
	members []*member // by rank
	teams   []*team
	present int
	leading atomic.Int32 // the teams that have yet to launch
	// cores is how many goroutines can run at once.
	cores int
	// stopped, if not nil, is why some member comes no more.
	stopped error

	// One member compiles for all, so one that gives up has to wait for that, or else forestall it.
	compiling sync.Mutex
	abandoned bool
}

// meetingKey tells apart the tasks of the Comms that one Split has made, which have the same ID.
type meetingKey struct {
	id    uint64
	first int
}

// seat is a member's place in a meeting. From the moment that all are present, the last to come has the use of it.
type seat struct {
	present bool
	on      *gpu.Stream
	graph   *replay // if the member would launch a whole one
	// fence is what the team's launches follow and then, for the member's stream, what follows them. The leader needs neither.
	fence      *gpu.Fence
	executable uintptr // that a leader is to launch, if not a round
	err        error
	outcome    atomic.Uint32
}

// The outcomes of a meeting.
const (
	undecided = iota
	// leading is not the last: it has a leader launch for its team.
	leading
	launched
	// apart says that the ranks' graphs cannot be launched as one.
	apart
)

// meet waits until all members have come to a round, or to graphs that start with it, and one of them has launched for all.
func (m *member) meet(ctx context.Context, on *gpu.Stream, graph *replay) (done bool, err error) {
	seat := &m.seat
	seat.on, seat.graph, seat.err = on, graph, nil
	seat.outcome.Store(undecided)
	if m != m.team.leader() {
		seat.fence, err = on.Record()
		if m.check(err) != nil {
			return false, err
		}
	}
	last, err := m.arrive()
	if last {
		m.meeting.launchAll(m)
	}
	if err == nil {
		err = m.await(ctx)
	}
	done = err == nil && seat.outcome.Load() == launched
	if done {
		err = m.check(on.Await(seat.fence))
	}
	seat.fence.Release()
	seat.fence, seat.graph = nil, nil
	return done, err
}

func (m *member) arrive() (last bool, err error) {
	m.rank.mu.Lock()
	defer m.rank.mu.Unlock()
	if err := m.checkNextRound(); err != nil {
		return false, err
	}
	m.checkIn()
	last = m.meeting.present == len(m.meeting.members)
	for i := 0; last && i < len(m.meeting.members); i++ {
		m.meeting.members[i].checkOut()
	}
	return last, nil
}

func (m *member) checkIn() {
	m.seat.present, m.rank.seated = true, append(m.rank.seated, m)
	m.meeting.present++
}

func (m *member) checkOut() {
	m.seat.present, m.rank.seated = false, slices.DeleteFunc(m.rank.seated, func(other *member) bool { return other == m })
	m.meeting.present--
}

const (
	// lookEvery is the number of polls after which a member that waits looks for a reason to stop.
	lookEvery = 128
	// keepCoreFor covers the few launches that a member usually waits for. Giving way in that time would cost as much as another.
	keepCoreFor = 20 * time.Microsecond
)

// spinUntil returns the time up to which a wait that starts now keeps its core.
func (t *meeting) spinUntil() time.Duration {
	if len(t.members) > t.cores {
		return 0
	}
	return spin.Now() + keepCoreFor
}

func (m *member) await(ctx context.Context) error {
	var (
		deadline spin.Deadline
		backoff  spin.Backoff
		until    = m.meeting.spinUntil()
	)
	for polls := 1; ; polls++ {
		if outcome := m.seat.outcome.Load(); outcome > leading {
			return m.seat.err
		} else if outcome == leading {
			m.team.lead()
		}
		if spin.Now() < until {
			continue
		}
		backoff.Pause()
		if polls%lookEvery != 0 {
			continue
		}
		m.stream.Progress()
		expired := deadline.Check()
		if ctx.Err() != nil {
			expired = sched.Expired(ctx)
		}
		if err := m.leaveIfHopeless(expired); err != nil {
			return err
		}
	}
}

func (m *member) leaveIfHopeless(expired error) error {
	m.rank.mu.Lock()
	defer m.rank.mu.Unlock()
	if !m.seat.present { // the launch has begun
		return nil
	}
	if other, missed := m.meeting.awaits(m.rank, map[*meeting]bool{}); other != nil {
		err := m.rank.orderMismatch(other.Router.Rank)
		m.stream.fail(err)
		missed.stream.fail(err)
	}
	err := m.checkNextRound()
	if err == nil && expired != nil {
		absent := m.meeting.members[slices.IndexFunc(m.meeting.members, func(mate *member) bool { return !mate.seat.present })]
		err = fmt.Errorf("waiting for rank %d: %w", absent.comm.Rank(), expired)
	}
	if err != nil {
		m.checkOut()
	}
	return err
}

// awaits returns a rank that is absent because it waits in other meetings, one of which misses a member of r. It returns nil if there is none.
func (t *meeting) awaits(r *Rank, seen map[*meeting]bool) (other *Rank, missed *member) {
	seen[t] = true
	for _, absent := range t.members {
		if absent.seat.present {
			continue
		}
		if absent.rank == r {
			return r, absent
		}
		for _, elsewhere := range absent.rank.seated {
			if seen[elsewhere.meeting] {
				continue
			}
			if _, missed := elsewhere.meeting.awaits(r, seen); missed != nil {
				return absent.rank, missed
			}
		}
	}
	return nil, nil
}

// launchAll launches for all members, which have come and are waiting.
func (t *meeting) launchAll(by *member) {
	first := t.members[0]
	rounds := t.members
	var (
		whole *joint
		err   error
	)
	if slices.ContainsFunc(t.members, func(m *member) bool { return m.seat.graph != nil }) {
		whole, err = t.joint()
		if whole == nil && err == nil {
			t.sendGraphsAway()
			return
		}
	}
	if whole != nil {
		rounds = whole.rounds
	}
	if err == nil {
		err = first.rank.admit(rounds...)
	}
	if err == nil {
		err = first.check(t.launch(by, whole))
	}
	for _, m := range t.members {
		m.seat.err = err
		m.seat.outcome.Store(launched)
	}
}

// launch queues all the teams' work, each on a thread of its own. One thread could be held up by a free
// on one GPU, which would be waiting for a kernel that needs what that thread has yet to launch on another.
func (t *meeting) launch(by *member, whole *joint) error {
	if len(t.teams) == 1 {
		return t.teams[0].launchForAll(whole.executable(0))
	}
	by.rank.launching.Lock()
	defer by.rank.launching.Unlock()
	t.leading.Store(int32(len(t.teams)))
	for i, team := range t.teams {
		seat := &team.leader().seat
		seat.executable = whole.executable(i)
		if team != by.team {
			seat.outcome.Store(leading)
		}
	}
	by.team.lead()
	for backoff, until := spin.Backoff(0), t.spinUntil(); t.leading.Load() > 0; {
		if spin.Now() >= until {
			backoff.Pause()
		}
	}
	var err error
	for _, team := range t.teams {
		err = cmp.Or(err, team.leader().seat.err)
	}
	return err
}

func (t *team) lead() {
	m := t.leader()
	m.seat.err = t.launchForAll(m.seat.executable)
	m.seat.outcome.Store(undecided)
	m.meeting.leading.Add(-1)
}

// sendGraphsAway has the members that came with a graph launch its parts one by one. The others go on waiting.
func (t *meeting) sendGraphsAway() {
	p := t.members[0].rank.Process
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, m := range t.members {
		if m.seat.graph == nil {
			m.checkIn()
		} else {
			m.seat.outcome.Store(apart)
		}
	}
}

// launchForAll queues a round, or else a graph, on the leader's stream: after the work of all the team's seats, and before what they queue next.
func (t *team) launchForAll(executable uintptr) (err error) {
	on, others := t.leader().seat.on, t.members[1:]
	for _, m := range others {
		err = cmp.Or(err, on.Await(m.seat.fence))
	}
	switch {
	case err != nil:
	case executable != 0:
		err = on.Context().LaunchGraph(on.Handle(), executable)
	default:
		err = t.launch(on, false)
	}
	if err != nil || len(others) == 0 {
		return err
	}
	after, err := on.Record()
	for _, m := range others {
		m.seat.fence.Release()
		m.seat.fence = after.Retain()
	}
	after.Release()
	return err
}
