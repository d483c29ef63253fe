package distributor

import (
	"context"
	"math"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/internal/elem"
	"github.com/ferrycomm/ferry/internal/exchange"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/keys"
	"github.com/ferrycomm/ferry/internal/mem"
	"github.com/ferrycomm/ferry/internal/move"
)

// indices is a builder's own vector of ints, on the host or on the device.
type indices struct {
	onDevice bool
	host     []int
	array    keys.Array
}

func onDevice[I any](v buffers.View[I]) bool { return v.Space() == device.CUDA }

// read copies a view's elements in the order of the stream. After a failure the result is empty.
func read[I ~int | ~int32 | ~int64](b *builder, name string, view buffers.View[I], stay bool) indices {
	v := erase(view)
	if b.failure != nil || b.fail(b.holds.Stream()) || b.fail(b.holds.View(&v, name)) {
		return indices{}
	}
	n := v.Len()
	if stay {
		a := b.keys().New((v.Bytes() + 7) / 8)
		if b.copy(a, move.Whole(&v)); v.Elem.Size == 4 {
			a = b.keys().Widen(a.Addr, n)
		}
		return indices{onDevice: true, array: a}
	}
	narrow, wide := make([]I, n), make([]int, n)
	b.fail(move.Local(context.Background(), b.comm.Stream(), move.Part{Walk: move.Flat(gpu.AddrOf(narrow), 0, v.Bytes())}, move.Whole(&v)))
	for i, x := range narrow {
		wide[i] = int(x)
	}
	return indices{host: wide}
}

// keys returns the builder's work on the GPU, which needs its stream held.
func (b *builder) keys() *keys.GPU {
	if b.gpu == nil {
		b.gpu = &keys.GPU{Stream: b.comm.Stream(), Pool: b.comm.Router().Pool}
		b.holds.Add(b.gpu)
	}
	return b.gpu
}

// newIndices returns n zeros.
func (b *builder) newIndices(n int, onDevice bool) indices {
	if onDevice {
		return indices{onDevice: true, array: b.keys().Zero(b.keys().New(n))}
	}
	return indices{host: make([]int, n)}
}

func (b *builder) viewOf(x indices) mem.View {
	if !x.onDevice {
		return mem.Vector(x.host)
	}
	b.fail(b.gpu.Err)
	block := &mem.Block{Addr: gpu.Addr{Dev: x.array.Addr}, Space: gpu.OnDevice, Ctx: b.comm.Router().Ctx}
	return mem.Matrix(block, elem.Of[int](), x.array.Len, 1).Index(1, 0)
}

// copy queues a copy of a walk on the device to the start of an array.
func (b *builder) copy(dst keys.Array, src move.Walk) {
	if g := b.keys(); g.Err == nil {
		var batch move.Batch
		batch.Add(move.FlatPath(gpu.Addr{Dev: dst.Addr}, 0, src.Bytes), move.Path{{Walk: src}}, 0, src.Bytes)
		g.Err = batch.Launch(g.Stream, g.Pool)
	}
}

// gather queues a copy of the elements of src, taken as an array of the given shape, that patterns name.
func (b *builder) gather(dst, src keys.Array, shape []int, patterns ...*move.Pattern) {
	v, err := b.viewOf(indices{onDevice: true, array: src}).Recast(elem.Of[int](), shape)
	for _, p := range patterns {
		if !b.fail(err) {
			b.copy(dst, p.Over(&v, len(shape)))
			dst = dst.Slice(p.Count, dst.Len)
		}
	}
}

// sync waits for the builder's work on the GPU, serving the rank's requests
// meanwhile. It reports whether this rank has failed.
func (b *builder) sync(ctx context.Context) bool {
	fence, err := b.comm.Stream().Mark()
	if err == nil {
		err = gpu.Poll(ctx, func() (bool, error) {
			if _, err := b.comm.Engine().Test(func() bool { return false }); err != nil {
				return false, err
			}
			return fence.Done()
		})
		fence.Release()
	}
	return b.fail(b.gpu.Err) || b.fail(err)
}

// resident returns the pattern of a list on the device, whose slots go from least to greatest.
func (b *builder) resident(list keys.Array, least, greatest int) *move.Pattern {
	return move.Resident{Ctx: b.comm.Router().Ctx, Values: list.Addr, Len: list.Len}.Pattern(list.Len, least, greatest+1)
}

