package exchange

import (
	"cmp"
	"slices"

	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/ncclcomm"
	"github.com/ferrycomm/ferry/internal/route"
	"github.com/ferrycomm/ferry/internal/sched"
)

// round compiles a plan, applied to fields, into a schedule. A leg is a round too: see legs.go.
type round struct {
	plan   Plan
	method *Method
	s      *sched.Schedule
	fields []field
	format endpoint.Format
	class  sched.Class // of all the views
	// fault is what is wrong with this rank's arguments. It takes part all the same.
	fault error
	// These take the errors of the receives with items for this rank, of the others, and of the sends.
	recvErr, relayErr, sendErr *error
	internal                   bool // its data is not the user's
	mixed                      bool // some field follows another plan
	forStream                  bool // kernels must reach its scratch arrays

	// legs follow the first exchange. In a leg, inherited is the error of the receives before it in the latest round.
	legs      []*round
	inherited error

	// nccl, if not nil, takes some of the messages.
	nccl *ncclcomm.Comm

	hops     []hop
	firstHop uint32
	transit  map[flow]int // where each flow waits in the transit arrays
	// start is the stage that all others follow, and arrivals those that the merge does.
	start    int
	arrivals []int

	// These are what it has added to the schedule.
	sends []*route.Send
	recvs []*route.Recv
	moves []*sched.Move
	// These are among the moves, or nil. For a stream, own holds the pairs of those that wait for no message.
	snapshot, merging *sched.Move
	own               []sched.Pair
	// ownBytes is the length of the move along the rank's own edges, or -1 if there is none.
	ownBytes   int
	collective *allToAll
	byNCCL     []*ncclStep
}

// init checks the fields and gets their scratch arrays. It needs no lock.
func (r *round) init(p Plan, m *Method, s *sched.Schedule, fields []Field, failure error) {
	r.plan, r.method, r.s, r.mixed, r.start, r.ownBytes = p, m, s, p.mixes(fields), s.Last(), -1
	plans := append(make([]Plan, 0, 4), p.edges())
	for i := range fields {
		plans = append(plans[:i], p.followedBy(&fields[i]))
	}
	r.hops = r.route(plans)
	if failure == nil {
		r.fields, failure = p.check(s, fields)
	}
	if failure == nil {
		r.format, failure = p.formatOf(r.fields), r.allocate()
	}
	failure = r.initLegs(fields, plans, failure)
	for i := 0; failure == nil && i < len(r.fields); i++ {
		r.class |= sched.ClassOf(&r.fields[i].Dst) | sched.ClassOf(&r.fields[i].Src)
	}
	if failure == nil && r.class.Has(gpu.OnDevice) {
		_, failure = s.Stream.SideStreams() // now, while a failure need not stop the run
	}
	r.fault = fault.At(p.Comm.Rank(), failure)
}

// addHops adds the stages that send messages between pairs of ranks. All receives are
// posted at the start, and a hop's sends start when the hops before it have received.
func (r *round) addHops() {
	var carriers map[flow]*route.Recv
	if len(r.transit) > 0 {
		carriers = map[flow]*route.Recv{}
	}
	for i, h := range r.hops {
		h = r.addNCCL(h)
		r.addSends(uint32(i), h.sends, carriers)
		r.addRecvs(uint32(i), h.recvs, carriers)
	}
}

func (r *round) addRecvs(hop uint32, bundles []bundle, carriers map[flow]*route.Recv) {
	me, steps := r.plan.Comm.Rank(), make([]sched.Step, len(bundles))
	for i, b := range bundles {
		spec := r.message(b.rank, b.flows, false)
		spec.Hop, spec.Report = r.firstHop+hop, r.relayErr
		if slices.ContainsFunc(b.flows, func(f flow) bool { return f.to == me }) {
			spec.Report = r.recvErr
		}
		t := r.plan.Comm.Router().NewRecv(spec)
		for _, f := range b.flows {
			if f.to != me && carriers != nil {
				carriers[f] = t
			}
		}
		steps[i], r.recvs = t, append(r.recvs, t)
	}
	r.arrivals = append(r.arrivals, r.s.Add(sched.Recvs, after(r.start), steps...))
}

