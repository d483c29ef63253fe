package coll

import (
	"context"
	"fmt"
	"math/bits"

	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/mem"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/route"
	"github.com/ferrycomm/ferry/internal/sched"
	"github.com/ferrycomm/ferry/internal/sys/mpi"
)

// MovementKind says who sends what to whom.
type MovementKind uint8

// The collectives that only move data.
const (
	Bcast MovementKind = iota
	Gather
	Scatter
	Allgather
	Alltoall
	// Sparse is Alltoall with no message for an empty block, and no step that involves all ranks.
	Sparse
)

// Movement is the arguments of such a collective. Bcast passes its view as both.
type Movement struct {
	Kind     MovementKind
	Root     int
	Dst, Src Blocks
	// Internal exempts the call from a forced route.
	Internal bool
}

func (a *Movement) describe() string {
	if a.Kind >= Allgather {
		return fmt.Sprint("of ", a.Src.View.Elem.Code)
	}
	return fmt.Sprintf("of %v with root %d", a.Src.View.Elem.Code, a.Root)
}

// AllgatherValue returns every rank's x, in rank order.
func AllgatherValue[T any](ctx context.Context, c *group.Comm, name endpoint.Name, x T) ([]T, error) {
	all := make([]T, c.Size())
	m := Movement{Kind: Allgather, Dst: Blocks{View: mem.Vector(all)}, Src: Blocks{View: mem.Vector([]T{x})}, Internal: true}
	if err := m.Compile(c, name).Run(ctx); err != nil {
		return nil, err
	}
	return all, nil
}

// mover compiles a Movement.
type mover struct {
	*group.Call
	*Movement
	format endpoint.Format
	// inPlace says that this rank's own block is where it belongs already.
	inPlace bool
	// The data is packed for MPI before the census, so that a rank that gives up after that can still do its part.
	turn     *group.Turn
	dst, src Packed
}

// census is what all ranks learn of each other's arguments before any data moves.
type census struct {
	// balance adds a hash of each block that is sent, and subtracts one of each that is expected.
	balance   uint64
	roots     [2]int
	varying   bool
	ownRoutes bool // some rank's data cannot go to MPI's collective
}

func (a census) plus(b census) census {
	return census{a.balance + b.balance, span(a.roots, b.roots), a.varying || b.varying, a.ownRoutes || b.ownRoutes}
}

// Compile returns the call of the collective.
func (a *Movement) Compile(c *group.Comm, name endpoint.Name) *group.Call {
	m := &mover{Call: NewCall(c, name, a.describe), Movement: a, format: endpoint.Format{Type: a.Src.View.Elem.Code}}
	m.Dst.name, m.Src.name = "dst", "src"
	if a.Kind == Bcast {
		m.Dst.name, m.Src.name = "v", "v"
	}
	if !m.Fail(m.check()) {
		m.Fail(m.FollowStream(m.class()))
	}
	if a.Kind == Sparse {
		m.pairwise(c.Home().Audit)
		return m.Call
	}
	if k, is := m.single(); is {
		m.spreadSingle(k)
		return m.Call
	}
	all := m.census()
	t := tallyTree(c, &m.Schedule, &m.Err, &all, census.plus)
	t.like.Format = m.format
	t.small()
	m.Later(func() { m.choose(all) })
	return m.Call
}

func (m *mover) isRoot() bool { return m.Comm.Rank() == m.Root }

// edge reports whether the collective has a block from one rank to another.
func (m *mover) edge(from, to int) bool {
	switch m.Kind {
	case Bcast:
		return from == m.Root && to != from
	case Gather:
		return to == m.Root
	case Scatter:
		return from == m.Root
	default:
		return true
	}
}

func (m *mover) reads() bool { return m.isRoot() || m.Kind != Bcast && m.Kind != Scatter }
func (m *mover) writes() bool {
	return m.Kind > Gather || m.isRoot() == (m.Kind == Gather)
}

func (m *mover) class() (class sched.Class) {
	if m.reads() {
		class |= sched.ClassOf(&m.Src.View)
	}
	if m.writes() {
		class |= sched.ClassOf(&m.Dst.View)
	}
	return class
}

