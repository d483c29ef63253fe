package task

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/gpu/driver"
	"github.com/ferrycomm/ferry/internal/kernels"
	"github.com/ferrycomm/ferry/internal/move"
)

// team is the members that share a context, and so their launches. Its leader owns what those need.
type team struct {
	members []*member
	steps   []step
	// linked says that some message has its other end elsewhere, and proxied that some goes through a host thread.
	linked, proxied bool
	// guarded says that the stream waits for values, which an abort can end without a kernel's knowing.
	guarded   bool
	summary   string
	inContext int // the teams in its context, itself among them
}

// step is a launch or, if it has values, a wait for those or, if it has transfers, a group of NCCL's.
type step struct {
	transfers []driver.Transfer
	values    []uintptr
	reset     bool
	kernel    uintptr
	grid      driver.Grid
	// In a foreign graph, the first launch takes the argument that counts its rounds.
	argument, foreignArgument []byte
}

func (t *team) leader() *member { return t.members[0] }

// launch queues a round.
func (t *team) launch(on *gpu.Stream, foreign bool) (err error) {
	c := on.Context()
	for i := 0; i < len(t.steps) && err == nil; i++ {
		switch s := &t.steps[i]; {
		case s.values != nil:
			err = c.AwaitValues(on.Handle(), s.values, s.reset)
		case s.transfers != nil:
			err = t.leader().nccl.Queue(on.Handle(), s.transfers)
		case foreign && s.foreignArgument != nil:
			err = c.Launch(on.Handle(), s.kernel, s.grid, s.foreignArgument)
		default:
			err = c.Launch(on.Handle(), s.kernel, s.grid, s.argument)
		}
	}
	return err
}

// begun returns the latest round that a linked team's stream has begun.
func (t *team) begun() round { return round(t.leader().page.status().begun.Load()) }

// completed returns a round up to which all have ended well. The latest has if its stream has since begun another.
func (t *team) completed() round {
	if !t.linked {
		return beforeFirst
	}
	const placeShift = 32
	news := t.leader().page.status().begun.Load()
	followed := slices.ContainsFunc(t.leader().stream.members, func(m *member) bool {
		if m.stage == making || m.page.Host == nil {
			return false
		}
		other := m.page.status().begun.Load()
		return other != uint64(beforeFirst) && round(other>>placeShift).after(round(news>>placeShift))
	})
	if followed || news == uint64(beforeFirst) {
		return round(news)
	}
	return round(news) - 1
}

// phase is a sched.Phase of all members, as the ways fill it in. Its two launches are one, unless something has to come between them.
type phase struct {
	sending, receiving *launch
	// The stream waits for the values in ready and posted between the launches, and for those in done after them. It resets all but the posted.
	ready, posted, done []uintptr
	// NCCL runs these between the launches, before those waits.
	transfers []driver.Transfer
}

// launch is what the kernel of a round is to do.
type launch struct {
	move.Table
	firstSignals, firstWaits, lastSignals, lastWaits []kernels.Flag
}

// compile makes the steps. Every member has chosen its ways.
func (t *team) compile() (err error) {
	phases := 0
	for _, m := range t.members {
		phases = max(phases, len(m.Phases))
		for _, x := range m.messages {
			t.linked = t.linked || x.way != local
			t.proxied = t.proxied || x.way == proxied
			t.guarded = t.guarded || x.way.waitsForValue()
		}
	}
	if t.folds() {
		phases, err = 0, t.addFold()
	}
	for i := 0; i < phases && err == nil; i++ {
		err = t.addPhase(i)
	}
	launches := 0
	for _, s := range t.steps {
		if s.values == nil {
			launches++
		}
	}
	t.summary = fmt.Sprintf("launches in a round: %d", launches)
	if len(t.members) > 1 {
		t.summary += fmt.Sprintf(", for %d ranks", len(t.members))
	}
	return err
}

