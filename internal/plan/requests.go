package plan

import (
	"slices"

	"github.com/ferrycomm/ferry/internal/coll"
	"github.com/ferrycomm/ferry/internal/exchange"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/keys"
	"github.com/ferrycomm/ferry/internal/move"
)

// A request is the slots that one rank wants of another. They are listed, unless it starts with one of these.
const (
	// runsMark goes before the starts of their runs, and then the lengths.
	runsMark = -1
	// dimsMark goes before the first slot, and then the extent and the stride of each dim.
	dimsMark = -2
)

// Request makes the destination end, and returns what to ask of each owner. That may be part of slots.
func (b *Builder) Request(owners, slots []int) (requests []coll.Message) {
	if b.Failure != nil {
		return b.listRequests(owners, slots)
	}
	groups, ok := keys.RunGroups(owners, b.Comm.Size())
	if !ok {
		return b.listRequests(owners, slots)
	}
	b.Dst = &exchange.End{Shape: []int{len(owners)}, Unique: true}
	bits := 0
	for _, g := range groups {
		var words []int
		if runs, long := keys.TakeRuns(slots, g.Runs); long {
			for start, length := range runs.All() {
				bits |= start | (start + length - 1)
			}
			words = requestOfRuns(runs)
		} else {
			words = takeRuns(slots, g.Runs, g.Key != b.Comm.Rank())
			bits |= union(words)
		}
		Link(b.Dst, g.Key, patternOfRuns(g.Runs))
		requests = append(requests, coll.Message{Rank: g.Key, Words: words})
	}
	b.checkSlots(bits, owners, slots)
	return requests
}

// evenDims returns the first slot and the dims of runs that are evenly spaced, or no dims.
func evenDims(runs keys.Runs) (first int, dims []move.Dim) {
	e, even := runs.Even()
	if !even || e.Length == 1 {
		return 0, nil
	}
	return e.First, []move.Dim{{Extent: e.Length, Stride: 1}, {Extent: runs.Len(), Stride: e.Stride}}
}

func patternOfRuns(runs keys.Runs) *move.Pattern {
	if first, dims := evenDims(runs); dims != nil {
		return move.FromDims(first, dims)
	}
	return move.AdoptRuns(runs.Lists())
}

func requestOfRuns(runs keys.Runs) []int {
	first, dims := evenDims(runs)
	if dims == nil {
		starts, lengths := runs.Lists()
		first, dims = starts[0], move.DimsOfRuns(starts, lengths)
		if dims == nil {
			return slices.Concat([]int{runsMark}, starts, lengths)
		}
	}
	words := []int{dimsMark, first}
	for _, d := range dims {
		words = append(words, d.Extent, d.Stride)
	}
	return words
}

// union returns the bits that any of the numbers has.
func union(numbers []int) (bits int) {
	for ; len(numbers) >= 4; numbers = numbers[4:] {
		bits |= numbers[0] | numbers[1] | numbers[2] | numbers[3]
	}
	for _, n := range numbers {
		bits |= n
	}
	return bits
}

// takeRuns lists the values at runs of positions. If lent, the list may be part of values.
func takeRuns(values []int, positions keys.Runs, lent bool) []int {
	pieces := make([][]int, 0, positions.Len())
	for start, length := range positions.All() {
		pieces = append(pieces, values[start:][:length])
	}
	if lent && len(pieces) == 1 {
		return pieces[0]
	}
	return slices.Concat(pieces...)
}

// listRequests is Request with every slot listed.
func (b *Builder) listRequests(owners, slots []int) (requests []coll.Message) {
	b.Dst = &exchange.End{Shape: []int{len(owners)}, Unique: true}
	bits := 0
	for _, g := range b.groups("owners", owners) {
		asking := gpu.Words[int](len(g.Positions))
		for i, at := range g.Positions {
			asking[i], bits = slots[at], bits|slots[at]
		}
		Link(b.Dst, g.Key, move.Adopt(g.Positions))
		requests = append(requests, coll.Message{Rank: g.Key, Words: asking})
	}
	b.checkSlots(bits, owners, slots)
	return requests
}

// checkSlots looks for a slot out of range if the union of their bits shows one: MaxSlot is a power of two.
func (b *Builder) checkSlots(bits int, owners, slots []int) {
	for i := 0; uint(bits) >= move.MaxSlot && b.Failure == nil; i++ {
		if owners[i] >= 0 && uint(slots[i]) >= move.MaxSlot {
			b.Fail(fault.Invalid("slots[%d] is %d", i, slots[i]))
		}
	}
}

// requested returns the pattern of a request at an end, and may keep its words.
func requested(e *exchange.End, words []int) *move.Pattern {
	switch {
	case len(words) == 0:
	case words[0] == runsMark:
		runs := len(words) / 2
		return move.AdoptRuns(words[1:][:runs], words[1+runs:])
	case words[0] == dimsMark:
		var dims []move.Dim
		for d := range slices.Chunk(words[2:], 2) {
			dims = append(dims, move.Dim{Extent: d[0], Stride: d[1]})
		}
		return move.FromDims(words[1], dims)
	}
	return e.PatternOf(words)
}