func (m *mover) check() error {
	me, size := m.Comm.Rank(), m.Comm.Size()
	if err := m.Own.Stream(m.Stream); err != nil {
		return err
	}
	if err := m.Comm.CheckRank("root", m.Root); err != nil {
		return err
	}
	prepare := func(b *Blocks, used, split bool) error {
		if !used {
			return nil
		}
		if err := m.Hold(&b.View, b.name); err != nil || !split {
			return err
		}
		return b.cut(size)
	}
	if err := prepare(&m.Src, m.reads(), m.Kind == Scatter || m.Kind >= Alltoall); err != nil {
		return err
	}
	if err := prepare(&m.Dst, m.writes(), m.Kind == Gather || m.Kind >= Allgather); err != nil || !m.writes() {
		return err
	}
	if err := m.Dst.disjoint(); err != nil || !m.reads() {
		return err
	}
	except := none
	m.inPlace = m.Dst.of(me).Identical(m.Src.of(me))
	if m.inPlace {
		except = me
	}
	if m.inPlace && (!m.Dst.split() || !m.Src.split()) {
		return nil // the one whole view is a block of the other, which is left alone
	}
	if !m.Dst.View.Apart(&m.Src.View) && move.Overlap(m.Dst.path(except).Walks(), m.Src.path(except).Walks()) {
		return fault.Invalid("dst and src overlap, and not only in this rank's own block")
	}
	return nil
}

func (m *mover) census() census {
	c := m.Comm
	all := census{roots: [2]int{m.Root, m.Root}, varying: m.Dst.Varying || m.Src.Varying}
	if m.Err != nil {
		return all
	}
	all.ownRoutes = !m.packForMPI()
	for rank := range c.Size() {
		if m.edge(c.Rank(), rank) {
			all.balance += group.HashEdge(c.Rank(), rank, m.Src.bytes(rank))
		}
		if m.edge(rank, c.Rank()) {
			all.balance -= group.HashEdge(rank, c.Rank(), m.Dst.bytes(rank))
		}
	}
	return all
}

// packForMPI reports whether this rank is ready to hand its data to MPI's own collective.
func (m *mover) packForMPI() bool {
	c, host := m.Comm, sched.ClassIn(gpu.Host)
	if c.Native() == nil || c.Size() == 1 || m.class() != host || c.Router().Forced == route.Direct && !m.Internal {
		return false
	}
	if m.Kind == Allgather && m.Internal { // a few values, for which a table of blocks would cost more than they do
		return false
	}
	pack := func(b *Blocks, used, sending bool) (Packed, bool) {
		var blocks []move.Path
		if used {
			blocks = b.paths()
		}
		return Pack(c, &m.Schedule, blocks, host, 1, sending)
	}
	var srcFits, dstFits bool
	m.src, srcFits = pack(&m.Src, m.reads(), true)
	m.dst, dstFits = pack(&m.Dst, m.writes(), false)
	if !srcFits || !dstFits {
		return false
	}
	var b move.Batch
	for _, p := range m.src.Moves {
		b.Add(p.Dst, p.Src, 0, p.Dst.Bytes())
	}
	m.turn = c.Native().TakeTurn(&m.Schedule)
	return m.turn != nil
}

// An Allgather among more than fewRanks is bound by its number of messages if it is up to shortBytes
// in all, or up to shortBlockBytes for the mean rank.
const fewRanks, shortBytes, shortBlockBytes = 4, 1 << 20, 16 << 10

// choose adds the stages that move the data.
func (m *mover) choose(all census) {
	if m.Err == nil && !m.Fail(checkRoots(all.roots)) && all.balance == 0 && !all.ownRoutes {
		m.Then(&ByMPI{Turn: m.turn, Begin: func(comm mpi.Comm) (mpi.Request, error) { return m.beginMPI(comm, all.varying) }})
		m.Then(&sched.Move{Layers: [][]sched.Pair{m.dst.Moves}, Class: sched.ClassIn(gpu.Host)})
		return
	}
	m.turn.Pass()
	switch size := m.Comm.Size(); {
	case m.Err != nil:
	case all.balance != 0: // the offers of all blocks, even empty ones, find the pair that disagrees
		m.pairwise(true)
		AddBarrier(m.Comm, &m.Schedule, &m.Err)
	case m.Kind == Bcast:
		m.binomialBcast(move.PathOf(&m.Dst.View))
	case m.Kind == Allgather && size > fewRanks && m.Dst.path(none).Bytes() <= max(shortBytes, size*shortBlockBytes):
		m.bruckAllgather()
	default:
		m.pairwise(false)
	}
}

