package task

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"runtime"
	"slices"

	"github.com/ferrycomm/ferry/internal/coll"
	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/sched"
)

// Compiler returns a rank's round. It is steps of the scope, and fails on all ranks or none.
type Compiler func(context.Context, *group.Scope) (*sched.Round, error)

// New makes a task. It is the collective call of that name.
func New(ctx context.Context, c *group.Comm, name endpoint.Name, compile Compiler) (*Task, error) {
	scope, err := c.Begin(name)
	if err != nil {
		return nil, c.Blame(name.Text(), err)
	}
	m := &member{rank: c.Home().Tasks.(*Rank), comm: scope.Child("task"), users: 1, graphs: map[*gpu.Graph]bool{}}
	m.id = m.comm.Channel().ID
	m.queued.Store(uint32(beforeFirst))
	err = m.make(ctx, scope, compile)
	m.finishMaking(scope.Excuse(err), err)
	if scope.End(err) != nil {
		return nil, c.Blame(name.Text(), err)
	}
	t := &Task{m: m}
	t.watch = group.CloseIfLost(c.Home(), t, m.close)
	return t, nil
}

func (m *member) make(ctx context.Context, scope *group.Scope, compile Compiler) (err error) {
	c := scope.Comm
	if err := checkDevices(c); err != nil {
		return coll.Barrier(ctx, c, err)
	}
	m.Round, err = compile(ctx, scope)
	if err != nil {
		return err
	}
	if m.OnHost != nil {
		c.Engine().Lock()
		m.OnHost.Channel().Plan = &m.rank.onHost
		c.Engine().Unlock()
	}
	if err := coll.Barrier(ctx, c, m.comm.Adopt(m.enter())); err != nil || m.OnHost != nil {
		return err
	}
	for _, step := range [...]func(context.Context, *group.Comm) error{m.greet, m.connectNCCL, m.connect, m.compile} {
		if err := step(ctx, c); err != nil {
			return err
		}
	}
	return nil
}

func checkDevices(c *group.Comm) error {
	onCPU := func(rank int) bool { return c.Router().Places[c.InWorld(rank)].GPU == 0 }
	for rank := range c.Size() {
		if onCPU(rank) != onCPU(c.Rank()) {
			return fault.Invalid("a task needs all its ranks on GPUs, or all on the CPU, but rank %d differs from rank %d", rank, c.Rank())
		}
	}
	return nil
}

