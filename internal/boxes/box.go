// Package boxes is the geometry of many N-dimensional boxes: finding those that meet, and cutting some out of another.
package boxes

import "slices"

// Span is the points of an axis from Lo up to Hi.
type Span struct{ Lo, Hi int }

// Box has a span for each axis.
type Box []Span

// Empty reports whether the box has no points.
func (b Box) Empty() bool {
	return slices.ContainsFunc(b, func(s Span) bool { return s.Lo >= s.Hi })
}

// Meets reports whether two boxes that are not empty share a point.
func (b Box) Meets(o Box) bool {
	o = o[:len(b)]
	for axis, s := range b {
		if s.Lo >= o[axis].Hi || o[axis].Lo >= s.Hi {
			return false
		}
	}
	return true
}

// Intersect sets b to the points that are in both x and y.
func (b Box) Intersect(x, y Box) {
	for axis := range b {
		b[axis] = Span{max(x[axis].Lo, y[axis].Lo), min(x[axis].Hi, y[axis].Hi)}
	}
}

// common returns about how many points two boxes that meet share.
func (b Box) common(o Box) float64 {
	points := 1.0
	for axis, s := range b {
		points *= float64(min(s.Hi, o[axis].Hi) - max(s.Lo, o[axis].Lo))
	}
	return points
}

// fewHoles is the most among which Subtract looks for the largest.
const fewHoles = 32

// Subtract visits disjoint boxes that together are the points of b in none of the holes, all of
// which meet b. If they are many, neighbours should come close together, as from [Tree.Search].
func (b Box) Subtract(holes []Box, visit func(Box)) {
	if len(holes) == 0 {
		visit(b)
		return
	}
	// Cutting round the middle hole halves the others. Cutting round the largest leaves the fewest boxes.
	hole := holes[len(holes)/2]
	for i := 0; len(holes) <= fewHoles && i < len(holes); i++ {
		if b.common(holes[i]) > b.common(hole) {
			hole = holes[i]
		}
	}
	rest := slices.Clone(b)
	for axis, whole := range b {
		for _, side := range [...]Span{{whole.Lo, hole[axis].Lo}, {hole[axis].Hi, whole.Hi}} {
			if side.Lo < side.Hi {
				rest[axis] = side
				rest.Subtract(rest.meeting(holes), visit)
			}
		}
		rest[axis] = Span{max(whole.Lo, hole[axis].Lo), min(whole.Hi, hole[axis].Hi)}
	}
}

func (b Box) meeting(others []Box) (met []Box) {
	for _, o := range others {
		if b.Meets(o) {
			met = append(met, o)
		}
	}
	return met
}

// List is boxes with one number of axes, end to end.
type List struct {
	Axes  int
	Spans []Span
}

// Len returns the number of boxes.
func (l List) Len() int { return len(l.Spans) / l.Axes }

// At returns a box, which shares the list's memory.
func (l List) At(i int) Box { return l.Spans[i*l.Axes:][:l.Axes] }

// Append adds a copy of a box.
func (l *List) Append(b Box) { l.Spans = append(l.Spans, b...) }
