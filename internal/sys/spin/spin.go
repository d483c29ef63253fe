// Package spin paces a polling loop. Launchers bind a rank to one core and tests
// run more ranks than cores, so a waiter must give way both to other goroutines
// and to other processes; and sleeping is no use, as the shortest sleep is a
// millisecond.
package spin

import (
	"runtime"
	"sync/atomic"
)

// eager is the number of polls before the first yield: a few microseconds.
const eager = 32

// Backoff counts polls that found nothing. Its zero value is ready.
type Backoff int

// Pause is called after each such poll.
func (b *Backoff) Pause() {
	*b++
	if *b > eager {
		Yield()
	}
}

// YieldThread gives way to other processes only.
func YieldThread() { yieldThread() }

// Yield gives way to other goroutines and other processes.
func Yield() {
	if embedded.Load() {
		yieldProcessor()
		return
	}
	runtime.Gosched()
	yieldThread()
}

var embedded atomic.Bool

// embeddedProcessors is enough for a waiter, the goroutines that serve tasks, and the collector.
const embeddedProcessors = 4

// Embed says that the waiters are threads of a C program. Gosched hands such a thread's processor to another
// thread and back, which takes 13 us. So goroutines get processors of their own, and the kernel shares out the cores.
func Embed() {
	if !embedded.Swap(true) && runtime.GOMAXPROCS(0) < embeddedProcessors {
		runtime.GOMAXPROCS(embeddedProcessors)
	}
}
