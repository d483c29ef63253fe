package plantest

import (
	"math/rand/v2"
	"slices"

	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/test/testkit"
	"github.com/ferrycomm/ferry/op"
)

// trial is one field of an exchange, with what checks it after each round.
type trial struct {
	field distributor.Field
	check func(rounds int)
}

// draw returns a field of random values, op, spaces and strides. What differs between ranks comes from local.
func draw[T any](k Maker, local *rand.Rand, m Model, about string, spaces []device.Space) trial {
	m.narrow = narrows[T]() && m.ids == nil && k.Rand.IntN(3) == 0
	t := drawWide[T](k, local, m, about, spaces)
	if m.narrow {
		t.field = t.field.Narrow()
	}
	return t
}

func drawWide[T any](k Maker, local *rand.Rand, m Model, about string, spaces []device.Space) trial {
	me, item := k.Comm.Rank(), [][]int{{}, {}, {1}, {2}, {3}, {2, 4}}[k.Rand.IntN(6)]
	if k.Rand.IntN(4) == 0 || m.ids != nil && k.Rand.IntN(2) == 0 {
		return drawOverlapping[T](k, local, m, about, spaces, item)
	}
	if k.Rand.IntN(5) == 0 && m.canFetch() {
		return drawFetching[T](k, local, m, about, spaces, item)
	}
	src := make([][]T, k.Comm.Size())
	for rank := range src {
		src[rank] = testkit.Random[T](k.Rand, Product(m.Src[rank])*Product(item))
	}
	ops, mixed := testkit.Ops[T](), k.Rand.IntN(3) == 0
	o, want := ops[local.IntN(len(ops))], testkit.Random[T](local, Product(m.Dst[me])*Product(item))
	if m.ids != nil { // all ranks pass one op
		o = ops[k.Rand.IntN(len(ops))]
	}
	array := func(data []T, shape []int) *testkit.Array[T] {
		if !mixed {
			spaces = spaces[:1]
		}
		layout := testkit.Layout(local.IntN(int(testkit.Layouts)))
		return testkit.NewArray(k.T, k.Comm.Stream(), spaces[local.IntN(len(spaces))], layout, data, slices.Concat(shape, item)...)
	}
	to, from := array(want, m.Dst[me]), array(src[me], m.Src[me])
	return trial{distributor.Pair(to.View, from.View, o), func(rounds int) {
		for range rounds {
			want = Run(m, me, want, src, Product(item), o)
		}
		testkit.RequireSameBits(k.T, want, to.Values(), "%s: %v of %v into %v", about, o, from, to)
		testkit.RequireSameBits(k.T, src[me], from.Values(), about)
	}}
}

var draws = []func(Maker, *rand.Rand, Model, string, []device.Space) trial{
	draw[float64], draw[float64], draw[float32], draw[complex64], draw[complex128], draw[bool], draw[testkit.Odd],
	draw[int8], draw[int16], draw[int32], draw[int64], draw[uint8], draw[uint16], draw[uint32], draw[uint64],
	draw[[3]float64], draw[[3]int16], draw[op.Loc[float64]], draw[op.Loc[int32]],
}

// Fields draws a few fields for a model, in some of the spaces. Check holds them against the model after so many more rounds.
func (k Maker) Fields(local *rand.Rand, m Model, about string, spaces []device.Space) (fields []distributor.Field, check func(rounds int)) {
	var trials []trial
	for range max(1, k.Rand.IntN(6)-2) {
		t := draws[k.Rand.IntN(len(draws))](k, local, m, about, spaces)
		fields, trials = append(fields, t.field), append(trials, t)
	}
	return fields, func(rounds int) {
		for _, t := range trials {
			t.check(rounds)
		}
	}
}

// AnyFields is Fields, but now and then some or all of them are on other plans, which it makes. It is collective.
func (k Maker) AnyFields(local *rand.Rand, m Model, about string, spaces []device.Space) (fields []distributor.Field, check func(rounds int)) {
	if k.Rand.IntN(4) > 0 {
		return k.Fields(local, m, about, spaces)
	}
	other, p := k.AnyPlan()
	if k.Rand.IntN(2) == 0 {
		other, p = other.Reverse(), p.Reverse()
	}
	fields, checkOthers := k.Fields(local, other, about+", on "+other.About, spaces)
	for i := range fields {
		fields[i] = fields[i].On(p)
	}
	if k.Rand.IntN(4) == 0 {
		return fields, checkOthers
	}
	rest, checkRest := k.AnyFields(local, m, about, spaces)
	return append(rest, fields...), func(rounds int) {
		checkOthers(rounds)
		checkRest(rounds)
	}
}
