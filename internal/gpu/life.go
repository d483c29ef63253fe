package gpu

import "sync/atomic"

// Life tracks something that its owner closes while operations may still hold
// it. Exactly one call of Close or Release returns true, and its caller frees
// the thing. The zero value is open and unheld.
type Life struct {
	state atomic.Int64 // twice the holds, plus one once closed
}

// Hold adds a hold, unless the thing is closed.
func (l *Life) Hold() bool {
	for {
		s := l.state.Load()
		if s&1 != 0 {
			return false
		}
		if l.state.CompareAndSwap(s, s+2) {
			return true
		}
	}
}

// Release drops a hold.
func (l *Life) Release() (last bool) { return l.state.Add(-2) == 1 }

// Close refuses further holds. It can be repeated.
func (l *Life) Close() (last bool) { return l.state.Or(1) == 0 }

// Closed reports whether Close was called.
func (l *Life) Closed() bool { return l.state.Load()&1 != 0 }