func (t *team) addPhase(number int) error {
	var (
		sends, recvs []*message
		split        bool
	)
	pool := t.leader().rank.Router.Pool
	p := phase{receiving: &launch{Table: move.Table{Pool: pool}}}
	for _, m := range t.members {
		for _, x := range m.messages {
			switch {
			case x.phase != number:
			case x.sending:
				sends, split = append(sends, x), split || x.buffer != nil || x.way == byNCCL
			default:
				recvs, split = append(recvs, x), split || x.way.waitsForValue() || x.way == byNCCL
			}
		}
	}
	p.sending = p.receiving
	if split {
		p.sending = &launch{Table: move.Table{Pool: pool}}
	}
	for _, x := range sends {
		x.way.send(&p, x)
	}
	for _, m := range t.members {
		for i := 0; number < len(m.Phases) && i < len(m.Phases[number].Moves); i++ {
			pair := m.Phases[number].Moves[i]
			p.receiving.Add(pair.Dst, pair.Src)
		}
	}
	for _, x := range recvs {
		x.way.recv(&p, x)
	}
	if m := t.leader(); p.transfers != nil && !slices.ContainsFunc(m.messages, func(x *message) bool { return x.way == byNCCL && x.phase > number }) {
		p.receiving.lastSignals = append(p.receiving.lastSignals, m.deliveredFlag())
	}
	if split {
		// A kernel has to say that the round has begun, before the stream can wait in it.
		if err := t.addLaunch(p.sending, len(t.steps) == 0); err != nil {
			return err
		}
	}
	if p.transfers != nil {
		t.steps = append(t.steps, step{transfers: p.transfers})
	}
	t.addWait(p.posted, false)
	t.addWait(p.ready, true)
	err := t.addLaunch(p.receiving, false)
	t.addWait(p.done, true)
	return err
}

func (t *team) addWait(values []uintptr, reset bool) {
	if len(values) > 0 {
		t.steps = append(t.steps, step{values: values, reset: reset})
	}
}

// needsGuard reports whether the next launch may be the first since a wait-value.
func (t *team) needsGuard() bool {
	return t.guarded && (len(t.steps) == 0 || t.steps[len(t.steps)-1].values != nil)
}

const (
	// looseBlocks is how many blocks a multiprocessor gets of a launch that counts rounds, but does not wait.
	looseBlocks = 6
	// residentBlocks is how many it gets of all launches that wait, each of which takes at most one. It has room for three.
	residentBlocks = 2
	// guardedBlocks is the most that read the abort word themselves, which takes each about a microsecond, one after another.
	// A wider launch follows an empty one, which reads it for all.
	guardedBlocks = 4
)

func (t *team) addLaunch(l *launch, evenIfEmpty bool) error {
	flags := slices.Concat(l.firstSignals, l.firstWaits, l.lastSignals, l.lastWaits)
	if l.Err != nil || l.Tiles()+len(flags) == 0 && !evenIfEmpty {
		return l.Err
	}
	c := t.leader().stream.Context()
	blocks := max(1, l.Tiles())
	if l.Has(kernels.Get) || len(l.firstWaits)+len(l.lastWaits) > 0 {
		blocks = min(blocks, max(1, c.Info.Multiprocessors*min(t.inContext, residentBlocks)/t.inContext))
	} else if t.linked {
		blocks = min(blocks, looseBlocks*c.Info.Multiprocessors)
	}
	if blocks > guardedBlocks && t.needsGuard() {
		if err := t.addLaunch(new(launch), true); err != nil {
			return err
		}
	}
	table, segments := l.Encode()
	a := kernels.Round{
		Segments: uint32(segments), Tiles: uint32(l.Tiles()), Flags: uint32(len(table) / 8),
		FirstSignals: uint32(len(l.firstSignals)), FirstWaits: uint32(len(l.firstWaits)),
		LastSignals: uint32(len(l.lastSignals)), LastWaits: uint32(len(l.lastWaits)),
	}
	table = append(table, move.Bytes(flags)...)
	at, err := t.upload(table, blocks)
	if err != nil {
		return err
	}
	a.Table, a.Bytes, a.Arrivals = at.table, uint32(len(table)), at.arrivals
	s := step{kernel: c.Round, grid: grid(blocks)}
	if len(table) <= kernels.StagedBytes {
		s.grid.SharedBytes = a.Bytes
	}
	if l.Has(kernels.Transposed) {
		s.grid.SharedBytes += kernels.TransposeBytes
	}
	addStep(t, s, at, &a, &a.Watch)
	return nil
}

