package route

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/sched"
)

// table is the ways in order of preference, each with the route that it counts as.
var table = []row{
	{way: heldWay{}, route: Direct, exempt: true},
	{way: eagerWay{empty: true}, route: Staged, exempt: true},
	{way: eagerWay{local: true}, route: Direct},
	{way: pullWay{}, route: Direct},
	{way: ipcWay{}, route: Direct},
	{way: windowWay{wideWindow}, route: Direct},
	{way: windowWay{deviceWindow}, route: Direct},
	{way: eagerWay{shared: true}, route: Direct},
	{way: windowWay{hostWindow}, route: Direct},
	{way: bulkWay{aware: true}, route: Aware},
	{way: eagerWay{}, route: Staged},
	{way: bulkWay{}, route: Staged},
}

type row struct {
	way
	route Route
	// exempt is a way that moves nothing between the ranks, and so serves whatever route is asked for.
	exempt bool
}

// way is one mechanism for getting a message to a peer.
type way interface {
	// receiver returns the receiving end for the offer that t has, with all the memory that it
	// needs, or else nil. The remark says why; that of a way which does not apply is empty.
	receiver(t *Recv) (receiver, remark)
	// sender returns the sending end, given what the receiver has added to its accept.
	sender(t *Send, accept *endpoint.Packet, extra []byte) (sender, error)
}

// receiver is the receiving end of a way.
type receiver interface {
	// start begins a round of a bound message.
	start()
	// poll takes the message as far as it goes. It is called before the offer too, if the message is bound.
	poll() sched.State
	// close releases what it holds. A cause is why the sender cannot take the way.
	close(cause error)
}

// sender is the sending end of a way.
type sender interface {
	// ready reports whether the offer can leave, and fill completes it.
	ready() bool
	fill(offer *endpoint.Packet)
	// push is polled from the start of a round, and reports whether this end needs nothing more.
	push() bool
	close()
}

// Ways, and their ends, may also be any of these.
type (
	// advertiser is a way that needs the sender to add to its first offer.
	advertiser interface {
		advertise(t *Send, offer *endpoint.Packet)
	}
	// describer is a receiver that adds to its first accept.
	describer interface{ describe(accept *endpoint.Packet) }
	// awaiter is a receiver that can have its offer, and yet none of its data.
	awaiter interface{ awaiting() bool }
	// taker is a receiver with packets of its own.
	taker interface{ take(p *endpoint.Packet) }
)

// remark says why a way serves, or why it does not. It is formatted only when someone asks for the reason.
type remark struct {
	what  string
	cause error
	// otherwise is what to say of a way that serves, if its sender then fails.
	otherwise string
}

func (m remark) String() string {
	if m.cause == nil {
		return m.what
	}
	return fmt.Sprintf("%s (%v)", m.what, m.cause)
}

// decision is the walk of the table for one message.
type decision struct {
	row int
	// obstacles are the remarks of the ways that have declined, and reason is that of the one that serves.
	obstacles []remark
	reason    remark
}

// decline moves on to the next row.
func (d *decision) decline(why remark) {
	d.row, d.reason = d.row+1, remark{}
	if why.what != "" && !slices.ContainsFunc(d.obstacles, func(m remark) bool { return m.what == why.what }) {
		d.obstacles = append(d.obstacles, why)
	}
}

// String returns the reason.
func (d *decision) String() string {
	var obstacles []string
	for _, m := range d.obstacles {
		obstacles = append(obstacles, m.String())
	}
	why := strings.Join(obstacles, ", and ")
	if d.reason.what == "" || why == "" {
		return d.reason.what + why
	}
	return d.reason.what + ", as " + why
}

// forced returns the route that the message must take, or Auto.
func (t *end) forced() Route {
	r := t.router
	if t.Internal || t.box.Peer == r.Rank || r.Forced == NCCL || t.Indirect != "" && r.Forced == Direct {
		return Auto
	}
	return r.Forced
}

// ruledOut returns why no way of a route can serve the message, or nothing.
func (t *end) ruledOut(route Route) string {
	switch forced := t.forced(); {
	case forced != Auto && forced != route:
		return IsForced
	case route != Direct || t.box.Peer == t.router.Rank:
		return ""
	case t.Indirect != "":
		return t.Indirect
	case !t.router.sameNode(t.box.Peer):
		return "the ranks are on different nodes"
	}
	return ""
}

// choose walks the table from the decision's row on, and gives t the first way that serves.
func (t *Recv) choose() error {
	d := &t.decision
	for d.row < len(table) {
		var why remark
		switch row := &table[d.row]; {
		case row.exempt || t.ruledOut(row.route) == "":
			t.way, why = row.receiver(t)
		case t.forced() != Direct || row.route == Direct:
			why.what = t.ruledOut(row.route)
		}
		if t.way != nil {
			d.reason = why
			t.chosen()
			return nil
		}
		d.decline(why)
	}
	if t.forced() == Direct {
		return fault.At(t.rank(), Direct.CannotReach(t.rank(), t.box.Rank, d.String()))
	}
	// The last way fails only for lack of memory.
	return fault.At(t.rank(), fmt.Errorf("the message from rank %d: %w", t.box.Rank, d.obstacles[len(d.obstacles)-1].cause))
}

// chosen keeps the reason of a bound message, and logs a user's.
func (t *Recv) chosen() {
	level, log := slog.LevelDebug, t.router.Log
	t.row = t.decision.row
	if t.connecting {
		level, t.reason = slog.LevelInfo, t.decision.String()
	}
	if !t.Internal && t.box.Peer != t.router.Rank && log.Enabled(context.Background(), level) {
		log.Log(context.Background(), level, "route chosen", "from", t.box.Peer, "bytes", t.Got.Bytes, "bound", t.connecting,
			"route", table[t.row].route.String(), "reason", t.decision.String())
	}
}

// Route returns the route of a bound message, and why it was chosen.
func (t *end) Route() (Route, string) {
	if t.box.Peer == t.router.Rank {
		return Self, OwnEdges
	}
	return table[t.row].route, t.reason
}
