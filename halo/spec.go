package halo

import (
	"fmt"
	"math"
	"slices"

	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/grid"
	"github.com/ferrycomm/ferry/layout"
)

// Spec describes the ghosts of a block.
type Spec struct {
	// Width is the number of ghost layers on each side, by global axis.
	Width []int
	// Periodic says which global axes wrap round. Nil means none.
	Periodic []bool
	// Corners asks for the ghosts that are outside the block along several axes too:
	// edges and corners. Without it they are left alone, and only faces are filled.
	Corners bool
	// Low and High are the numbers of ghost layers before and after the block, by global axis.
	// Each that is not nil takes the place of Width on its side. A side with neither has no ghosts.
	Low, High []int
	// Walls copies what lies beyond an edge that is not periodic along the other axes, as owned cells
	// are copied. So a solver sets its boundary conditions beside its own cells, exchanges, and has its
	// corners. It implies Corners.
	Walls bool
}

const maxWidth = math.MaxInt / 8 // sums of coordinates and widths must not overflow

// check reports whether a layout is valid, and the spec fits it.
func (s Spec) check(l layout.Layout) error {
	if err := l.Validate(); err != nil {
		return grid.Cause(err)
	}
	axes, sided := len(l.Shape), len(s.Low)+len(s.High) > 0
	for i, layers := range [...][]int{s.Width, s.Low, s.High} {
		switch name := [...]string{"Width", "Low", "High"}[i]; {
		case len(layers) == 0 && (sided || i > 0):
		case len(layers) != axes:
			return fault.Invalid("%s has %d axes, but the layout has %d", name, len(layers), axes)
		case slices.Min(layers) < 0 || slices.Max(layers) > maxWidth:
			return fault.Invalid("%s %v is negative or too large", name, layers)
		}
	}
	if len(s.Periodic) != 0 && len(s.Periodic) != axes {
		return fault.Invalid("Periodic has %d axes, but the layout has %d", len(s.Periodic), axes)
	}
	return nil
}

// explicit returns a valid spec with its defaults written out, and with Low and High in place of Width.
func (s Spec) explicit(axes int) Spec {
	side := func(layers []int) []int {
		all := make([]int, axes)
		copy(all, s.Width)
		copy(all, layers)
		return all
	}
	periodic := make([]bool, axes)
	copy(periodic, s.Periodic)
	return Spec{Periodic: periodic, Corners: s.Corners || s.Walls, Low: side(s.Low), High: side(s.High), Walls: s.Walls}
}

// layers describes those of an explicit spec.
func (s Spec) layers() string {
	if slices.Equal(s.Low, s.High) {
		return fmt.Sprintf("Width %v", s.Low)
	}
	return fmt.Sprintf("Low %v with High %v", s.Low, s.High)
}
