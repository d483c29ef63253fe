package launch

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"

	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/route"
	"github.com/ferrycomm/ferry/internal/task"
	"github.com/ferrycomm/ferry/internal/transport"
)

const (
	maxGoroutineRanks = 1 << 16
	noMPI             = "goroutine ranks have no MPI"
)

// goroutineWorld is ranks that are goroutines.
type goroutineWorld struct {
	hub      *transport.Hub
	comms    []*group.Comm
	releases []func() error
	cancel   context.CancelCauseFunc

	mu        sync.Mutex
	first     error
	tentative bool // first is second-hand
}

func runGoroutines(ctx context.Context, c *Config, body Body) (err error) {
	t := &goroutineWorld{hub: transport.NewHub(max(1, c.Ranks))}
	ctx, t.cancel = context.WithCancelCause(ctx)
	defer t.cancel(nil)
	defer func() { err = errors.Join(err, fault.In("comm: Run", t.release())) }()
	if err := t.start(c); err != nil {
		return fault.In("comm: Run", err)
	}
	if len(t.comms) == 1 {
		t.run(ctx, t.comms[0], body)
		return t.first
	}
	var wg sync.WaitGroup
	for _, comm := range t.comms {
		wg.Go(func() { t.run(ctx, comm, body) })
	}
	wg.Wait()
	return t.first
}

func (t *goroutineWorld) start(c *Config) error {
	places := make([]transport.Place, max(1, c.Ranks))
	if c.Place != nil {
		for rank := range places {
			places[rank] = c.Place(rank, places[rank])
		}
	}
	forTasks := sync.OnceValue(func() *transport.Hub {
		hub := transport.NewHub(len(places))
		hub.Copy = t.hub.Copy
		return hub
	})
	if c.Copy != nil {
		t.hub.Copy = c.Copy
	}
	streams, unaware := make([]*gpu.Stream, len(places)), make([]string, len(places))
	for rank, local := range localRanks(places) {
		stream, release, err := c.stream(int(places[rank].Process), local)
		if err != nil {
			return blame(rank, len(places), err)
		}
		streams[rank], t.releases, places[rank].GPU = stream, append(t.releases, release), gpuOf(stream.Context())
		unaware[rank] = requirePrimary(&places[rank], stream.Context(), noMPI)
		if err := c.checkAware(places, rank, unaware[rank]); err != nil {
			return err
		}
	}
	processes := map[int32]*task.Process{}
	for rank, stream := range streams {
		home := &group.Home{Audit: c.Audit, Router: c.router(route.Config{
			Transport: t.hub.End(rank), Rank: rank, Places: places, Ctx: stream.Context(),
			Unaware: unaware[rank], Crowded: len(places) > runtime.GOMAXPROCS(0), Log: c.Logger,
		})}
		home.Router.MayCallMPI = func() bool { return true }
		if processes[places[rank].Process] == nil {
			processes[places[rank].Process] = new(task.Process)
		}
		home.NCCL = c.communicators(home.Router)
		home.Tasks = processes[places[rank].Process].Join(task.Config{
			Router: home.Router, Shared: c.shared(rank), Flags: c.TaskFlags,
			Thread:    func() error { return c.NoThread },
			Transport: func() (transport.Transport, error) { return forTasks().End(rank), nil },
		})
		t.comms = append(t.comms, home.Root(stream, nil))
	}
	return nil
}

func (t *goroutineWorld) run(ctx context.Context, c *group.Comm, body Body) {
	guard(func() error {
		if err := body(ctx, c); err != nil {
			return err
		}
		return shutDown(c.Home())
	}, func(err error) {
		if err == nil {
			return
		}
		t.mu.Lock()
		// After the first error, the context has been canceled.
		later := secondHand(c.Rank(), err) || t.first != nil && errors.Is(err, context.Canceled)
		if t.first == nil || t.tentative && !later {
			t.first, t.tentative = blame(c.Rank(), c.Size(), err), later
		}
		t.mu.Unlock()
		aborted := fault.Aborted(c.Rank(), err)
		c.Home().Tasks.Leave(err)
		t.hub.Abort(aborted)
		t.cancel(aborted)
	})
}

// shutDown serves the other ranks until they have all finished too.
func shutDown(h *group.Home) error {
	h.Tasks.Leave(nil)
	r := h.Router
	r.Lock()
	defer r.Unlock()
	s := r.Shutdown(h)
	if err := r.Await(context.Background(), s.Test); err != nil {
		return explainShutdown(err)
	}
	return s.Err()
}

// explainShutdown explains the error of a wait for the other ranks to finish.
func explainShutdown(err error) error {
	if errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, fault.ErrAborted) {
		return fmt.Errorf("comm: Run: waiting for the other ranks to return: %w", err)
	}
	return err
}

// release frees what the ranks hold, once all have returned. After a failure
// they have not shut down, so it does that for them; a repeat does no harm.
func (t *goroutineWorld) release() error {
	for _, c := range t.comms {
		e := c.Engine()
		e.Lock()
		e.Stop(fault.Closed("Comm"))
		e.Unlock()
	}
	var errs []error
	for _, step := range [...]func(*group.Home) error{(*group.Home).Detach, (*group.Home).Free} {
		for _, c := range t.comms {
			e := c.Engine()
			e.Lock()
			errs = append(errs, step(c.Home()))
			e.Unlock()
		}
	}
	for _, release := range t.releases {
		errs = append(errs, release())
	}
	if t.first != nil { // what follows a failure would only hide its cause
		return nil
	}
	return errors.Join(errs...)
}
