package group

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// lost is the closers whose things the collector has found. It is all that cleanups
// refer to, so they keep no Home alive, and they never call MPI or the driver.
type lost struct {
	any     atomic.Bool
	mu      sync.Mutex
	closers []uint64
}

// Watch stands for a call of CloseIfLost.
type Watch struct {
	home    *Home
	closer  uint64
	cleanup runtime.Cleanup
}

// CloseIfLost has release called in one of the rank's later calls, once nothing can reach the handle. Release must not refer to that.
func CloseIfLost[T any](h *Home, handle *T, release func() error) Watch {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lastCloser++
	h.closers[h.lastCloser] = release
	l := h.lost
	return Watch{h, h.lastCloser, runtime.AddCleanup(handle, func(closer uint64) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.closers = append(l.closers, closer)
		l.any.Store(true)
	}, h.lastCloser)}
}

// Stop undoes CloseIfLost. The zero Watch does nothing.
func (t Watch) Stop() {
	if t.home != nil {
		t.cleanup.Stop()
		t.home.takeCloser(t.closer)
	}
}

func (h *Home) takeCloser(closer uint64) func() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	release := h.closers[closer]
	delete(h.closers, closer)
	return release
}

// CloseLost closes what the collector has found, and tidies up after tasks. It needs the engine's lock free.
func (h *Home) CloseLost() {
	h.Tasks.Tidy()
	if !h.lost.any.Load() {
		return
	}
	h.lost.mu.Lock()
	closers := h.lost.closers
	h.lost.closers = nil
	h.lost.any.Store(false)
	h.lost.mu.Unlock()
	for _, closer := range closers {
		if release := h.takeCloser(closer); release != nil {
			_ = release() // its owner is gone, so there is nobody to tell
		}
	}
}
