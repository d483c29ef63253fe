package exchange

import (
	"slices"

	"github.com/ferrycomm/ferry/internal/keys"
	"github.com/ferrycomm/ferry/internal/move"
)

// chain lays out a dense array for every value that a destination's slots pass through as their items combine.
//
// Row 0 has the old value of each slot that edges reach, by descending degree. Row i has an entry for each of those
// that at least i edges reach, and so lines up with the start of the row before. The i-th item to reach a slot
// lands in row i, and combines there with the entry above it, which is what it fetches.
type chain struct {
	// rows holds where each row starts, and then the length of the array.
	rows []int
	// slots are those of row 0, and last has the last entry of each.
	slots, last *move.Pattern
	// These have the end's links, with the entry in which each edge lands, and the one that it fetches.
	landing, fetched *End
}

func (c *chain) items() int { return c.rows[len(c.rows)-1] }

func (c *chain) free() {
	if c != nil {
		c.slots.Free()
		c.last.Free()
		c.landing.Free()
		c.fetched.Free()
	}
}

// chaining returns the end's chain, which it works out once.
func (e *End) chaining() (_ *chain, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.chain == nil {
		e.chain, err = newChain(e)
	}
	return e.chain, err
}

func newChain(e *End) (*chain, error) {
	degrees, err := Ints(e.Items())
	if err != nil {
		return nil, err
	}
	lists, turns := make([][]int, len(e.Links)), make([][]int, len(e.Links))
	for i := range e.Links {
		lists[i], err = e.Slots(&e.Links[i])
		if err != nil {
			return nil, err
		}
		turns[i] = e.Links[i].takeTurns(lists[i], degrees)
	}

	var reached, negated []int
	for slot, degree := range degrees {
		if degree > 0 {
			reached, negated = append(reached, slot), append(negated, -degree)
		}
	}
	reached = keys.Take(reached, keys.Order(negated))
	c := &chain{rows: []int{0}}
	for width := len(reached); width > 0; {
		c.rows = append(c.rows, c.items()+width)
		for width > 0 && degrees[reached[width-1]] < len(c.rows)-1 {
			width--
		}
	}

	last, columns := make([]int, len(reached)), degrees
	for column, slot := range reached {
		last[column] = c.rows[degrees[slot]] + column
		columns[slot] = column // in the place of its degree
	}
	c.slots, c.last = e.PatternOf(reached), move.Adopt(last)
	c.landing, c.fetched = &End{Shape: []int{c.items()}, Unique: true}, &End{Shape: []int{c.items()}, Unique: true}
	for i, l := range e.Links {
		landing, fetched := lists[i], turns[i] // each overwrites what it is made from
		for j, slot := range lists[i] {
			turn := turns[i][j]
			landing[j], fetched[j] = c.rows[turn+1]+columns[slot], c.rows[turn]+columns[slot]
		}
		c.landing.Links = append(c.landing.Links, NewLink(l.Rank, move.Adopt(landing)))
		c.fetched.Links = append(c.fetched.Links, NewLink(l.Rank, move.Adopt(fetched)))
	}
	return c, nil
}

// takeTurns returns for each of the link's edges, given their slots, how many edges combine into that slot before
// it. Degrees counts the edges of the links so far, and then those of this one too.
func (l *Link) takeTurns(slots, degrees []int) []int {
	turns := make([]int, len(slots))
	take := func(first, end int) {
		for edge := first; edge < end; edge++ {
			turns[edge] = degrees[slots[edge]]
			degrees[slots[edge]]++
		}
	}
	if l.Sequence != nil {
		for r := range l.repeats() {
			take(r.edge, r.edge+r.count())
		}
		return turns
	}
	starts, order := make([]int, len(l.Pieces)+1), make([]int, len(l.Pieces))
	for i, p := range l.Pieces {
		starts[i+1], order[i] = starts[i]+p.Count, i
	}
	if l.Precedence != nil {
		slices.SortStableFunc(order, func(a, b int) int { return slices.Compare(l.Precedence[a], l.Precedence[b]) })
	}
	for _, piece := range order {
		take(starts[piece], starts[piece+1])
	}
	return turns
}
