package mpi

import (
	"errors"
	"fmt"
	"runtime"
)

// The values of Library.state: what this package last saw of MPI.
const (
	idle     uint32 = iota // not initialised
	serial                 // running below MPI_THREAD_MULTIPLE
	multiple               // running at MPI_THREAD_MULTIPLE
	ended                  // finalised
)

// flag calls MPI_Initialized or MPI_Finalized, which any thread may do at any time.
func (l *Library) flag(f function) bool { return invoke(newFrame(l.fns[f], 1)).out[0] != 0 }

// observe returns the state, after noticing if anyone has initialised MPI. The caller holds l.mu.
func (l *Library) observe() uint32 {
	if l.state.Load() == idle && l.flag(fnInitialized) && !l.Finalized() {
		state := serial
		if level := invoke(newFrame(l.fns[fnQueryThread], 1)).out[0]; cInt(level) == l.threadMultiple {
			state = multiple
		}
		l.state.Store(state)
	}
	return l.state.Load()
}

// Initialized reports whether anyone in the process has initialised MPI. It stays true after
// MPI is finalised.
func (l *Library) Initialized() bool { return l.flag(fnInitialized) }

// Finalized reports whether anyone in the process has finalised MPI. Once it has said so, or
// Finalize has returned, this package's calls return errors where MPI would end the process.
func (l *Library) Finalized() bool {
	if !l.flag(fnFinalized) {
		return false
	}
	l.state.Store(ended)
	return true
}

// Setup says how Init starts MPI.
type Setup struct {
	// Serialized asks for MPI_THREAD_SERIALIZED, and not for MPI_THREAD_MULTIPLE.
	Serialized bool
	// CUDA is current while MPI starts, and while it ends.
	CUDA CUDAContext
}

// Init initialises MPI, on a thread that it keeps for Finalize.
// It leaves Go's signal handlers in place. It fails if MPI was initialised before. If the world's
// size contradicts the launcher's, it finalises MPI again and fails.
func (l *Library) Init(setup Setup) error {
	if err := l.start(setup); err != nil {
		return err
	}
	if err := l.checkWorld(); err != nil {
		return errors.Join(err, l.Finalize())
	}
	l.launch.notePMISpent()
	return nil
}

func (l *Library) start(setup Setup) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch l.observe() {
	case serial, multiple:
		return fmt.Errorf("mpi: %v: MPI is initialised already", fnInitThread)
	case ended:
		return fmt.Errorf("mpi: %v: %w, and can't start again", fnInitThread, errFinalized)
	}
	level := l.threadMultiple
	if setup.Serialized {
		level = l.threadSerialized
	}
	thread := newThread()
	l.mainCUDA = setup.CUDA
	if err := l.onThread(thread, fnInitThread, 1, 0, 0, uintptr(level)); err != nil {
		close(thread)
		return err
	}
	l.mainThread = thread
	l.private.Store(true)
	l.observe()
	return nil
}

// Finalize finalises an MPI that Init started. It is collective over the world, and no other
// call may be in progress but those of the AtFinalize functions.
//
// It also runs MPICH's exit handlers, as a Go program's exit runs none. So that a later session
// can start, newer MPICHs call PMI_Finalize only in one of those, and the launcher takes an exit
// without it for a crash and kills the other ranks. MPICH exports no other way to that call, and
// unloading it would unload libraries, such as UCX, that have hooks in malloc. With
// MPIR_CVAR_FINALIZE_ATEXIT the handlers do the work of MPI_Finalize itself, so they run as part
// of it, and on its thread.
func (l *Library) Finalize() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	thread := l.mainThread
	switch {
	case l.finalizing || l.Finalized():
		return fmt.Errorf("mpi: %v: %w", fnFinalize, errFinalized)
	case thread == nil:
		return fmt.Errorf("mpi: %v: Init did not start MPI", fnFinalize)
	}
	defer close(thread)
	l.mainThread, l.finalizing = nil, true
	err := l.onThread(thread, fnFinalize, 0)
	if err == nil && l.family == MPICH {
		runOn(thread, func() { runExitHandlers(dlsym(marker)) })
	}
	l.finalizing = false
	l.state.Store(ended)
	return err
}

// newThread starts a thread that runs the functions sent to it, until the channel is closed.
func newThread() chan func() {
	work := make(chan func())
	go func() {
		runtime.LockOSThread()
		// Unlocking keeps the thread alive. Its exit would run the thread-local destructors of
		// plug-ins that MPI has unloaded by then.
		defer runtime.UnlockOSThread()
		for f := range work {
			f()
		}
	}()
	return work
}

// runOn runs f on a thread from newThread, and leaves Go's signal handlers in place.
func runOn(thread chan<- func(), f func()) {
	done := make(chan struct{})
	thread <- func() {
		defer close(done)
		keepSignals(f)
	}
	<-done
}

// onThread calls MPI_Init_thread or MPI_Finalize on the given thread.
func (l *Library) onThread(thread chan<- func(), f function, outs int, in ...uintptr) error {
	var r reply
	fr := newFrame(l.fns[f], outs, in...)
	fr.cuda = l.mainCUDA
	runOn(thread, func() { r = invoke(fr) })
	if code := cInt(r.value); code != 0 {
		// Before MPI 4, MPI_Error_string ends a process in which MPI is not running.
		return &Error{Call: f.String(), Code: code, Text: fmt.Sprintf("error %d from %s", code, l.describe())}
	}
	return l.failure(f, 0, r.cuda)
}

// AtFinalize arranges for f to run at the start of MPI_Finalize, whoever calls that. MPI still
// works then, and f may call this package. The functions run last in, first out.
func (l *Library) AtFinalize(f func()) error {
	copyFn, deleteFn, value := newHook(func() {
		if l.finalizing { // then Finalize holds the mutex, and is waiting for this thread
			l.mu.Unlock()
			defer l.mu.Lock()
		}
		f()
	})
	key := alloc(wordSize)
	defer free(key)
	if _, err := l.call(fnCommCreateKeyval, 0, copyFn, deleteFn, key, 0); err != nil {
		return err
	}
	_, err := l.call(fnCommSetAttr, 0, l.handles.self, peekWord(key), value)
	return err
}
