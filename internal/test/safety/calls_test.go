package safety

import (
	"cmp"
	"context"
	"slices"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/halo"
	"github.com/ferrycomm/ferry/internal/test/ranktest"
	"github.com/ferrycomm/ferry/layout"
	"github.com/ferrycomm/ferry/op"
	"github.com/ferrycomm/ferry/partition"
	"github.com/ferrycomm/ferry/patch"
	"github.com/ferrycomm/ferry/transpose"
)

// call is a collective or a constructor on a rank's Comm, in which every rank waits for all.
type call struct {
	name string // its last identifier, which errors give
	make func(context.Context, *rank) error
}

// collective moves blocks of n values between views that have a block for each rank.
type collective struct {
	name string
	make func(ctx context.Context, r *rank, dst, src vector, n int) error
}

func (k collective) call() call {
	return call{k.name, func(ctx context.Context, r *rank) error {
		return k.make(ctx, r, r.zeros(r.Size()), r.zeros(r.Size()), 1)
	}}
}

// No two of these are variants of one call. The root is rank 0.
var collectives = []collective{
	{"Bcast", func(ctx context.Context, r *rank, dst, src vector, _ int) error {
		if r.Rank() == 0 {
			return comm.Bcast(ctx, r.Comm, src, 0)
		}
		return comm.Bcast(ctx, r.Comm, dst, 0)
	}},
	{"Gather", func(ctx context.Context, r *rank, dst, src vector, n int) error {
		return comm.Gather(ctx, r.Comm, dst, src.Slice(0, 0, n), 0)
	}},
	{"Scatter", func(ctx context.Context, r *rank, dst, src vector, n int) error {
		return comm.Scatter(ctx, r.Comm, dst.Slice(0, 0, n), src, 0)
	}},
	{"Allgather", func(ctx context.Context, r *rank, dst, src vector, n int) error {
		return comm.Allgather(ctx, r.Comm, dst, src.Slice(0, 0, n))
	}},
	{"Alltoall", func(ctx context.Context, r *rank, dst, src vector, _ int) error {
		return comm.Alltoall(ctx, r.Comm, dst, src)
	}},
	{"Allreduce", func(ctx context.Context, r *rank, dst, src vector, _ int) error {
		return comm.Allreduce(ctx, r.Comm, dst, src, op.Sum)
	}},
	{"Reduce", func(ctx context.Context, r *rank, dst, src vector, _ int) error {
		return comm.Reduce(ctx, r.Comm, dst, src, op.Sum, 0)
	}},
	{"ReduceScatter", func(ctx context.Context, r *rank, dst, src vector, n int) error {
		return comm.ReduceScatter(ctx, r.Comm, dst.Slice(0, 0, n), src, op.Sum)
	}},
	{"Scan", func(ctx context.Context, r *rank, dst, src vector, _ int) error {
		return comm.Scan(ctx, r.Comm, dst, src, op.Sum)
	}},
	{"Exscan", func(ctx context.Context, r *rank, dst, src vector, _ int) error {
		return comm.Exscan(ctx, r.Comm, dst, src, op.Sum)
	}},
}

// constructor makes a plan. It may read ranks, which lists them all, and keys, which has as many values.
type constructor struct {
	name string
	make func(ctx context.Context, r *rank, ranks []int, keys vector) (*distributor.Plan, error)
}

func (k constructor) call() call {
	return call{k.name, func(ctx context.Context, r *rank) error {
		p, err := k.make(ctx, r, r.everyone(), r.keys())
		if err != nil {
			return err
		}
		return p.Close()
	}}
}

// keys returns the ranks in order, on the Comm's device.
func (r *rank) keys() vector {
	var keys []int64
	for peer := range r.Size() {
		keys = append(keys, int64(peer))
	}
	return r.upload(keys)
}

