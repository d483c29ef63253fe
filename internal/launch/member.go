package launch

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/transport"
)

// member is this process as a rank of one MPI world. A process can be in several.
type member struct {
	home         *group.Home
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

// startShutdown starts the shutdown without waiting for the other ranks. Waits in the
// process's other worlds move it on, and MPI_Finalize finishes it.
func (m *member) startShutdown() {
	m.home.Tasks.Leave(nil)
	e := m.root.Engine()
	e.Lock()
	defer e.Unlock()
	if m.shutdown == nil {
		m.shutdown = e.Shutdown(m.home)
	}
	m.finished()
}

// finished moves on a shutdown that has started, and reports whether it is over.
func (m *member) finished() bool {
	if !m.gone && m.shutdown != nil && m.shutdown.Test() {
		m.gone, m.err = true, errors.Join(m.shutdown.Err(), m.home.FreeNatives(), m.home.Wire.Free(), m.release())
		if m.hasMPIThread.Load() {
			m.home.MPI.LetGo()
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
