package move

import "slices"

// Classify returns the cheapest pattern of a 1-D shape's slots, which are not negative.
func Classify(slots []int) *Pattern { return Adopt(slices.Clone(slots)) }

// Adopt is Classify for slots that it may keep. It takes two passes at most, and
// allocates only what the pattern holds.
func Adopt(slots []int) *Pattern {
	if len(slots) == 0 {
		return Range(0, 0)
	}
	if p := strided(slots); p != nil {
		return p
	}
	p, runs := survey(slots)
	if p.Count/p.block >= longRun*runs {
		starts, lengths := make([]int, 0, runs), make([]int, 0, runs)
		for rest := slots; len(rest) > 0; {
			n := runLength(rest)
			starts, lengths, rest = append(starts, rest[0]), append(lengths, n), rest[n:]
		}
		return fromRuns(starts, lengths)
	}
	p.list = &List{values: slots}
	if p.block > 1 {
		p.Kind, p.list.values = Runs, make([]int, p.Count/p.block)
		for i := range p.list.values {
			p.list.values[i] = slots[i*p.block] / p.scale
		}
	}
	return p
}

// common is gcd with no division where the divisor so far is a power of two that still holds.
func common(divisor, n int) int {
	if (divisor|n)&(divisor-1) == 0 {
		return divisor
	}
	return gcd(n, divisor)
}

// runLength returns how many slots at the start are consecutive.
func runLength(slots []int) int {
	for i, slot := range slots {
		if slot != slots[0]+i {
			return i
		}
	}
	return len(slots)
}

// survey returns the pattern of slots, less its list, and the number of their runs.
// It may stop counting those once they are too many to be long.
func survey(slots []int) (p *Pattern, runs int) {
	count, lo, hi, block, scale := len(slots), slots[0], slots[0], 0, 0
	for ; len(slots) > 0 && block != 1; runs++ {
		start, n := slots[0], runLength(slots)
		block, scale = common(block, n), common(scale, start)
		lo, hi, slots = min(lo, start), max(hi, start+n-1), slots[n:]
	}
	// Nothing divides the runs any more. Where they end is hard to predict, so this does not branch on it.
	for next := -1; len(slots) > 0 && runs*longRun <= count; slots = slots[1:] {
		jump := 0
		if slots[0] != next {
			jump = 1
		}
		lo, hi, runs, next = min(lo, slots[0]), max(hi, slots[0]), runs+jump, slots[0]+1
	}
	for ; len(slots) >= 4; slots = slots[4:] {
		lo = min(lo, min(min(slots[0], slots[1]), min(slots[2], slots[3])))
		hi = max(hi, max(max(slots[0], slots[1]), max(slots[2], slots[3])))
	}
	for _, slot := range slots {
		lo, hi = min(lo, slot), max(hi, slot)
	}
	return &Pattern{Kind: General, Count: count, Lo: lo, Hi: hi + 1, block: block, scale: gcd(scale, block)}, runs
}

// AdoptRuns is Adopt for runs of slots, of which none is empty or continues the last.
func AdoptRuns(starts, lengths []int) *Pattern {
	count := 0
	for _, n := range lengths {
		count += n
	}
	if few := 4096; count <= few {
		slots := make([]int, 0, count)
		for i, start := range starts {
			for slot := range lengths[i] {
				slots = append(slots, start+slot)
			}
		}
		return Adopt(slots)
	}
	if len(starts) == 1 {
		return Range(starts[0], count)
	}
	if dims := DimsOfRuns(starts, lengths); dims != nil {
		return FromDims(starts[0], dims)
	}
	return fromRuns(starts, lengths)
}

// DimsOfRuns returns the dims of runs that are alike and evenly spaced, such as the rows of a box, or else nil.
// The runs are as for AdoptRuns.
func DimsOfRuns(starts, lengths []int) []Dim {
	run := lengths[0]
	if run == 1 || slices.ContainsFunc(lengths, func(n int) bool { return n != run }) {
		return nil
	}
	p := strided(starts)
	if p == nil || p.Kind != Strided || len(p.dims) == maxStridedDims {
		return nil
	}
	return slices.Insert(p.dims, 0, Dim{run, 1})
}
