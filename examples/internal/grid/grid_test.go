package grid

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ferrycomm/ferry/layout"
)

func TestPointsFollowMemory(t *testing.T) {
	l := layout.Layout{Shape: []int{2, 2, 2}, Parts: []int{1, 3, 1}, Order: []int{1, 2, 0}}
	for rank, want := range map[int][]Point{1: {{0, 1, 0}, {1, 1, 0}, {0, 1, 1}, {1, 1, 1}}, 2: nil} {
		var got []Point
		for i, p := range Points(l, rank) {
			assert.Len(t, got, i)
			got = append(got, p)
		}
		assert.Equal(t, want, got)
	}
}

func TestShapeFlag(t *testing.T) {
	var s Shape
	for text, want := range map[string]Shape{"5": {5, 5, 5}, "1x2x16384": {1, 2, 16384}} {
		assert.NoError(t, s.Set(text))
		assert.Equal(t, want, s)
	}
	for _, text := range []string{"", "0", "-1", "16385", "2x2", "2x2x", "2x2x2x2", "2,2,2", "1.5"} {
		assert.Error(t, s.Set(text), text)
	}
}