// ring returns a periodic line of two cells on each rank, and its ghosts.
func (r *rank) ring() (layout.Layout, halo.Spec) {
	return layout.Layout{Shape: []int{2 * r.Size()}, Parts: []int{r.Size()}}, halo.Spec{Width: []int{1}, Periodic: []bool{true}}
}

// No two of these are variants of one call.
var constructors = []constructor{
	{"FromSends", func(ctx context.Context, r *rank, ranks []int, _ vector) (*distributor.Plan, error) {
		return distributor.FromSends(ctx, r.Comm, ranks)
	}},
	{"FromRecvs", func(ctx context.Context, r *rank, ranks []int, _ vector) (*distributor.Plan, error) {
		return distributor.FromRecvs(ctx, r.Comm, r.Size(), ranks, ranks)
	}},
	{"FromCounts", func(ctx context.Context, r *rank, ranks []int, _ vector) (*distributor.Plan, error) {
		return distributor.FromCounts(ctx, r.Comm, ranks)
	}},
	{"FromSendsAndRecvs", func(ctx context.Context, r *rank, ranks []int, _ vector) (*distributor.Plan, error) {
		return distributor.FromSendsAndRecvs(ctx, r.Comm, ranks, ranks)
	}},
	{"FromIDs", func(ctx context.Context, r *rank, _ []int, keys vector) (*distributor.Plan, error) {
		wanted, err := keys.Data()
		if err != nil {
			wanted = r.values(context.WithoutCancel(ctx), keys)
		}
		return distributor.FromIDs(ctx, r.Comm, []int64{int64(r.Rank())}, wanted)
	}},
	{"FromEdges", func(ctx context.Context, r *rank, ranks []int, _ vector) (*distributor.Plan, error) {
		return distributor.FromEdges(ctx, r.Comm, r.Size(), ranks, ranks)
	}},
	{"FromKeys", func(ctx context.Context, r *rank, ranks []int, _ vector) (*distributor.Plan, error) {
		p, _, err := distributor.FromKeys(ctx, r.Comm, ranks, make([]int64, len(ranks)))
		return p, err
	}},
	{"FromShared", func(ctx context.Context, r *rank, ranks []int, _ vector) (*distributor.Plan, error) {
		return distributor.FromShared(ctx, r.Comm, make([]int64, len(ranks)))
	}},
	{"FromBoxes", func(ctx context.Context, r *rank, ranks []int, _ vector) (*distributor.Plan, error) {
		var pairs []distributor.BoxPair
		for peer := range ranks {
			box := distributor.Box{Start: ranks[peer : peer+1], Extent: []int{1}}
			pairs = append(pairs, distributor.BoxPair{Rank: peer, Dst: box, Src: box})
		}
		return distributor.FromBoxes(ctx, r.Comm, []int{r.Size()}, []int{r.Size()}, pairs)
	}},
	{"New", func(ctx context.Context, r *rank, _ []int, _ vector) (*distributor.Plan, error) {
		l, spec := r.ring()
		return halo.New(ctx, r.Comm, l, spec)
	}},
	{"New", func(ctx context.Context, r *rank, _ []int, _ vector) (*distributor.Plan, error) {
		shape := []int{r.Size(), r.Size()}
		rows, columns := layout.Layout{Shape: shape, Parts: []int{r.Size(), 1}}, layout.Layout{Shape: shape, Parts: []int{1, r.Size()}}
		return transpose.New(ctx, r.Comm, rows, columns)
	}},
	{"FromBlocks", func(ctx context.Context, r *rank, ranks []int, _ vector) (*distributor.Plan, error) {
		all := layout.Block{Start: ranks[:1], Extent: []int{r.Size()}}
		own := layout.Block{Start: ranks[r.Rank():][:1], Extent: []int{1}}
		return transpose.FromBlocks(ctx, r.Comm, transpose.Local{Block: all}, transpose.Local{Block: own})
	}},
	{"Fill", func(ctx context.Context, r *rank, ranks []int, _ vector) (*distributor.Plan, error) {
		l, spec := r.ring()
		s := patch.Set{Shape: l.Shape, Periodic: spec.Periodic, Ranks: ranks, Ghosts: spec.Width}
		for rank := range ranks {
			s.Blocks = append(s.Blocks, l.Block(rank))
		}
		return patch.Fill(ctx, r.Comm, s)
	}},
	{"Even", func(ctx context.Context, r *rank, _ []int, _ vector) (*distributor.Plan, error) {
		return partition.Even(ctx, r.Comm, 3*r.Rank())
	}},
	{"ByKey", func(ctx context.Context, r *rank, _ []int, keys vector) (*distributor.Plan, error) {
		return partition.ByKey(ctx, r.Comm, keys)
	}},
}

