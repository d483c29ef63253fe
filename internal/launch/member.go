package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ferrycomm/ferry/internal/coll"
	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/route"
	"github.com/ferrycomm/ferry/internal/sched"
	"github.com/ferrycomm/ferry/internal/sys/mpi"
	"github.com/ferrycomm/ferry/internal/task"
	"github.com/ferrycomm/ferry/internal/transport"
)

// member is this process as a rank of one MPI world. A process can be in several.
type member struct {
	world        *group.World
	root         *group.Comm
	node         *transport.Node // nil if the rank shares no memory
	release      func() error
	hasMPIThread atomic.Bool // a thread runs MPI for tasks

	// These are guarded by the engine's lock.
	shutdown *endpoint.Shutdown
	gone     bool
	err      error
}

// members holds those that have not shut down.
var members struct {
	sync.Mutex
	live       atomic.Pointer[[]*member]
	atFinalize sync.Once
}

func editMembers(edit func([]*member) []*member) {
	members.Lock()
	defer members.Unlock()
	live := edit(slices.Clone(liveMembers()))
	members.live.Store(&live)
}

func liveMembers() []*member {
	if live := members.live.Load(); live != nil {
		return *live
	}
	return nil
}

// advanceOthers advances the process's other worlds, so that a wait in one never starves another.
func (m *member) advanceOthers() {
	for _, other := range liveMembers() {
		if other != m && other.root.Engine().TryLock() {
			e := other.root.Engine()
			e.Advance()
			other.finished()
			e.Unlock()
		}
	}
}

// await waits for something of MPI's while this process is not yet a member.
func await(ctx context.Context, test func() (bool, error)) error {
	return gpu.Poll(ctx, func() (bool, error) {
		(*member)(nil).advanceOthers()
		return test()
	})
}

func duplicate(ctx context.Context, parent mpi.Comm) (comm mpi.Comm, err error) {
	pending, err := parent.Idup()
	if err == nil {
		err = await(ctx, func() (done bool, err error) {
			comm, done, err = pending.Test()
			return done, err
		})
	}
	if err == nil {
		err = comm.ReturnErrors()
		if err != nil {
			err = errors.Join(err, comm.Free())
		}
	}
	return comm, err
}

// abandonJoin frees the communicators of a join that has failed. After a wait that has
// expired they stay, because MPI cannot withdraw the collective that is open on them.
func abandonJoin(err error, comms ...mpi.Comm) error {
	if !errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded) {
		for _, comm := range comms {
			err = errors.Join(err, comm.Free())
		}
	}
	return err
}

// refusedError is an error of joining that all ranks get.
type refusedError struct{ error }

func (e refusedError) Unwrap() error { return e.error }

var errThreadLevel = fault.Invalid("a thread of Ferry's has to run MPI for it, which a program that calls MPI too allows only under MPI_THREAD_MULTIPLE: " +
	"ask MPI_Init_thread for that, or under Run, unset FERRY_MPI_THREADS or take no MPIHandle")

// grace is how long a rank goes on joining after its context has ended, to tell the others so.
const grace = 2 * time.Second

// outlast returns a context that ends that long after ctx.
func outlast(ctx context.Context) (later context.Context, release func() bool) {
	later, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	return later, context.AfterFunc(ctx, func() { time.AfterFunc(grace, func() { cancel(sched.Expired(ctx)) }) })
}

