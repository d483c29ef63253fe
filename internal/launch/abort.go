package launch

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"os"
	"runtime/debug"
	"slices"
	"time"

	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/transport"
)

var errGoexit = errors.New("the rank's goroutine exited without returning")

// guard calls f, and then end with its error, even if f panics or calls runtime.Goexit.
func guard(f func() error, end func(error)) {
	err := errGoexit
	defer func() {
		if r := recover(); r != nil {
			cause, ok := r.(error)
			if !ok {
				cause = fmt.Errorf("%v", r)
			}
			err = fmt.Errorf("panic: %w\n\n%s", cause, debug.Stack())
		}
		end(err)
	}()
	err = f()
}

// blame names the rank that an error left Run on, unless the error names one already.
func blame(rank, size int, err error) error {
	if named := new(*fault.RankError); size == 1 || errors.As(err, named) {
		return fault.ForWorld(err)
	}
	return fault.At(rank, err)
}

// secondHand reports whether a rank's error may only be the effect of another's.
// A failing rank runs its deferred Closes before its error leaves Run, so its
// peers can be the first to fail.
func secondHand(rank int, err error) bool {
	var named *fault.RankError
	return errors.Is(err, fault.ErrAborted) || errors.Is(err, fault.ErrClosed) && errors.As(fault.ForWorld(err), &named) && named.Rank != rank
}

const (
	// headStart is ample for one rank's abort to end the others.
	headStart = 400 * time.Millisecond
	// abortWait is how long a rank that leaves the report to another waits for that abort.
	abortWait = 2 * time.Second
)

// delay returns how long a rank that has failed lets others go first. Every
// first-hand error, on whatever node, comes before any that is second-hand.
func delay(places []transport.Place, rank int, err error) time.Duration {
	turn := func(p transport.Place) int { return min(3, bits.Len32(uint32(p.Node))) }
	turns := turn(places[rank])
	if secondHand(rank, err) {
		turns += 2 + turn(slices.MaxFunc(places, func(a, b transport.Place) int { return cmp.Compare(a.Node, b.Node) }))
	}
	return time.Duration(turns) * headStart
}

// report prints why the job ends, and lets the launcher read that: MPICH's drops
// what is still in the pipes when it hears of an abort.
func report(err error) {
	fmt.Fprintln(os.Stderr, "ferry:", err)
	for start := time.Now(); unread() && time.Since(start) < time.Second; {
		time.Sleep(time.Millisecond)
	}
}

// abort ends an MPI job. Often many ranks fail at once, and the others may be
// computing, so the one that prints is picked without messages: on each node the
// first to claim that, and among the nodes the one with the shortest delay. It
// does not take the rank's lock, which a panic may have left held.
func (m *member) abort(err error) {
	r := m.root.Router()
	m.home.Tasks.Leave(err)
	time.Sleep(delay(r.Places, r.Rank, err))
	if m.node == nil || m.node.Claim() {
		report(blame(r.Rank, len(r.Places), err))
	} else {
		time.Sleep(abortWait)
	}
	m.home.MPI.World().Abort(1)
}
