package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	refusal := cmp.Or(c.resolve(), lib.LoadTopologies())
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
	m.home = &group.Home{MPI: lib, Wire: wire, Serialized: c.Threads == Serialized, MPISums: c.MPISums, Router: c.router(route.Config{
		Transport: t, Rank: rank, Places: places, Ctx: stream.Context(), Unaware: why, Crowded: all.crowded,
		Log: c.Logger,
	})}
	m.home.NCCL = c.communicators(m.home.Router)
	m.home.Tasks = new(task.Process).Join(task.Config{
		Router: m.home.Router, Shared: c.shared(rank),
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
	m.root = m.home.Root(stream, &own)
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
	m.home.Audit = c.Audit // only now are all known to agree on it
	all.warnOfIdleGPU(c, lib)
	return m, nil
}
