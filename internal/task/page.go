package task

import (
	"errors"
	"sync/atomic"
	"unsafe"

	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/sys/shm"
)

// report is what a rank tells its peers of a task. It travels in a page, or in a packet of the proxy's.
type report struct {
	// Stopped says that no round after Final will come. An abort may lower that.
	Stopped bool
	Final   round
	// Lost says that the rank has aborted NCCL, and with that any transfer that has yet to arrive.
	Lost bool
	// Detached says that the rank uses no memory of its peers any more.
	Detached bool
	// Order is the latest of the pair's order.
	Order uint64
	cause error
}

// page is a member's pinned memory, which other processes of the node map: its status, then a word
// for each link's order, and then two values for each message. The zero value has none.
type page struct {
	gpu.Addr
	values  []*[2]atomic.Uint32
	segment *shm.Segment // nil unless it is shared
}

// status starts a page.
type status struct {
	// Kernels write these: the round that has begun, below its place among those of the stream, and how many foreign graphs have run.
	begun   atomic.Uint64
	replays atomic.Uint32
	// They write this too: the latest round that has had all its transfers by NCCL.
	delivered atomic.Uint32
	// stop has Final below a bit for Stopped.
	stop                 atomic.Uint64
	detached, causeBytes atomic.Uint32
	cause                [480]byte
}

const statusBytes = int(unsafe.Sizeof(status{}))

func (p *page) status() *status             { return (*status)(p.Host) }
func (p *page) order(at int) *atomic.Uint64 { return (*atomic.Uint64)(p.Add(at).Host) }

// open pins a segment, unless it could not be had.
func (p *page) open(c *gpu.Context, segment *shm.Segment, err error) error {
	if err != nil {
		return err
	}
	addr := gpu.AddrOf(segment.Data)
	addr.Dev, err = c.Register(addr.Host, len(segment.Data))
	if err != nil {
		return errors.Join(err, segment.Close())
	}
	p.Addr, p.segment = addr, segment
	return nil
}

// close undoes open.
func (p *page) close(c *gpu.Context) error {
	host, segment := p.Host, p.segment
	*p = page{}
	if segment == nil {
		return nil
	}
	return c.WhenFree(func() error {
		if err := c.Unregister(host); err != nil { // kernels may then still reach it
			return err
		}
		return segment.Close()
	})
}

// release ends the waits for all the page's values, now and later.
func (p *page) release() {
	for _, v := range p.values {
		v[1].Store(1)
	}
}

func (p *page) write(r *report) {
	s := p.status()
	if s == nil {
		return
	}
	if r.cause != nil && s.causeBytes.Load() == 0 {
		s.causeBytes.Store(uint32(copy(s.cause[:], fault.Append(nil, r.cause))))
	}
	if r.Stopped {
		s.stop.Store(1<<32 | uint64(r.Final))
	}
	if r.Detached {
		s.detached.Store(1)
	}
}

// read brings a report up to date with a peer's page.
func (p *page) read(r *report, orderAt int) {
	s := p.status()
	r.Detached, r.Order = s.detached.Load() != 0, p.order(orderAt).Load()
	if stop := s.stop.Load(); stop != 0 {
		r.Stopped, r.Final = true, round(stop)
	}
	if r.Stopped && r.cause == nil {
		r.cause = fault.Parse(s.cause[:min(len(s.cause), int(s.causeBytes.Load()))])
	}
}
