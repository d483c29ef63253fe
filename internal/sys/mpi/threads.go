package mpi

import "bytes"

// Multiple reports whether MPI is running at the thread level MPI_THREAD_MULTIPLE. Below it, one
// mutex serialises this package's calls; at it, they take no lock.
func (l *Library) Multiple() bool {
	if state := l.state.Load(); state != idle {
		return state == multiple
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.observe() == multiple
}

// Share notes that the program calls MPI too. It fails while a thread keeps MPI for itself.
func (l *Library) Share() (ok bool) {
	l.keeping.Lock()
	defer l.keeping.Unlock()
	if l.keepers > 0 && !l.Multiple() {
		return false
	}
	l.private.Store(false)
	return true
}

// AnyThread reports whether a goroutine may call while the program goes on: at MPI_THREAD_MULTIPLE, or if Init has started MPI and nothing is shared.
func (l *Library) AnyThread() bool { return l.state.Load() == multiple || l.private.Load() }

// Keep is AnyThread, with the promise that a yes holds until LetGo.
func (l *Library) Keep() (ok bool) {
	l.keeping.Lock()
	defer l.keeping.Unlock()
	if !l.AnyThread() {
		return false
	}
	l.keepers++
	return true
}

// LetGo undoes a Keep.
func (l *Library) LetGo() {
	l.keeping.Lock()
	defer l.keeping.Unlock()
	l.keepers--
}

// ThreadLevel returns the level that a running MPI has granted: "single", "funneled", "serialized" or "multiple".
func (l *Library) ThreadLevel() (string, error) {
	locked, err := l.enter(fnQueryThread)
	if err != nil {
		return "", err
	}
	defer l.leave(locked)
	level := cInt(invoke(newFrame(l.fns[fnQueryThread], 1)).out[0])
	levels := map[int]string{0: "single", 1: "funneled", l.threadSerialized: "serialized", l.threadMultiple: "multiple"}
	if l.abi == Standard {
		levels[1024] = levels[1]
	}
	return levels[level], nil
}

// PML returns the name of the layer that a running Open MPI sends messages by, such as "ucx" or
// "ob1". For another library it is empty.
func (l *Library) PML() string {
	const nameOffset, nameBytes = 84, 64 // of mca_component_name, in version 2.1 of MCA
	component := dlsym("mca_pml_base_selected_component")
	if component == 0 {
		return ""
	}
	name, _, _ := bytes.Cut(peek(component+nameOffset, nameBytes), []byte{0})
	return string(name)
}
