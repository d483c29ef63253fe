package exchange

import (
	"context"
	"slices"
	"strconv"

	"github.com/ferrycomm/ferry/internal/coll"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/sys/mpi"
)

// SendType is how a plan's data travels. Package distributor has the same numbers.
type SendType uint8

// The send types.
const (
	Default SendType = iota
	Isend
	Send
	Alltoall
	Neighbor
	AllToFew
	NodeAware
)

var sendTypeNames = [...]string{"Default", "Isend", "Send", "Alltoall", "Neighbor", "AllToFew", "NodeAware"}

func (t SendType) String() string {
	if t <= NodeAware {
		return sendTypeNames[t]
	}
	return "SendType(" + strconv.Itoa(int(t)) + ")"
}

// Method is a send type, with what it needs for one plan.
type Method struct {
	Type SendType
	// Native is the MPI communicator of a collective type; it is nil without MPI.
	Native *group.Native

	// NCCL says that NCCL takes the messages that it is meant for, in a bound exchange of the default type.
	NCCL bool

	// neighbors are the ranks of a Neighbor communicator's entries.
	neighbors []int
	// hops is nil if every flow goes straight to its rank.
	hops []hop
}

// flow is the items that one rank sends another.
type flow struct{ from, to, count int }

// bundle is the flows that share a message.
type bundle struct {
	rank  int
	flows []flow
}

// hop is the messages of one step of a relay.
type hop struct{ sends, recvs []bundle }

// Setup is what making a Method needs to know.
type Setup struct {
	Plan
	// Receivers is the number of ranks that have edges arriving.
	Receivers int
	// Parent is the MPI communicator to derive one from, or nil.
	Parent *group.Native
}

// NewMethod prepares a send type for a plan. It is steps of the scope that the plan's Comm is in.
func NewMethod(ctx context.Context, s Setup, t SendType) (*Method, error) {
	m, c := &Method{Type: t}, s.Comm
	switch {
	case c.Size() == 1:
		return m, nil
	case t == AllToFew:
		return m, m.relay(ctx, s.Plan, 2, allToFew(c.Size(), s.Receivers))
	case t == NodeAware:
		return m, m.relay(ctx, s.Plan, 3, nodeAware(c))
	case t != Alltoall && t != Neighbor || s.Parent == nil:
		return m, nil
	}
	ranks := slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.Src().Ranks(), s.Dst().Ranks()))))
	m.neighbors = slices.DeleteFunc(ranks, func(rank int) bool { return rank == c.Rank() })
	var err error
	m.Native, err = coll.Derive(ctx, c, s.Parent, func(parent mpi.Comm) (mpi.Comm, bool, error) {
		if t == Alltoall {
			return parent.Split(0, c.Rank())
		}
		narrow := make([]int32, len(m.neighbors))
		for i, rank := range m.neighbors {
			narrow[i] = int32(rank)
		}
		graph, err := parent.Graph(narrow)
		return graph, true, err
	})
	return m, err
}

// bundles returns a message for each of an end's links with another rank.
func bundles(e *End, me int, sending bool) []bundle {
	all, flows := make([]bundle, 0, len(e.Links)), make([]flow, len(e.Links))
	for i := range e.Links {
		l := &e.Links[i]
		flows[i] = flow{l.Rank, me, l.Count()}
		if sending {
			flows[i].from, flows[i].to = me, l.Rank
		}
		if l.Rank != me {
			all = append(all, bundle{l.Rank, flows[i : i+1]})
		}
	}
	return all
}

// route returns the hops of a plan. The reverse retraces those of the forward direction.
func (m *Method) route(p Plan, me int) []hop {
	if m.hops == nil || p.Graph.Shared != nil { // then the hops are those of the Shared edges
		return []hop{{bundles(p.Src(), me, true), bundles(p.Dst(), me, false)}}
	}
	if !p.Reversed {
		return m.hops
	}
	turn := func(forward []bundle) (back []bundle) {
		for _, b := range forward {
			flows := make([]flow, len(b.flows))
			for i, f := range b.flows {
				flows[i] = flow{f.to, f.from, f.count}
			}
			back = append(back, bundle{b.rank, flows})
		}
		return back
	}
	var hops []hop
	for _, h := range slices.Backward(m.hops) {
		hops = append(hops, hop{turn(h.recvs), turn(h.sends)})
	}
	return hops
}