// enter makes the member known to its stream, and to the task's other ranks in the process.
func (m *member) enter() (err error) {
	r := m.rank
	r.mu.Lock()
	if r.members == nil {
		r.members, r.streams, r.orders = map[uint64]*member{}, map[*gpu.Stream]*stream{}, map[int]*order{}
	}
	r.mu.Unlock()
	if _, err := r.streamOf(m.comm.Stream(), m); err != nil || m.OnHost != nil {
		return err
	}
	for _, event := range [...]*uintptr{&m.fork, &m.join} {
		*event, err = m.stream.Context().NewEvent(false)
		if err != nil {
			return err
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.making == nil {
		r.making = map[meetingKey]*meeting{}
	}
	if r.making[m.key()] == nil {
		r.making[m.key()] = &meeting{cores: runtime.GOMAXPROCS(0)}
	}
	m.meeting = r.making[m.key()]
	return m.meeting.add(m)
}

func (m *member) key() meetingKey { return meetingKey{m.id, m.comm.InWorld(0)} }

func (t *meeting) search(rank int) (int, bool) {
	return slices.BinarySearchFunc(t.members, rank, func(m *member, rank int) int { return m.comm.Rank() - rank })
}

// member returns that of a rank, or nil if that is in another process.
func (t *meeting) member(rank int) *member {
	if i, found := t.search(rank); found {
		return t.members[i]
	}
	return nil
}

func (t *meeting) add(m *member) error {
	for _, mate := range t.members {
		if mate.stream.Context().Same(m.stream.Context()) && mate.stream.Handle() == m.stream.Handle() {
			return fault.Invalid("it shares its stream with rank %d, but the ranks of a task need one each", mate.comm.Rank())
		}
	}
	i, _ := t.search(m.comm.Rank())
	t.members = slices.Insert(t.members, i, m)
	return nil
}

// swap tells each link's peer something, and hears the same from it.
func swap[T any](ctx context.Context, c *group.Comm, links []*link, tell func(*link) T, hear func(*link, T)) error {
	var (
		out  []coll.Message
		from []int
	)
	for _, l := range links {
		var text bytes.Buffer
		if err := gob.NewEncoder(&text).Encode(tell(l)); err != nil {
			return err
		}
		words := make([]int, (text.Len()+7)/8)
		copy(move.Bytes(words), text.Bytes())
		out, from = append(out, coll.Message{Rank: l.rank, Words: words}), append(from, l.rank)
	}
	in, err := coll.Swap(ctx, c, out, from)
	for i := 0; i < len(in) && err == nil; i++ {
		var heard T
		err = gob.NewDecoder(bytes.NewReader(move.Bytes(in[i].Words))).Decode(&heard)
		hear(links[i], heard)
	}
	return err
}

// greet has the two ends of each link describe their messages and their memory.
func (m *member) greet(ctx context.Context, c *group.Comm) error {
	m.layOut()
	failure := m.allocate()
	m.rank.mu.Lock()
	for _, l := range m.links {
		l.mine.Epoch = m.rank.epoch(l.world)
	}
	m.rank.mu.Unlock()
	err := swap(ctx, c, m.links, func(l *link) greeting { return l.mine }, func(l *link, g greeting) {
		l.theirs = g
		failure = cmp.Or(failure, l.match())
	})
	return coll.Barrier(ctx, c, cmp.Or(err, failure))
}

// compile has the lowest rank of the process form the teams and make their launches.
func (m *member) compile(ctx context.Context, c *group.Comm) (failure error) {
	if t := m.meeting; m == t.members[0] {
		failure = t.compile()
	}
	return coll.Barrier(ctx, c, failure)
}

func (t *meeting) compile() error {
	t.compiling.Lock()
	defer t.compiling.Unlock()
	if t.abandoned {
		return errors.New("another rank of the process has given the call up")
	}
	for _, m := range t.members {
		i := slices.IndexFunc(t.teams, func(other *team) bool { return other.leader().stream.Context().Same(m.stream.Context()) })
		if i < 0 || m.rank.Flags {
			i, t.teams = len(t.teams), append(t.teams, new(team))
		}
		t.teams[i].members, m.team = append(t.teams[i].members, m), t.teams[i]
		for _, x := range m.messages {
			x.findTwin()
		}
	}
	for _, team := range t.teams {
		for _, other := range t.teams {
			if other.leader().stream.Context().Same(team.leader().stream.Context()) {
				team.inContext++
			}
		}
		if err := team.compile(); err != nil {
			return err
		}
	}
	return nil
}

func (x *message) findTwin() {
	if x.link == nil {
		x.choose()
	}
	peer := x.m.meeting.member(x.Rank)
	if peer == nil || x.sending {
		return
	}
	x.twin = peer.messages[slices.IndexFunc(peer.messages, func(y *message) bool {
		return y.sending && y.phase == x.phase && y.Rank == x.m.comm.Rank()
	})]
}

// finishMaking starts the member's life or, after an error, ends it. The excuse is for peers that may have succeeded.
func (m *member) finishMaking(excuse, err error) {
	r := m.rank
	if t := m.meeting; t != nil && err != nil {
		t.compiling.Lock()
		t.abandoned = true
		t.compiling.Unlock()
	}
	if m.stream == nil {
		_ = errors.Join(m.free(), m.closeComms()) // the first error says more
		return
	}
	r.mu.Lock()
	if m.meeting != nil {
		delete(r.making, m.key())
	}
	m.links = slices.DeleteFunc(m.links, func(l *link) bool { return l.teamed || !m.exposed })
	for _, l := range m.links {
		l.traffic.discarded = err != nil
		if l.mate == nil && err == nil {
			l.order = r.orderWith(l.world, l.mine.Epoch, l.theirs.Epoch, m.id)
		}
	}
	m.stage = live
	if err != nil {
		m.stage = drained
		m.stop(cmp.Or(m.comm.Adopt(excuse), r.blameSelf(fault.Closed("task"))))
	}
	m.page.write(&m.report)
	if len(m.links) > 0 {
		r.watch()
		r.startedProxy.Load().add(m)
	}
	r.mu.Unlock()
	if err != nil {
		m.drop()
	}
}
