package diagnose

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/route"
	"github.com/ferrycomm/ferry/op"
)

// Check moves and verifies data on each route, or on the one that config.Launch
// names. It is collective over a launcher's processes. On rank 0 it emits the results
// of each route and kind of memory as they come, and after the last each process calls
// end. It goes on after wrong data, and fails at the end; any other error ends it at
// once. A named route that is not on offer is an error.
func Check(ctx context.Context, config Config, emit func([]Result) error, end func() error) error {
	return supervise(config, func(j *job) error {
		k := &checker{job: j, emit: emit, offers: map[int]*offer{}}
		if err := k.world(ctx, route.Auto); err != nil {
			return err
		}
		for _, r := range []route.Route{route.Direct, route.Aware, route.Staged, route.NCCL} {
			if k.wanted(r) {
				if err := k.world(ctx, r); err != nil {
					return err
				}
			}
		}
		switch err := end(); {
		case err != nil:
			return err
		case k.failed.Load():
			return ErrFailed
		case !k.moved.Load():
			return fmt.Errorf("the %v route is not on offer", j.Launch.Route)
		}
		return nil
	})
}

// checker is what a process keeps from one world to the next. A world forces one
// route, so the first, which forces none, finds out what the others can do.
type checker struct {
	*job
	emit          func([]Result) error
	failed, moved atomic.Bool

	mu     sync.Mutex
	offers map[int]*offer // by rank
}

// offer is what a rank has found out about the job.
type offer struct {
	// noGPU and unaware say why some rank lacks that, and are the same on all.
	noGPU, unaware error
	spaces         []device.Space
	// senders is from the function of that name, and probes has the route that each takes by itself.
	senders []int
	probes  map[device.Space][]distributor.Message
}

func (k *checker) wanted(r route.Route) bool {
	return k.Launch.Route == route.Default || k.Launch.Route == r
}

// maxChunk lets a few megabytes take every slot of every pipeline, and then the first again.
const maxChunk = 1 << 20

// limits returns those of a job, with no chunk above maxChunk.
func (k *checker) limits() *route.Limits {
	l := route.DefaultLimits
	if k.Launch.Limits != nil {
		l = *k.Launch.Limits
	}
	for _, chunk := range []*int{&l.HostSlot, &l.DeviceSlot, &l.StagedChunk, &l.AwareChunk} {
		*chunk = min(*chunk, maxChunk)
	}
	return &l
}

// world starts the ranks with a route forced, and checks that route.
func (k *checker) world(ctx context.Context, r route.Route) error {
	config := k.Launch
	config.Route, config.Limits = r, k.limits()
	for _, o := range k.offers {
		if r == route.Aware && o.unaware != nil { // such a world would not start; this one only says why
			config.Route = route.Auto
		}
	}
	return k.run(ctx, config, func(ctx context.Context, c *comm.Comm) error {
		o, err := k.offer(ctx, c)
		if err != nil {
			return err
		}
		routes := []route.Route{r}
		if r == route.Auto {
			routes = []route.Route{route.Self, route.Auto}
		}
		for _, r := range slices.DeleteFunc(routes, func(r route.Route) bool { return !k.wanted(r) }) {
			if err := k.route(ctx, c, o, r); err != nil {
				return err
			}
		}
		return nil
	})
}

// offer returns the rank's offer. The first call is collective.
func (k *checker) offer(ctx context.Context, c *comm.Comm) (*offer, error) {
	k.mu.Lock()
	o := k.offers[c.Rank()]
	k.mu.Unlock()
	if o != nil {
		return o, nil
	}
	o = &offer{senders: senders(router(c).Places, c.Rank(), false), probes: map[device.Space][]distributor.Message{}}
	k.mu.Lock()
	k.offers[c.Rank()] = o
	k.mu.Unlock()
	return o, k.do(ctx, "trying the routes", func(ctx context.Context) error { return k.survey(ctx, c, o) })
}

func (k *checker) survey(ctx context.Context, c *comm.Comm, o *offer) (err error) {
	if !c.Stream().Device().IsGPU() {
		o.noGPU = errors.New("the device is the CPU")
		if _, err := k.inventory(c); err != nil {
			o.noGPU = errors.New("no GPU: " + noGPU(err))
		}
	}
	o.noGPU, err = share(ctx, c, o.noGPU)
	if err != nil {
		return err
	}
	if !router(c).Places[c.Rank()].Aware {
		o.unaware = errors.New(router(c).Unaware)
	}
	o.unaware, err = share(ctx, c, o.unaware)
	if err != nil {
		return err
	}
	o.spaces = []device.Space{device.Host, device.Pinned, device.CUDA}
	if o.noGPU != nil {
		for _, space := range o.spaces[1:] {
			if err := k.report(c, Result{Memory: space.String(), Status: Skipped, Reason: o.noGPU.Error()}); err != nil {
				return err
			}
		}
		o.spaces = o.spaces[:1]
	}
	for _, space := range o.spaces {
		o.probes[space], err = probe(ctx, c, space, o.senders)
		if err != nil {
			return err
		}
	}
	return nil
}

