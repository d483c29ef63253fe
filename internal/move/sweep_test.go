package move

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/internal/kernels"
)

func TestSlicesTakeTurnsAndCoverTheirSegments(t *testing.T) {
	var g program
	units := []uint64{5, 700*kernels.BlockUnits + 3, 90 * kernels.BlockUnits, 17}
	for i, n := range units {
		w := kernels.Walk{Base: uint64(i), First: 9, Lookup: kernels.List32, Inner: 2}
		g.segments = append(g.segments, kernels.Segment{EndBlock: g.blocks() + (n-1)/kernels.BlockUnits + 1, Units: n, Dst: w, Src: w})
	}
	g.sweep(1)
	var order []uint64
	done := make([]uint64, len(units))
	for i, s := range g.segments {
		require.Equal(t, []uint64{9 + done[s.Dst.Base], s.Dst.First}, []uint64{s.Dst.First, s.Src.First})
		require.Equal(t, g.blocksBefore(i)+(s.Units-1)/kernels.BlockUnits+1, s.EndBlock)
		done[s.Dst.Base] += s.Units
		order = append(order, s.Dst.Base)
	}
	require.Equal(t, units, done)
	require.Equal(t, []uint64{0, 1, 2, 1, 2, 1, 2, 3}, order)
}
