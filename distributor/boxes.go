package distributor

import (
	"context"
	"fmt"
	"slices"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/internal/coll"
	"github.com/ferrycomm/ferry/internal/elem"
	"github.com/ferrycomm/ferry/internal/exchange"
	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/keys"
	"github.com/ferrycomm/ferry/internal/mem"
	"github.com/ferrycomm/ferry/internal/move"
)

// Box is a block of a rank's source or destination array: along each axis of its
// view, Extent items from Start.
type Box struct{ Start, Extent []int }

// BoxPair sends the box Src of this rank's source to the box Dst of a rank's destination.
type BoxPair struct {
	Rank     int
	Dst, Src Box
	// Axes permutes as it moves: axis i of Dst is axis Axes[i] of Src, and has its
	// extent. Nil means 0, 1, 2... All pairs for one rank have the same Axes.
	Axes []int
}

// FromBoxes returns the plan that moves boxes from this rank's source array, of
// shape srcShape, into the destination arrays of the ranks that it names; this
// rank's own has the shape dstShape. It is collective, and all shapes have the same
// number of axes. Boxes may be empty and may overlap. The plan holds no index
// lists, so its size does not follow that of the arrays.
//
// To name what a rank receives instead, build the plan the other way and Reverse it.
func FromBoxes(ctx context.Context, c *comm.Comm, dstShape, srcShape []int, pairs []BoxPair, opts ...Option) (*Plan, error) {
	b, err := begin("FromBoxes", c, opts)
	if err != nil {
		return nil, err
	}
	b.Src.Shape, b.Dst.Shape = slices.Clone(srcShape), slices.Clone(dstShape)
	b.Fail(checkShapes(dstShape, srcShape))
	return b.run(ctx, func(ctx context.Context) error { return b.linkBoxes(ctx, pairs) })
}

// linkBoxes links both ends, which have their shapes already. It is collective.
func (b builder) linkBoxes(ctx context.Context, pairs []BoxPair) error {
	var out []coll.Message
	if b.Failure == nil {
		out = b.sendBoxes(pairs)
	}
	in, err := b.Discover(ctx, out)
	for _, message := range in {
		b.Fail(fault.At(message.Rank, b.takeBoxes(message)))
	}
	return err
}

func checkShapes(dst, src []int) error {
	if len(src) == 0 || len(dst) != len(src) {
		return fault.Invalid("the shapes %v and %v must have the same number of axes, at least one", dst, src)
	}
	for _, shape := range [][]int{dst, src} {
		if _, _, err := mem.Shaped(elem.Of[byte](), shape); err != nil {
			return err
		}
	}
	return nil
}

// within reports whether a box lies in an array.
func (b Box) within(shape []int) bool {
	if len(b.Start) != len(shape) || len(b.Extent) != len(shape) {
		return false
	}
	for axis, extent := range shape {
		if b.Start[axis] < 0 || b.Extent[axis] < 0 || b.Extent[axis] > extent-b.Start[axis] {
			return false
		}
	}
	return true
}

func identity(n int) []int {
	axes := make([]int, n)
	for i := range axes {
		axes[i] = i
	}
	return axes
}

// checkPair returns the pair's axes.
func (b builder) checkPair(p BoxPair) ([]int, error) {
	n, axes := len(b.Src.Shape), slices.Clone(p.Axes)
	if axes == nil {
		axes = identity(n)
	}
	switch {
	case !p.Src.within(b.Src.Shape):
		return nil, fault.Invalid("Src %+v is not within the shape %v", p.Src, b.Src.Shape)
	case !slices.Equal(slices.Sorted(slices.Values(axes)), identity(n)):
		return nil, fault.Invalid("Axes %v is not a permutation of %d axes", axes, n)
	case len(p.Dst.Start) != n || !slices.Equal(p.Dst.Extent, keys.Take(p.Src.Extent, axes)):
		return nil, fault.Invalid("Dst is %+v, but needs %d axes and the extents %v", p.Dst, n, keys.Take(p.Src.Extent, axes))
	}
	return axes, b.Comm.CheckRank("Rank", p.Rank)
}

// sendBoxes makes the source end, whose boxes are read in the order of their
// destinations' axes. A message holds the number of axes and the axes, and then for
// each pair the start and extent of Dst and the start of Src.
func (b builder) sendBoxes(pairs []BoxPair) (out []coll.Message) {
	ranks, axes := make([]int, len(pairs)), make([][]int, len(pairs))
	for i, p := range pairs {
		var err error
		axes[i], err = b.checkPair(p)
		if err != nil {
			b.Fail(fmt.Errorf("pairs[%d]: %w", i, err))
			return nil
		}
		ranks[i] = p.Rank
		if mem.Product(p.Src.Extent) == 0 {
			ranks[i] = -1
		}
	}
	for _, g := range keys.Groups(ranks) {
		order := axes[g.Positions[0]]
		l, words := exchange.Link{Rank: g.Key, Axes: order}, append([]int{len(order)}, order...)
		for _, i := range g.Positions {
			if !slices.Equal(axes[i], order) {
				b.Fail(fault.Invalid("pairs[%d] and pairs[%d] are for one rank, but their Axes differ", g.Positions[0], i))
				return nil
			}
			p := pairs[i]
			shift := slices.Clone(p.Dst.Start)
			for axis := range shift {
				shift[axis] -= p.Src.Start[order[axis]]
			}
			box := move.Box{Start: slices.Clone(p.Src.Start), Extent: slices.Clone(p.Src.Extent), Order: order}
			l.Pieces, l.Precedence = append(l.Pieces, move.FromBox(b.Src.Shape, box)), append(l.Precedence, shift)
			words = append(append(append(words, p.Dst.Start...), p.Dst.Extent...), p.Src.Start...)
		}
		b.Src.Links, out = append(b.Src.Links, l), append(out, coll.Message{Rank: g.Key, Words: words})
	}
	return out
}

// takeBoxes adds a sender's boxes to the destination end.
func (b builder) takeBoxes(message coll.Message) error {
	n, shape := message.Words[0], b.Dst.Shape
	axes, order, l := message.Words[1:][:n], identity(n), exchange.Link{Rank: message.Rank, Axes: make([]int, n)}
	for axis, theirs := range axes {
		l.Axes[theirs] = axis
	}
	for words := range slices.Chunk(message.Words[1+n:], 3*n) {
		box, shift := Box{words[:n], words[n : 2*n]}, words[2*n:]
		if !box.within(shape) {
			return fault.Invalid("sends to the box %+v, but the shape of rank %d is %v", box, b.Comm.Rank(), shape)
		}
		for axis, theirs := range axes {
			shift[theirs] -= box.Start[axis]
		}
		piece := move.FromBox(shape, move.Box{Start: box.Start, Extent: box.Extent, Order: order})
		l.Pieces, l.Precedence = append(l.Pieces, piece), append(l.Precedence, shift)
	}
	b.Dst.Links = append(b.Dst.Links, l)
	return nil
}
