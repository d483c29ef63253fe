package distributor

import (
	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/internal/exchange"
	"github.com/ferrycomm/ferry/internal/mem"
	"github.com/ferrycomm/ferry/internal/plan"
)

// SendType is how a plan's data travels. Every type gives the same result.
//
// All but Default send through the transport, even where the direct route is
// forced. AllToFew and NodeAware relay data through ranks that may have no edges
// of their own, so there every rank passes views with the right values an item.
type SendType uint8

const (
	// Default takes the best route for each peer, and Isend where that is not direct.
	Default SendType = iota
	// Isend sends to all peers at once.
	Isend
	// Send sends to one peer at a time, which needs the least memory.
	Send
	// Alltoall is one MPI all-to-all-v, on host buffers and on a communicator of
	// the plan's own. Without MPI, or above 1 GiB on some rank, it is Isend.
	Alltoall
	// Neighbor is Alltoall by MPI's neighbourhood collective, on a symmetric graph.
	Neighbor
	// AllToFew suits many senders and R receiving ranks. Aiming at
	// round(sqrt(P*R)) aggregators, each run of consecutive ranks sends to its
	// lowest, which sends each receiver one message. The reverse retraces that path.
	AllToFew
	// NodeAware has a node's ranks gather what is bound for each other node, so
	// that two nodes share one message.
	NodeAware
)

// String returns the name of the constant.
func (t SendType) String() string { return exchange.SendType(t).String() }

// Option changes how a plan is made. All ranks pass the same ones, and of several
// that set the send type the last counts. The zero Option changes nothing.
type Option plan.Option

// WithSendType sets the plan's send type.
func WithSendType(t SendType) Option { return Option(plan.SendBy(t)) }

// WithTuning makes Bind time the candidates and keep the fastest, with all ranks
// agreeing. No candidates means all send types. The trials leave dst as it is,
// but take memory for a copy of it. Do and Start use the first candidate.
func WithTuning(candidates ...SendType) Option {
	if len(candidates) == 0 {
		candidates = []SendType{Default, Isend, Send, Alltoall, Neighbor, AllToFew, NodeAware}
	}
	return Option(plan.SendBy(candidates...))
}

// AllowMissing makes [FromIDs] leave out the wanted IDs that no rank owns. Their slots are
// never written, and [Plan.Degrees] is 0 for them. Other constructors have no use for it.
func AllowMissing() Option { return Option(plan.AllowMissing()) }

// WithPool has a constructor take its working memory on the GPU, and the plan's lists there, from a pool of the Comm's
// stream. A loop that makes and closes large plans, as by sorting, then allocates nothing. Nil is no pool, and ranks may differ.
func WithPool(p *buffers.Pool) Option { return Option(plan.WithPool((*mem.Pool)(p))) }
