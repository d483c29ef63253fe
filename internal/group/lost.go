package group

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// lost is the closers whose things the collector has found. It is all that cleanups
// refer to, so they keep no world alive, and they never call MPI or the driver.
type lost struct {
	any     atomic.Bool
	mu      sync.Mutex
	closers []uint64
}

// Watch stands for a call of CloseIfLost.
type Watch struct {
	world   *World
	closer  uint64
	cleanup runtime.Cleanup
}

// CloseIfLost has release called in one of the rank's later calls, once nothing can reach the handle. Release must not refer to that.
func CloseIfLost[T any](w *World, handle *T, release func() error) Watch {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lastCloser++
	w.closers[w.lastCloser] = release
	l := w.lost
	return Watch{w, w.lastCloser, runtime.AddCleanup(handle, func(closer uint64) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.closers = append(l.closers, closer)
		l.any.Store(true)
	}, w.lastCloser)}
}

// Stop undoes CloseIfLost. The zero Watch does nothing.
func (t Watch) Stop() {
	if t.world != nil {
		t.cleanup.Stop()
		t.world.takeCloser(t.closer)
	}
}

func (w *World) takeCloser(closer uint64) func() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	release := w.closers[closer]
	delete(w.closers, closer)
	return release
}

// CloseLost closes what the collector has found, and tidies up after tasks. It needs the engine's lock free.
func (w *World) CloseLost() {
	w.Tasks.Tidy()
	if !w.lost.any.Load() {
		return
	}
	w.lost.mu.Lock()
	closers := w.lost.closers
	w.lost.closers = nil
	w.lost.any.Store(false)
	w.lost.mu.Unlock()
	for _, closer := range closers {
		if release := w.takeCloser(closer); release != nil {
			_ = release() // its owner is gone, so there is nobody to tell
		}
	}
}