// moreConstructors read their arguments in other ways, or are variants of those above.
var moreConstructors = []constructor{
	{"FromSendsView", func(ctx context.Context, r *rank, _ []int, keys vector) (*distributor.Plan, error) {
		return distributor.FromSendsView(ctx, r.Comm, keys)
	}},
	{"FromEdgesView", func(ctx context.Context, r *rank, _ []int, keys vector) (*distributor.Plan, error) {
		return distributor.FromEdgesView(ctx, r.Comm, r.Size(), keys, keys)
	}},
	{"FromRecvsView", func(ctx context.Context, r *rank, _ []int, keys vector) (*distributor.Plan, error) {
		return distributor.FromRecvsView(ctx, r.Comm, r.Size(), keys, keys)
	}},
	{"FromSends", func(ctx context.Context, r *rank, ranks []int, _ vector) (*distributor.Plan, error) {
		return distributor.FromSends(ctx, r.Comm, ranks, distributor.WithSendType(distributor.Neighbor))
	}},
	{"FromSends", func(ctx context.Context, r *rank, ranks []int, _ vector) (*distributor.Plan, error) {
		return distributor.FromSends(ctx, r.Comm, ranks, distributor.WithSendType(distributor.AllToFew))
	}},
	{"ByWeight", func(ctx context.Context, r *rank, _ []int, keys vector) (*distributor.Plan, error) {
		return partition.ByWeight(ctx, r.Comm, keys)
	}},
	{"ByIndex", func(ctx context.Context, r *rank, _ []int, keys vector) (*distributor.Plan, error) {
		return partition.ByIndex(ctx, r.Comm, 1, keys)
	}},
	{"BySplitter", func(ctx context.Context, r *rank, _ []int, keys vector) (*distributor.Plan, error) {
		return partition.BySplitter(ctx, r.Comm, keys, []int64{int64(r.Rank())})
	}},
	{"ByKeyFunc", func(ctx context.Context, r *rank, ranks []int, _ vector) (*distributor.Plan, error) {
		return partition.ByKeyFunc(ctx, r.Comm, ranks, cmp.Compare[int])
	}},
}

var (
	barrier = call{"Barrier", func(ctx context.Context, r *rank) error { return r.Barrier(ctx) }}
	agree   = call{"Agree", func(ctx context.Context, r *rank) error { return r.Agree(ctx, nil) }}
	sum     = call{"AllreduceValue", func(ctx context.Context, r *rank) error {
		return only(comm.AllreduceValue(ctx, r.Comm, int64(1), op.Sum))
	}}
	dup = call{"Dup", func(ctx context.Context, r *rank) error { return closed(r.Dup(ctx)) }}

	gatherNew = call{"GatherNew", func(ctx context.Context, r *rank) error {
		all, _, err := comm.GatherNew(ctx, r.Comm, r.zeros(r.Rank()), 0)
		return freed(all, err)
	}}
	allgatherNew = call{"AllgatherNew", func(ctx context.Context, r *rank) error {
		all, _, err := comm.AllgatherNew(ctx, r.Comm, r.zeros(r.Rank()))
		return freed(all, err)
	}}
	number = call{"Number", func(ctx context.Context, r *rank) error {
		return only(distributor.Number(ctx, r.Comm, []int64{7, int64(r.Rank())}))
	}}
	migrate = call{"Migrate", func(ctx context.Context, r *rank) error {
		pool := ranktest.Owned(buffers.NewPool(r.Stream()))(r.t)
		return freed(distributor.Migrate(ctx, r.Comm, pool, r.zeros(r.Size()), r.keys()))
	}}

	ialltoallv = call{"Ialltoallv", func(ctx context.Context, r *rank) error {
		return waited(comm.Ialltoallv(r.Comm, r.zeros(r.Size()), r.each(1), r.zeros(r.Size()), r.each(1)))(ctx)
	}}
)

