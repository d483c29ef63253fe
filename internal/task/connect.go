package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ferrycomm/ferry/internal/coll"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/route"
)

// obstacle is what one end of a link tells the other that it cannot map: its views, or even Ferry's own memory.
type obstacle struct{ ToViews, ToAll string }

// terms is what they tell each other once they have chosen: for each send what to pull, and for each receive the proxy's tag.
type terms struct {
	Sources [][]int
	Tags    []int
}

// connect has the two ends of each link choose their ways, and map what those need. A mapping can fail at any time:
// the driver refuses one where a CUDA-aware MPI still has that of freed memory. So such a link goes round again,
// with its views packed into Ferry's own memory, and failing that through the proxy.
func (m *member) connect(ctx context.Context, c *group.Comm) error {
	obstacles := map[*link]obstacle{}
	for _, l := range m.links {
		obstacles[l] = obstacle{ToAll: l.reach()}
	}
	m.exposed = true
	for again := true; again; {
		offered, failure := m.offerTerms(ctx, c, obstacles)
		if err := coll.Barrier(ctx, c, failure); err != nil {
			return err
		}
		clear(obstacles)
		failure = swap(ctx, c, m.links, func(l *link) terms { return offered[l] }, func(l *link, t terms) {
			if _, open := offered[l]; open {
				if err := l.accept(t); err != nil {
					obstacles[l] = l.obstacleFrom(err)
				}
			}
		})
		again = len(obstacles) > 0
		if err := coll.Tally(ctx, c, failure, &again, func(a, b bool) bool { return a || b }); err != nil {
			return err
		}
	}
	return nil
}

// offerTerms swaps obstacles, and returns the terms of the links that are still open: those in the map, and those at whose other end there is an obstacle.
func (m *member) offerTerms(ctx context.Context, c *group.Comm, obstacles map[*link]obstacle) (map[*link]terms, error) {
	var open []*link
	err := swap(ctx, c, m.links, func(l *link) obstacle { return obstacles[l] }, func(l *link, theirs obstacle) {
		mine, listed := obstacles[l]
		if listed || theirs != (obstacle{}) {
			open = append(open, l)
		}
		l.packs = cmp.Or(l.packs, theirs.ToViews)
		if why := cmp.Or(mine.ToAll, theirs.ToAll); why != "" {
			l.proxied, l.reason = true, why
		}
	})
	offered := map[*link]terms{}
	for i := 0; i < len(open) && err == nil; i++ {
		offered[open[i]], err = open[i].prepare()
	}
	m.messages = slices.DeleteFunc(m.messages, (*message).empty)
	return offered, err
}

// obstacleFrom returns what the peer must do without, after one of its sources could not be mapped.
func (l *link) obstacleFrom(err error) obstacle {
	if l.refusedViews {
		return obstacle{ToAll: fmt.Sprintf("CUDA IPC failed (%v)", err)}
	}
	l.refusedViews = true
	return obstacle{ToViews: err.Error()}
}

// reach maps the peer's memory, and returns why it cannot, or nothing.
func (l *link) reach() string {
	c := l.m.stream.Context()
	switch {
	case !l.mapped():
		return ""
	case l.mate != nil:
		l.flags = l.mate.flags
		if err := c.Reach(l.mate.stream.Context()); err != nil {
			return fmt.Sprintf("there is no peer access between the ranks' contexts (%v)", err)
		}
		return ""
	}
	obstacle := cmp.Or(l.mine.Obstacle, l.theirs.Obstacle)
	if obstacle == "" {
		segment, err := l.m.rank.Shared.Open(l.theirs.Page)
		err = l.page.open(c, segment, err)
		if err == nil {
			l.imported, err = c.Import(l.theirs.Flags)
		}
		if err == nil {
			l.flags = l.imported.Dev
			return ""
		}
		obstacle = err.Error()
	}
	return fmt.Sprintf("CUDA IPC or shared memory failed (%s)", obstacle)
}

// unmap stops using the peer's device memory.
func (l *link) unmap() (err error) {
	for _, x := range l.messages {
		err = errors.Join(err, x.mapping.Close())
	}
	if l.imported != nil {
		err = errors.Join(err, l.imported.Close())
		l.imported = nil
	}
	return err
}

// prepare chooses the ways of the link's messages, and takes the buffers that they need.
func (l *link) prepare() (t terms, err error) {
	r := l.m.rank
	if l.proxied && r.Router.Forced == route.Direct {
		return t, route.Direct.CannotReach(l.m.comm.Rank(), l.rank, l.reason)
	}
	if l.withoutNCCL != "" && r.Router.Forced == route.NCCL {
		return t, route.NCCL.CannotReach(l.m.comm.Rank(), l.rank, l.withoutNCCL)
	}
	l.messages = slices.DeleteFunc(l.messages, (*message).empty)
	if l.proxied {
		p, err := r.proxy()
		if err == nil && !l.byNCCL && len(l.messages) > 0 {
			err = p.noThread
		}
		if err != nil {
			return t, fmt.Errorf("the task has messages with rank %d, and %s: %w", l.rank, l.reason, err)
		}
	}
	for _, x := range l.messages {
		if err := x.mapping.Close(); err != nil { // of an earlier try
			return t, err
		}
		x.choose()
		var source []int
		switch {
		case x.way == byNCCL:
			err = x.allocateStamp()
		case x.way == proxied:
			err = l.addTransfer(x, &t)
		case x.sending && (x.way == flags || x.way == values):
			source, err = x.expose()
		}
		if err != nil {
			return t, err
		}
		if x.sending {
			t.Sources = append(t.Sources, source)
		}
	}
	return t, nil
}

func (x *message) empty() bool { return len(x.Path) == 0 }

func (x *message) allocate(space gpu.Space) error {
	block, err := x.m.own.Scratch(x.m.rank.Router.Pool, space, x.Path.Bytes())
	if err == nil {
		x.buffer = move.FlatPath(block.Addr, 0, x.Path.Bytes())
	}
	return err
}

// expose lets the receiver pull the message, and describes it if that is in another process.
// Memory that peer access or IPC does not cover is packed into a buffer that they do.
func (x *message) expose() (description []int, err error) {
	c := x.m.stream.Context()
	plain := x.link.packs == "" && !slices.ContainsFunc(x.Path, func(p move.Part) bool {
		a, err := c.Driver.Classify(p.Base.Dev)
		return err != nil || a.Mapped || !p.OnDevice()
	})
	if plain && x.link.mate == nil {
		description, err = x.Path.Export(c)
	}
	if plain && err == nil {
		return description, nil
	}
	x.reason += "; the view cannot be mapped, so it is packed"
	if x.link.packs != "" {
		x.reason += " (" + x.link.packs + ")"
	}
	if err := x.allocate(gpu.OnDevice); err != nil || x.link.mate != nil {
		return nil, err
	}
	return x.buffer.Export(c)
}

// accept takes the peer's terms, unless a source cannot be mapped.
func (l *link) accept(t terms) error {
	for _, x := range l.messages {
		if x.sending {
			continue
		}
		if err := x.mapping.Open(l.m.rank.Router.Pool, t.Sources[0]); err != nil {
			return err
		}
		t.Sources = t.Sources[1:]
	}
	for i, tag := range t.Tags {
		l.traffic.sends[i].tag = tag
	}
	return nil
}