// join makes this process a rank of a world over a duplicate of parent. A rank
// whose options are wrong, or whose context ends, still takes part, so that all get its error.
func join(given context.Context, c *Config, lib *mpi.Library, parent mpi.Comm) (_ *member, err error) {
	ctx, release := outlast(given)
	defer release()
	defer func() {
		if ctx.Err() != nil && errors.Is(err, context.Canceled) {
			err = fmt.Errorf("waiting for the other ranks: %w", context.Cause(ctx))
		}
	}()
	refusal := c.resolve()
	wire, err := duplicate(ctx, parent)
	if err != nil {
		return nil, err
	}
	own, err := duplicate(ctx, wire)
	if err != nil {
		return nil, abandonJoin(err, wire)
	}
	aware, why := lib.CUDAAware()
	all, err := introduce(ctx, c, wire, aware, refusal != nil)
	if err != nil {
		return nil, abandonJoin(err, own, wire)
	}
	rank, places := all.rank, all.places

	m := new(member)
	var stream *gpu.Stream
	refusal = cmp.Or(refusal, all.disagreement)
	if refusal == nil {
		stream, m.release, refusal = c.stream(rank, c.localRank(places, rank))
	}
	if refusal != nil { // the rank still has to tell the others
		stream, _ = gpu.CPU.NewStream() // it cannot fail
		m.release = stream.Close
	}
	places[rank].GPU, all.gpusSeen[rank] = gpuOf(stream.Context()), gpusSeen(stream.Context())
	why = requirePrimary(&places[rank], stream.Context(), why)
	refusal = cmp.Or(refusal, c.checkAware(places, rank, why))
	wire = group.WithContext(wire, stream.Context(), places[rank].Aware)
	t, err := all.connect(ctx, c, wire)
	if err != nil {
		return nil, errors.Join(abandonJoin(err, own, wire), m.release())
	}
	m.node, _ = t.(*transport.Node)
	m.world = &group.World{MPI: lib, Wire: wire, Serialized: c.Threads == Serialized, MPISums: c.MPISums, Router: c.router(route.Config{
		Transport: t, Rank: rank, Places: places, Ctx: stream.Context(), Unaware: why, Crowded: all.crowded,
		Log: c.Logger,
	})}
	m.world.NCCL = c.communicators(m.world.Router)
	m.world.Tasks = new(task.Process).Join(task.Config{
		Router: m.world.Router, Shared: c.shared(rank),
		Transport: func() (transport.Transport, error) {
			return transport.OverMPI(wire, rank, len(places), transport.ForTasks)
		},
		Thread: func() error {
			if !m.hasMPIThread.Load() && !lib.Keep() {
				return errThreadLevel
			}
			m.hasMPIThread.Store(true)
			return nil
		},
	})
	m.root = m.world.Root(stream, &own)
	m.root.Engine().AdvanceOthers, m.root.Engine().MayCallMPI = m.advanceOthers, lib.AnyThread
	editMembers(func(live []*member) []*member { return append(live, m) })
	members.atFinalize.Do(func() { refusal = cmp.Or(refusal, lib.AtFinalize(leaveAll)) })

	if refusal == nil && given.Err() != nil {
		refusal = sched.Expired(given)
	}
	if err := m.root.Blame("", coll.Agree(ctx, m.root, endpoint.NameOf("comm: Agree"), refusal)); err != nil {
		m.startShutdown()
		if fault.Blamed(err) != nil && !errors.Is(err, fault.ErrAborted) {
			err = refusedError{err}
		}
		return nil, err
	}
	m.world.Audit = c.Audit // only now are all known to agree on it
	all.warnOfIdleGPU(c, lib)
	return m, nil
}

// startShutdown starts the shutdown without waiting for the other ranks. Waits in the
// process's other worlds move it on, and MPI_Finalize finishes it.
func (m *member) startShutdown() {
	m.world.Tasks.Leave(nil)
	e := m.root.Engine()
	e.Lock()
	defer e.Unlock()
	if m.shutdown == nil {
		m.shutdown = e.Shutdown(m.world)
	}
	m.finished()
}

// finished moves on a shutdown that has started, and reports whether it is over.
func (m *member) finished() bool {
	if !m.gone && m.shutdown != nil && m.shutdown.Test() {
		m.gone, m.err = true, errors.Join(m.shutdown.Err(), m.world.FreeNatives(), m.world.Wire.Free(), m.release())
		if m.hasMPIThread.Load() {
			m.world.MPI.LetGo()
		}
		editMembers(func(live []*member) []*member {
			return slices.DeleteFunc(live, func(other *member) bool { return other == m })
		})
	}
	return m.gone
}

// leave serves the other ranks until they have all finished too.
func (m *member) leave() error {
	m.startShutdown()
	if err := m.root.Engine().Wait(context.Background(), m.finished); err != nil {
		return explainShutdown(err)
	}
	return m.err
}

// leaveAll runs at the start of MPI_Finalize, which is collective, so it may wait.
func leaveAll() {
	live := liveMembers()
	for _, m := range live {
		m.startShutdown()
	}
	for _, m := range live {
		_ = m.leave() // there is nobody to tell, and the process's MPI is ending
	}
}
