package exchange

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/internal/mem"
	"github.com/ferrycomm/ferry/internal/move"
)

func TestOnlySlotsThatMayBeReadAndWrittenCostASnapshot(t *testing.T) {
	x := mem.Vector(make([]float64, 20))
	columns, err := x.Recast(x.Elem, []int{10, 2})
	require.NoError(t, err)
	end := func(slots []int) *End {
		return &End{Shape: []int{10}, Links: []Link{NewLink(0, move.Listed(slots))}}
	}
	front, shifted := x.Slice(0, 0, 10), x.Slice(0, 1, 11)
	for name, c := range map[string]struct {
		dst, src      mem.View
		written, read []int
		want          bool
	}{
		"two arrays":                {x.Slice(0, 10, 20), front, []int{0, 9}, []int{0, 9}, false},
		"interleaved fields":        {columns.Index(1, 0), columns.Index(1, 1), []int{0, 9, 4}, []int{0, 9, 4}, false},
		"ghosts after owned slots":  {shifted, front, []int{9, 5}, []int{0, 4}, false},
		"ghosts among owned slots":  {front, front, []int{1, 8, 4}, []int{0, 9, 5}, false},
		"a slot of one view":        {front, front, []int{1, 8, 4}, []int{0, 9, 4}, true},
		"a slot of views that meet": {shifted, front, []int{1, 8}, []int{0, 9}, true},
	} {
		p := Plan{Graph: &Graph{Src: end(c.read), Dst: end(c.written)}}
		fields := []field{{plan: p, Field: Field{Dst: c.dst, Src: c.src}}}
		require.NoError(t, p.checkOverlaps(fields))
		require.Equal(t, c.want, needsSnapshot(fields), name)
	}
}