// closed returns the error of a constructor, or else closes what it made.
func closed[T interface{ Close() error }](made T, err error) error {
	if err != nil {
		return err
	}
	return made.Close()
}

// freed returns the error of a call that makes a view, or else frees that.
func freed(made vector, err error) error {
	if err != nil {
		return err
	}
	return made.Free()
}

// blockingCalls returns one variant of each blocking call but Barrier.
func blockingCalls() []call {
	calls := []call{dup, gatherNew, allgatherNew, number, migrate}
	for _, k := range collectives {
		calls = append(calls, k.call())
	}
	for _, k := range constructors {
		calls = append(calls, k.call())
	}
	return calls
}

// distinctCalls returns one variant of each call.
func distinctCalls() []call { return slices.Concat(blockingCalls(), []call{barrier, ialltoallv}) }

// planCall is a call on a plan from allToAll, with one item between any two ranks. It may read
// slots, which lists them all. What it makes, if anything, is a plan or an exchange.
type planCall struct {
	name string
	make func(ctx context.Context, r *rank, p *distributor.Plan, slots []int) (made any, err error)
}

var do = planCall{"Do", func(ctx context.Context, r *rank, p *distributor.Plan, _ []int) (any, error) {
	return nil, distributor.Do(ctx, p, r.zeros(r.Size()), r.zeros(r.Size()), op.Sum)
}}

var planConstructors = []planCall{
	{"Bind", func(ctx context.Context, r *rank, p *distributor.Plan, _ []int) (any, error) {
		return distributor.Bind(ctx, p, r.zeros(r.Size()), r.zeros(r.Size()), op.Sum)
	}},
	{"RestrictDst", func(ctx context.Context, _ *rank, p *distributor.Plan, slots []int) (any, error) {
		return p.RestrictDst(ctx, slots)
	}},
	{"RestrictSrc", func(ctx context.Context, _ *rank, p *distributor.Plan, slots []int) (any, error) {
		return p.RestrictSrc(ctx, slots)
	}},
	{"Expand", func(ctx context.Context, _ *rank, p *distributor.Plan, slots []int) (any, error) {
		expanded, _, err := p.Expand(ctx, slots)
		return expanded, err
	}},
	{"ExpandKnown", func(ctx context.Context, r *rank, p *distributor.Plan, slots []int) (any, error) {
		return p.ExpandKnown(ctx, r.each(r.Rank()), slots)
	}},
	{"Spread", func(ctx context.Context, _ *rank, p *distributor.Plan, _ []int) (any, error) {
		return p.Spread(ctx)
	}},
	{"Concat", func(ctx context.Context, _ *rank, p *distributor.Plan, _ []int) (any, error) {
		return p.Concat(ctx, p.Reverse())
	}},
	{"ConcatDst", func(ctx context.Context, _ *rank, p *distributor.Plan, _ []int) (any, error) {
		return p.ConcatDst(ctx, p)
	}},
	{"Then", func(ctx context.Context, _ *rank, p *distributor.Plan, _ []int) (any, error) {
		return p.Then(ctx, p)
	}},
}