func grid(blocks int) driver.Grid {
	return driver.Grid{Blocks: [3]uint32{uint32(blocks), 1, 1}, Threads: [3]uint32{kernels.Threads, 1, 1}}
}

// uploaded is where a launch has its device memory.
type uploaded struct{ table, arrivals, count, rounds uint64 }

// upload puts a table on the device, and the launch's counters after it.
func (t *team) upload(table []byte, blocks int) (uploaded, error) {
	counters := []round{0, 0}
	if t.linked {
		counters = append(counters, slices.Repeat([]round{beforeFirst}, blocks)...)
	}
	data, leader := slices.Concat(table, move.Bytes(counters)), t.leader()
	block, err := leader.own.Scratch(leader.rank.Router.Pool, gpu.OnDevice, len(data))
	if err != nil {
		return uploaded{}, err
	}
	start := uint64(block.Addr.Dev)
	end := start + uint64(len(table))
	return uploaded{start, end, end + 4, end + 8}, leader.stream.Context().Write(block.Addr.Dev, data)
}

// addStep adds a launch, given its argument and the Watch within that.
func addStep[T any](t *team, s step, at uploaded, argument *T, w *kernels.Watch) {
	leader := t.leader()
	encode := func() []byte { return slices.Clone(move.Bytes(unsafe.Slice(argument, 1))) }
	if t.linked {
		*w = kernels.Watch{Rounds: at.rounds, Failed: uint64(leader.stream.failedWord.Dev), Abort: uint64(leader.stream.abortWord.Dev)}
	}
	if t.needsGuard() {
		w.Guard = 1
	}
	first := t.linked && len(t.steps) == 0
	if first {
		w.Begun = uint64(leader.page.Dev + unsafe.Offsetof(status{}.begun))
	}
	s.argument = encode()
	if first {
		w.Count, w.Report = at.count, uint64(leader.page.Dev+unsafe.Offsetof(status{}.replays))
		s.foreignArgument = encode()
	}
	t.steps = append(t.steps, s)
}

// folds reports whether the round is a Fold that one kernel can do: for all ranks at once, or for one whose messages are all words.
func (t *team) folds() bool {
	leader := t.leader()
	if slices.ContainsFunc(t.members, func(m *member) bool { return m.Fold == nil }) {
		return false
	}
	return !t.linked || len(t.members) == 1 && !slices.ContainsFunc(leader.messages, func(x *message) bool { return x.way != words })
}

func (t *team) addFold() error {
	leader := t.leader()
	f := leader.Fold
	a := kernels.Fold{
		Elements: uint32(f.Elements), Half: uint32(move.MailboxHalf(f.Elements * f.Kind.Size())),
		Ranks: uint32(leader.comm.Size()), Me: kernels.FoldRanks,
		Width: uint32(f.Kind.Size()), Kind: uint32(f.Kind), Op: uint32(f.Op),
	}
	for _, m := range t.members {
		a.Dst[m.comm.Rank()], a.Src[m.comm.Rank()] = uint64(m.Fold.Dst), uint64(m.Fold.Src)
	}
	for i := 0; t.linked && i < len(leader.messages); i++ {
		a.Me = uint32(leader.comm.Rank())
		if x := leader.messages[i]; x.sending {
			a.Dst[x.Rank] = uint64(x.mailbox().Addr)
		} else {
			a.Src[x.Rank] = uint64(x.mailbox().Addr)
		}
	}
	blocks := (f.Elements + kernels.FoldElements - 1) / kernels.FoldElements
	at, err := t.upload(nil, blocks)
	if err == nil {
		addStep(t, step{kernel: leader.stream.Context().Fold, grid: grid(blocks)}, at, &a, &a.Watch)
	}
	return err
}
