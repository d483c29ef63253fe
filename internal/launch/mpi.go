package launch

import (
	"context"
	"errors"
	"sync"

	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/sys/mpi"
)

// started is the MPI that Run initialised and has yet to finalise, or nil.
var started struct {
	sync.Mutex
	lib *mpi.Library
}

var errFinalized = fault.New(fault.ErrClosed, "MPI has been finalised: to repeat Run, set Options.KeepMPI in all but the last")

// startMPI returns a running MPI, initialising it if nobody has.
func startMPI(c *Config) (*mpi.Library, error) {
	started.Lock()
	defer started.Unlock()
	lib, err := mpi.Load()
	switch {
	case err != nil:
		return nil, err
	case lib.Finalized():
		return nil, errFinalized
	case lib.Initialized():
		return lib, nil
	}
	var setup mpi.Setup
	if c.resolve() == nil { // join tells all ranks of wrong options
		setup.CUDA = c.pickBeforeInit()
	}
	setup.Serialized = c.Threads == Serialized
	if err := lib.Init(setup); err != nil {
		return nil, err
	}
	started.lib = lib
	return lib, lib.World().ReturnErrors() // MPICH gives the errors of every request to the world's handler
}

// Finalize finalises an MPI that Run started, and otherwise does nothing.
func Finalize() error {
	started.Lock()
	defer started.Unlock()
	lib := started.lib
	started.lib = nil
	if lib == nil || lib.Finalized() {
		return nil
	}
	return lib.Finalize()
}

func runMPI(ctx context.Context, c *Config, body Body) error {
	lib, err := startMPI(c)
	if err != nil {
		return fault.In("comm: Run", err)
	}
	if c.First == 0 {
		err = runOn(ctx, c, lib, lib.World(), body)
	} else {
		err = runOnFirst(ctx, c, lib, body)
	}
	if !c.KeepMPI {
		err = errors.Join(err, fault.In("comm: Run", Finalize()))
	}
	return err
}

// runOn calls body as a rank of parent, and aborts the job if that fails.
func runOn(ctx context.Context, c *Config, lib *mpi.Library, parent mpi.Comm, body Body) error {
	// An ended context is left to the body's first wait.
	m, err := join(context.WithoutCancel(ctx), c, lib, parent)
	err = fault.In("comm: Run", err)
	if errors.As(err, new(refusedError)) {
		return err
	} else if err != nil { // the others would wait for this rank
		report(err)
		lib.World().Abort(1)
	}
	guard(func() error {
		if err := body(ctx, m.root); err != nil {
			return err
		}
		return m.leave()
	}, func(err error) {
		if err != nil {
			m.abort(err)
		}
	})
	return nil
}

// FromMPI returns a Comm on a duplicate of a communicator of a program that runs MPI itself.
func FromMPI(ctx context.Context, handle int, c Config) (*group.Comm, error) {
	c.Ranks = 0
	lib, err := mpi.Load()
	switch {
	case err != nil:
		return nil, err
	case lib.Finalized():
		return nil, fault.New(fault.ErrClosed, "MPI has been finalised")
	case !lib.Initialized():
		return nil, fault.Invalid("MPI is not initialised: call MPI_Init first, or use Run")
	}
	if !lib.Share() {
		return nil, group.ErrKept
	}
	parent, err := lib.CommF2C(handle)
	if err != nil {
		return nil, fault.Invalid("%w", err)
	}
	if inter, err := parent.IsInter(); err != nil {
		return nil, err
	} else if inter {
		return nil, fault.Invalid("the handle is an intercommunicator: merge it first")
	}
	m, err := join(ctx, &c, lib, parent)
	if err != nil {
		return nil, err
	}
	m.home.Unused = m.startShutdown
	return m.root, nil
}