// byRankOnDevice is byRank, and also returns the slots of all links end to end.
func (b *builder) byRankOnDevice(ctx context.Context, name string, ranks keys.Array) (*exchange.End, keys.Array) {
	g, size, e := b.keys(), b.comm.Size(), &exchange.End{Shape: []int{ranks.Len}, Unique: true}
	survey := g.Survey(ranks, keys.Array{}, math.MinInt, size)
	order, spans := g.Groups(ranks, size)
	if b.sync(ctx) {
		return e, keys.Array{}
	}
	if i, rank := g.Outlier(survey); i >= 0 {
		b.fail(rankTooHigh(name, i, rank, size))
	}
	edges := 0
	for rank, s := range spans {
		count := s.End - s.Begin
		if edges += count; count == 0 || s.Last-s.First+1 == count {
			link(e, rank, move.Range(s.First, count))
			continue
		}
		if link(e, rank, b.resident(order.Slice(s.Begin, s.End), s.First, s.Last)); e.Lists == nil {
			e.Lists = g.Keep(order)
		}
	}
	return e, order.Slice(0, edges)
}

// requestOnDevice makes the destination end, and returns what to ask of the owners, end to end.
func (b *builder) requestOnDevice(ctx context.Context, owners, slots keys.Array) mem.View {
	g := b.keys()
	survey := g.Survey(slots, owners, 0, math.MaxInt)
	var order keys.Array
	if b.dst, order = b.byRankOnDevice(ctx, "owners", owners); b.failure == nil {
		if i, slot := g.Outlier(survey); i >= 0 {
			b.fail(fault.Invalid("slots[%d] is %d", i, slot))
		}
	}
	asking := b.newIndices(order.Len, true)
	b.gather(asking.array, slots, []int{slots.Len}, b.resident(order, 0, slots.Len-1))
	return b.viewOf(asking)
}

// serveOnDevice makes the source end of the slots that arrived along the links of mail.
func (b *builder) serveOnDevice(ctx context.Context, mail *exchange.End, asked keys.Array) {
	g := b.keys()
	lists, surveys := make([]keys.Array, len(mail.Links)), make([]keys.Survey, len(mail.Links))
	for i, l := range mail.Links {
		lists[i] = asked.Slice(l.Pieces[0].Lo, l.Pieces[0].Hi)
		surveys[i] = g.Survey(lists[i], keys.Array{}, 0, b.src.Items())
	}
	if b.sync(ctx) {
		return
	}
	b.src.Lists = g.Keep(asked)
	for i, l := range mail.Links {
		if at, slot := g.Outlier(surveys[i]); at >= 0 {
			b.fail(b.slotTooHigh(l.Rank, slot))
		}
		least, greatest := surveys[i].Bounds()
		link(b.src, l.Rank, b.resident(lists[i], least, greatest))
	}
}

// stretchOnDevice is stretch, checking the lengths as it goes.
func (b *builder) stretchOnDevice(ctx context.Context, name string, e *exchange.End, lengths keys.Array, longest int) *exchange.End {
	g, n, words := b.keys(), lengths.Len, 0
	survey := g.Survey(lengths, keys.Array{}, 0, min(longest+1, move.MaxSlot/max(1, n)))
	// A scan of one more element than there are lengths ends in their total.
	sums := func(into keys.Array) []int {
		last := g.Zero(into.Slice(into.Len-1, into.Len))
		g.Scan(into)
		return g.Fetch(last)
	}
	starts := g.New(n + 1)
	b.gather(starts, lengths, []int{n}, move.Range(0, n))
	total := sums(starts)

	for i := range e.Links {
		words += 2*e.Links[i].Count() + 1
	}
	type runs struct {
		list         move.Resident
		first, count []int
	}
	all, lists := g.New(words), make([]runs, len(e.Links))
	rest := all
	for i := range e.Links {
		l, count := &e.Links[i], e.Links[i].Count()
		values, before := rest.Slice(0, count), rest.Slice(count, 2*count+1)
		rest = rest.Slice(2*count+1, rest.Len)
		b.gather(values, starts.Slice(0, n), e.Shape, l.Pieces...)
		b.gather(before, lengths, e.Shape, l.Pieces...)
		list := move.Resident{Ctx: b.comm.Router().Ctx, Values: values.Addr, Ends: before.Slice(1, count+1).Addr, Len: count}
		lists[i] = runs{list, g.Fetch(values.Slice(0, 1)), sums(before)}
		g.Subtract(values, before)
	}

	stretched := &exchange.End{Shape: []int{0}, Unique: e.Unique}
	if b.sync(ctx) {
		return stretched
	}
	if i, length := g.Outlier(survey); i >= 0 {
		b.fail(badLength(name, i, length))
		return stretched
	}
	stretched.Shape[0], stretched.Lists = total[0], g.Keep(all)
	for i, l := range e.Links {
		if r := lists[i]; len(l.Pieces) == 1 && l.Pieces[0].Kind == move.Contiguous {
			link(stretched, l.Rank, move.Range(r.first[0], r.count[0]))
		} else {
			link(stretched, l.Rank, r.list.Pattern(r.count[0], 0, total[0]))
		}
	}
	return stretched
}