func (m *mover) beginMPI(comm mpi.Comm, varying bool) (mpi.Request, error) {
	switch kind, src, dst := m.Kind, m.src, m.dst; {
	case kind == Bcast && m.isRoot():
		return comm.Ibcast(src.Data, src.First, m.Root)
	case kind == Bcast:
		return comm.Ibcast(dst.Data, dst.First, m.Root)
	case kind == Gather && varying:
		return comm.Igatherv(src.Data, src.First, dst.Data, dst.Counts, dst.Displs, m.Root)
	case kind == Gather:
		return comm.Igather(src.Data, dst.Data, src.First, m.Root)
	case kind == Scatter && varying:
		return comm.Iscatterv(src.Data, src.Counts, src.Displs, dst.Data, dst.First, m.Root)
	case kind == Scatter:
		return comm.Iscatter(src.Data, dst.Data, dst.First, m.Root)
	case kind == Allgather && varying:
		return comm.Iallgatherv(src.Data, src.First, dst.Data, dst.Counts, dst.Displs)
	case kind == Allgather:
		return comm.Iallgather(src.Data, dst.Data, src.First)
	case varying:
		return comm.Ialltoallv(src.Data, src.Counts, src.Displs, dst.Data, dst.Counts, dst.Displs)
	default:
		return comm.Ialltoall(src.Data, dst.Data, src.First)
	}
}

func (m *mover) spec(rank int, path move.Path, v *mem.View) route.Spec {
	s := m.Comm.Peer(rank)
	s.Path, s.Class, s.Format, s.Internal, s.Fault, s.Report = path, sched.ClassOf(v), m.format, m.Internal, &m.Err, &m.Err
	return s
}

// pairwise adds the stage that sends each block straight to its rank, starting at the next rank up.
func (m *mover) pairwise(empty bool) {
	me, size, r, wrong := m.Comm.Rank(), m.Comm.Size(), m.Comm.Router(), m.Err
	wanted := func(b *Blocks, rank int) bool {
		if m.Kind == Sparse && rank != me { // the counts are all that two ranks agree on: a view may be wrong
			return empty || rank < len(b.Counts) && b.Counts[rank] != 0
		}
		return wrong == nil && (empty || b.bytes(rank) > 0 || rank == me && m.Dst.bytes(me)+m.Src.bytes(me) > 0)
	}
	spec := func(rank int, b *Blocks) route.Spec {
		s := m.spec(rank, nil, &b.View)
		// Only an answer shows a sparse sender that its block was expected.
		s.Fault, s.Synchronous = &wrong, m.Kind == Sparse
		if wrong == nil {
			s.Path = move.PathOf(b.of(rank))
		} else {
			s.Class = 0
		}
		return s
	}
	var sends, recvs []sched.Step
	for i := range size {
		to, from := (me+1+i)%size, (me+size-1-i)%size
		if to == me && m.inPlace {
			continue
		}
		if m.edge(me, to) && wanted(&m.Src, to) {
			sends = append(sends, r.NewSend(spec(to, &m.Src)))
		}
		if m.edge(from, me) && wanted(&m.Dst, from) {
			recvs = append(recvs, r.NewRecv(spec(from, &m.Dst)))
		}
	}
	m.Then(append(sends, recvs...)...)
}

// binomialBcast adds the stages that copy the root's path to all others, down a binomial tree.
func (m *mover) binomialBcast(path move.Path) {
	size, r := m.Comm.Size(), m.Comm.Router()
	place := (m.Comm.Rank() - m.Root + size) % size
	spec := func(place int) route.Spec { return m.spec((place+m.Root)%size, path, &m.Dst.View) }
	reach := 1 << bits.Len(uint(place))
	if place > 0 {
		m.Then(r.NewRecv(spec(place - reach/2)))
	}
	var sends []sched.Step
	for ; place+reach < size; reach *= 2 {
		sends = append(sends, r.NewSend(spec(place+reach)))
	}
	m.Then(sends...)
}

// bruckAllgather adds the stages of Bruck's Allgather. A rank has the blocks from its own on, and each stage doubles their number.
func (m *mover) bruckAllgather() {
	me, size, r := m.Comm.Rank(), m.Comm.Size(), m.Comm.Router()
	if !m.inPlace && m.Src.bytes(me) > 0 {
		own := m.Dst.of(me)
		m.Then(r.NewSend(m.spec(me, m.Src.path(none), &m.Src.View)), r.NewRecv(m.spec(me, move.PathOf(own), own)))
	}
	for have := 1; have < size; have *= 2 {
		to, from, more := (me+size-have)%size, (me+have)%size, min(have, size-have)
		m.Then(
			r.NewSend(m.spec(to, m.Dst.around(me, more), &m.Dst.View)),
			r.NewRecv(m.spec(from, m.Dst.around(from, more), &m.Dst.View)),
		)
	}
}
