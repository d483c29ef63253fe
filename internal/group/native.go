package group

import (
	"errors"
	"runtime"
	"slices"

	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/sched"
	"github.com/ferrycomm/ferry/internal/sys/mpi"
)

// Native is an MPI communicator, on which only collectives run. A nil Native is none.
type Native struct {
	home *Home
	comm mpi.Comm
	life gpu.Life
	// turns are those that have been taken, in order. The engine's lock guards them.
	turns []*Turn
}

// WithContext makes the calls on comm run with the rank's CUDA context current if MPI may need it.
func WithContext(comm mpi.Comm, ctx *gpu.Context, aware bool) mpi.Comm {
	if !aware || ctx == nil || ctx.Info.Push == 0 {
		return comm
	}
	return comm.WithCUDA(mpi.CUDAContext{Push: ctx.Info.Push, Pop: ctx.Info.Pop, Handle: ctx.Info.Handle})
}

// NewNative takes over an MPI communicator.
func (h *Home) NewNative(comm mpi.Comm) *Native {
	r := h.Router
	n := &Native{home: h, comm: WithContext(comm, r.Ctx, r.Places[r.Rank].Aware)}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.natives[n] = struct{}{}
	return n
}

// manyNatives is well below the 2,000 or so that MPICH has.
const manyNatives = 256

// SpareNatives is called before an MPI communicator is made. The collector knows nothing of how scarce
// those are, so while there are many it is run now and then, to find Comms that were never closed.
func (h *Home) SpareNatives() {
	h.mu.Lock()
	h.derived++
	due := h.derived%manyNatives == 0 && len(h.natives) >= manyNatives
	h.mu.Unlock()
	if due {
		runtime.GC()
	}
}

// Native returns the Comm's own MPI communicator, or nil.
func (c *Comm) Native() *Native { return c.m.native }

// Handle returns the Fortran handle of the Comm's MPI communicator.
func (c *Comm) Handle() (int, error) {
	if err := c.Check(); err != nil {
		return 0, err
	}
	if c.m.native == nil {
		return 0, fault.New(errors.ErrUnsupported, "goroutine ranks have no MPI communicator")
	}
	c.Engine().Lock()
	defer c.Engine().Unlock()
	if err := c.Engine().Err(); err != nil {
		return 0, err
	}
	if err := c.Home().ShareMPI(); err != nil {
		return 0, err
	}
	c.m.exposed.Store(true)
	return c.m.native.comm.C2F(), nil
}

// ErrKept is the error of a program that wants to call MPI when it may not.
var ErrKept = fault.Invalid("a thread of Ferry's runs MPI for tasks until Run returns, so the program can call MPI too " +
	"only under MPI_THREAD_MULTIPLE: unset FERRY_MPI_THREADS")

// ShareMPI is called before the program gets a handle. It fails if the program may not call MPI.
func (h *Home) ShareMPI() error {
	if !h.MPI.Share() {
		return ErrKept
	}
	return nil
}

// Close frees the communicator once no schedule uses it. It can be repeated.
func (n *Native) Close() error {
	if n == nil || !n.life.Close() {
		return nil
	}
	return n.free()
}

// Release undoes a hold.
func (n *Native) Release() {
	if n.life.Release() {
		_ = n.free() // its Close has returned, so there is nobody to tell
	}
}

func (n *Native) free() error {
	h := n.home
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, owned := h.natives[n]; !owned {
		return nil
	}
	delete(h.natives, n)
	return n.comm.Free()
}

// Turn is the step that waits for a place among a communicator's collectives. MPI matches those by their order, but
// a schedule comes to its own only after its earlier stages. So it takes its turn at its start, and must Pass it on.
type Turn struct {
	native *Native
	s      *sched.Schedule
}

// TakeTurn adds to a schedule the stages that wait for a turn, and returns that. If there is no communicator, or it is closed, it returns nil.
func (n *Native) TakeTurn(s *sched.Schedule) *Turn {
	if n == nil || !n.life.Hold() {
		return nil
	}
	s.Own.Add(n)
	s.UsesMPI = true
	t, last := &Turn{native: n, s: s}, s.Last()
	s.Add(sched.Sends, []int{last, s.Add(sched.Sends, nil, t)})
	return t
}

// Start implements sched.Step.
func (t *Turn) Start(*sched.Schedule) sched.State {
	t.native.turns = append(t.native.turns, t)
	return t.Poll()
}

// Poll implements sched.Step.
func (t *Turn) Poll() sched.State {
	if t.native.turns[0] == t {
		return sched.Ended
	}
	return sched.Running
}

// Comm returns the communicator.
func (t *Turn) Comm() mpi.Comm { return t.native.comm }

// Pass gives the turn to the next schedule. A nil one does nothing.
func (t *Turn) Pass() {
	if t == nil {
		return
	}
	n := t.native
	n.turns = slices.Delete(n.turns, 0, 1)
	if len(n.turns) > 0 {
		n.turns[0].s.Wake()
	}
}

// FreeNatives frees the MPI communicators of the Comms that were left open.
func (h *Home) FreeNatives() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	var errs []error
	for n := range h.natives {
		errs = append(errs, n.comm.Free())
	}
	clear(h.natives)
	return errors.Join(errs...)
}
