package group

import (
	"context"

	"github.com/ferrycomm/ferry/internal/sched"
)

// A loop that waits for any of n requests, again and again, must not look at all n each time. So a look
// leaves in each request its index, and a request that has one puts itself on its Home's list when it ends.

// Among is requests of one engine, some of which may be nil.
type Among struct {
	Len int
	At  func(i int) *Request
}

// reported returns the index of a request that has put itself on the list, or -1. It needs the engine's lock.
func (a Among) reported(h *Home) int {
	for len(h.ended) > 0 {
		r := h.ended[0]
		h.ended[0], h.ended = nil, h.ended[1:]
		r.listed = false
		h.taken++
		if i := int(r.index); i < a.Len && a.At(i) == r {
			return i
		}
	}
	return -1
}

// watchAll gives each request its index, and has it listed when it ends, or now if it has ended. It needs the engine's lock.
func (a Among) watchAll() {
	for i := range a.Len {
		r := a.At(i)
		if r == nil {
			continue
		}
		r.index = int32(i)
		if r.call == nil || r.call.ended() {
			r.list()
		} else {
			r.call.watcher = r
		}
	}
}

func (r *Request) list() {
	if h := r.comm.Home(); !r.listed {
		r.listed, h.ended = true, append(h.ended, r)
	}
}

// hopeless returns the first request if none can ever end, and else -1.
func (a Among) hopeless() int {
	first := -1
	for i := a.Len - 1; i >= 0; i-- {
		if r := a.At(i); r != nil && !r.Hopeless() {
			return -1
		} else if r != nil {
			first = i
		}
	}
	return first
}

// pollsPerLook is the number of requests whose look costs as much as a poll.
const pollsPerLook = 32

// Recall returns the index of a request that has ended, or -1 if finding one would take a look at them all. One is any that is not nil.
func (a Among) Recall(one *Request) (index int) {
	e, h := one.Engine(), one.comm.Home()
	e.Lock()
	defer e.Unlock()
	index = a.reported(h)
	for polls := a.Len / pollsPerLook; index < 0 && polls > 0; polls-- {
		e.Advance()
		index = a.reported(h)
	}
	return index
}

// Wait waits until one of the requests has ended, or none ever can, and returns its index. One is any that is not nil.
func (a Among) Wait(ctx context.Context, one *Request) (index int, err error) {
	e, h := one.Engine(), one.comm.Home()
	e.Lock()
	defer e.Unlock()
	verdicts, taken := -1, h.taken-1 // so the first pass looks at all
	err = e.Await(ctx, func() bool {
		index = a.reported(h)
		// A request may have left the list unseen: another goroutine has taken it, or has given it its own index.
		if index < 0 && taken != h.taken {
			a.watchAll()
			e.Looks += a.Len
			index = a.reported(h)
		}
		taken = h.taken
		if index < 0 && verdicts != e.Verdicts {
			index, verdicts = a.hopeless(), e.Verdicts
		}
		return index >= 0
	})
	if !sched.IsExpiry(err) {
		return index, err
	}
	var ranks []int
	for i := range a.Len {
		if r := a.At(i); r != nil {
			ranks = append(ranks, r.Awaited()...)
		}
	}
	return -1, sched.Awaiting(err, ranks)
}