func (r *round) addSends(hop uint32, bundles []bundle, carriers map[flow]*route.Recv) {
	var (
		steps   []sched.Step
		staging *route.Staging
	)
	before := after(r.start)
	if hop > 0 {
		before = slices.Clone(r.arrivals)
	}
	if r.method.Type == Send {
		staging = new(route.Staging)
		r.s.Own.Add(staging)
	}
	// Starting at the next rank up keeps all ranks from sending to the same one first.
	next, _ := slices.BinarySearchFunc(bundles, r.plan.Comm.Rank(), func(b bundle, me int) int { return b.rank - me })
	for i := range bundles {
		b := bundles[(next+i)%len(bundles)]
		spec := r.message(b.rank, b.flows, true)
		spec.Hop, spec.Report, spec.Throttled, spec.Staging = r.firstHop+hop, r.sendErr, true, staging
		if r.firstHop > 0 && r.fault == nil {
			spec.Fault = &r.inherited
		}
		if hop > 0 && r.fault == nil {
			spec.Fault = new(error)
			steps = append(steps, r.passOn(spec.Fault, b.flows, carriers))
		}
		t := r.plan.Comm.Router().NewSend(spec)
		steps, r.sends = append(steps, t), append(r.sends, t)
		if staging != nil {
			before, steps = []int{r.s.Add(sched.Sends, before, steps...)}, nil
		}
	}
	if len(steps) > 0 {
		r.s.Add(sched.Sends, before, steps...)
	}
}

// after returns the prerequisites of a stage that follows just one, which may be None.
func after(stage int) []int {
	if stage == sched.None {
		return nil
	}
	return []int{stage}
}

// passOn returns the step that has an error travel on in place of the flows that it cost.
func (r *round) passOn(failure *error, flows []flow, carriers map[flow]*route.Recv) sched.Func {
	var feeds []*route.Recv
	for _, f := range flows {
		if t := carriers[f]; t != nil && !slices.Contains(feeds, t) {
			feeds = append(feeds, t)
		}
	}
	return func() {
		*failure = r.inherited // and not that of an earlier call
		for _, t := range feeds {
			*failure = fault.Graver(*failure, t.Err())
		}
	}
}

// addSelf adds this rank's edges to itself: one move, unless that would have to cross the bus.
func (r *round) addSelf() {
	me := r.plan.Comm.Rank()
	if r.fault != nil || !slices.ContainsFunc(r.fields, func(f field) bool { return !f.idle && f.plan.Src().Find(me) >= 0 }) {
		return
	}
	flows := []flow{{from: me, to: me}}
	from, to := r.message(me, flows, true), r.message(me, flows, false)
	class := from.Class | to.Class
	if class.OnDevice() || !class.Has(gpu.OnDevice) {
		r.addOwn([]sched.Pair{{Dst: to.Path, Src: from.Path}}, class)
		r.ownBytes = from.Path.Bytes()
		return
	}
	from.Report, to.Report, from.Hop, to.Hop = r.sendErr, r.recvErr, r.firstHop, r.firstHop
	send, recv := r.plan.Comm.Router().NewSend(from), r.plan.Comm.Router().NewRecv(to)
	r.sends, r.recvs = slices.Insert(r.sends, 0, send), slices.Insert(r.recvs, 0, recv)
	r.s.Add(sched.Sends, after(r.start), send)
	r.arrivals = append(r.arrivals, r.s.Add(sched.Recvs, after(r.start), recv))
}

// addOwn adds a move that waits for no message, and goes in the launch of the receives.
func (r *round) addOwn(pairs []sched.Pair, class sched.Class) {
	m := &sched.Move{Layers: [][]sched.Pair{pairs}, Class: class, WithRecvs: true}
	r.moves, r.arrivals = append(r.moves, m), append(r.arrivals, r.s.Add(sched.Both, after(r.start), m))
	if r.forStream {
		r.own = append(r.own, pairs...)
	}
}

// addMerge adds the stage that takes arrivals from the scratch arrays into the slots, all fields side by side.
func (r *round) addMerge() {
	var (
		layers [][]sched.Pair
		class  sched.Class
	)
	for i := 0; r.fault == nil && i < len(r.fields); i++ {
		class |= sched.ClassOf(&r.fields[i].Dst)
		for j, layer := range r.fields[i].mergeLayers() {
			if j == len(layers) {
				layers = append(layers, nil)
			}
			layers[j] = append(layers[j], layer...)
		}
	}
	if layers == nil {
		return
	}
	m := &sched.Move{Layers: layers, Class: class, Skip: r.recvErr}
	r.merging, r.moves = m, append(r.moves, m)
	r.s.Add(sched.Recvs, r.arrivals, m)
}

// addAll adds all stages of a round that goes by messages.
func (r *round) addAll() {
	r.addGate()
	r.addSnapshot()
	r.addHops()
	r.addSelf()
	r.addWithin()
	r.addMerge()
	r.addLegs()
}

// prepare gets the steps ready for many rounds.
func (r *round) prepare() (failure error) {
	pool := r.s.Engine.Pool
	for _, t := range r.sends {
		failure = cmp.Or(failure, t.Prepare(pool))
	}
	for _, t := range r.recvs {
		failure = cmp.Or(failure, t.Prepare(pool))
	}
	for _, m := range r.moves {
		failure = cmp.Or(failure, m.Prepare(pool))
	}
	return failure
}