// share returns the finding of the lowest rank that has one, and names that rank
// unless all have one. It is collective.
func share(ctx context.Context, c *comm.Comm, mine error) (finding, err error) {
	have := 0
	if mine != nil {
		have = 1
	}
	have, err = comm.AllreduceValue(ctx, c, have, op.Sum)
	if err != nil || have == 0 {
		return nil, err
	}
	finding = c.Agree(ctx, mine)
	switch {
	case !errors.As(finding, new(*comm.RankError)) || errors.Is(finding, comm.ErrAborted) || ctx.Err() != nil:
		return nil, errors.Join(finding, ctx.Err())
	case have == c.Size():
		return cause(finding), nil
	}
	return finding, nil
}

// report notes results, which all ranks have, and emits them on rank 0.
func (k *checker) report(c *comm.Comm, results ...Result) error {
	for _, r := range results {
		k.failed.CompareAndSwap(false, r.Status == Failed)
		k.moved.CompareAndSwap(false, r.Status != Skipped)
	}
	if c.Rank() != 0 || len(results) == 0 {
		return nil
	}
	return k.emit(results)
}

// route checks one route in each space. It is collective.
func (k *checker) route(ctx context.Context, c *comm.Comm, o *offer, r route.Route) error {
	var lacking error
	spaces := o.spaces
	switch {
	case r != route.Self && c.Size() == 1:
		lacking = errors.New("there is only one rank")
	case r == route.Aware && o.unaware != nil:
		lacking = o.unaware
	case r == route.Aware: // for host data it is the staged route
		lacking, spaces = o.noGPU, []device.Space{device.CUDA}
	case r == route.NCCL:
		lacking, spaces = o.noGPU, []device.Space{device.CUDA}
		if err := k.do(ctx, "starting NCCL", func(ctx context.Context) (err error) {
			if lacking == nil {
				lacking, err = tryNCCL(ctx, c, o.senders)
			}
			return err
		}); err != nil {
			return err
		}
	}
	if lacking != nil {
		return k.report(c, Result{Route: r.String(), Status: Skipped, Reason: lacking.Error()})
	}
	for _, space := range spaces {
		s := &stretch{c: c, reducers: c, space: space, from: o.senders, result: Result{Route: r.String(), Memory: space.String()}}
		var err error
		switch r {
		case route.Self:
			s.from, s.reducers = []int{c.Rank()}, c.Self()
		case route.Direct:
			err = k.do(ctx, s.result.Name(), func(ctx context.Context) error { return s.keepDirect(ctx, o.probes[space]) })
		}
		if err == nil && !s.empty {
			err = k.cases(ctx, s)
		}
		if s.reducers != c {
			err = errors.Join(err, s.reducers.Close())
		}
		if err := errors.Join(err, k.report(c, s.results...)); err != nil {
			return err
		}
	}
	return nil
}

// keepDirect leaves out the pairs that cannot take the direct route, and says so. It is collective.
func (s *stretch) keepDirect(ctx context.Context, probes []distributor.Message) error {
	type tally struct{ direct, indirect, indirectOnNode int }
	var (
		mine tally
		why  error
	)
	places := router(s.c).Places
	s.from = slices.DeleteFunc(slices.Clone(s.from), func(rank int) bool {
		m := probes[slices.IndexFunc(probes, func(m distributor.Message) bool { return m.Rank == rank })]
		if m.Route == comm.RouteDirect {
			mine.direct++
			return false
		}
		near := places[rank].Node == places[s.c.Rank()].Node
		mine.indirect++
		if near {
			mine.indirectOnNode++
		}
		if near || why == nil {
			why = errors.New(m.Reason)
		}
		return true
	})
	all, err := comm.AllreduceValueFunc(ctx, s.c, mine, func(a, b tally) tally {
		return tally{a.direct + b.direct, a.indirect + b.indirect, a.indirectOnNode + b.indirectOnNode}
	})
	if err != nil {
		return err
	}
	if all.indirectOnNode > 0 && mine.indirectOnNode == 0 { // a reason within a node says more
		why = nil
	}
	why, err = share(ctx, s.c, why)
	if err != nil {
		return err
	} else if why != nil {
		skipped := s.result
		skipped.Status, skipped.Pairs, skipped.Reason = Skipped, all.indirect, why.Error()
		s.results = append(s.results, skipped)
	}
	s.empty, s.reducers = all.direct == 0, nil
	if !s.empty && all.indirectOnNode == 0 {
		s.reducers, err = s.c.SplitByNode(ctx, 0)
	}
	return err
}
