package keys

import "slices"

// Runs is stretches of consecutive numbers.
type Runs struct{ Starts, Lengths []int }

// add adds a stretch, which may continue the last, for a caller that has seen some of a total.
func (r *Runs) add(start, length, seen, total int) {
	if last := len(r.Starts) - 1; last >= 0 && r.Starts[last]+r.Lengths[last] == start {
		r.Lengths[last] += length
		return
	}
	if n := len(r.Starts); n == cap(r.Starts) && n >= 1024 { // append would copy a long list many times
		expected := min(int(float64(n)*float64(total-seen)/float64(seen)), 64*n) + n/2
		r.Starts, r.Lengths = slices.Grow(r.Starts, expected), slices.Grow(r.Lengths, expected)
	}
	r.Starts = append(r.Starts, start)
	r.Lengths = append(r.Lengths, length)
}

// tooShort reports whether so many runs among so many numbers are not worth keeping as runs.
func tooShort(runs, numbers int) bool { return runs > numbers/4+64 }

// RunGroup is a Group whose positions are runs.
type RunGroup struct {
	Key int
	Runs
}

// RunGroups is Groups for keys below limit that come in long runs. For other keys it soon reports false.
func RunGroups(keys []int, limit int) (groups []RunGroup, ok bool) {
	var group *RunGroup
	for start, end, runs := 0, 0, 0; start < len(keys); start = end {
		key := keys[start]
		end = start + len(keys[start:]) - len(skip(keys[start:], key, 0))
		if key < 0 {
			continue
		}
		runs++
		if key >= limit || tooShort(runs, end) {
			return nil, false
		}
		if group == nil || group.Key != key {
			i, found := slices.BinarySearchFunc(groups, key, func(g RunGroup, key int) int { return g.Key - key })
			if !found {
				groups = slices.Insert(groups, i, RunGroup{Key: key})
			}
			group = &groups[i]
		}
		group.add(start, end-start, end, len(keys))
	}
	return groups, true
}

// skip drops the numbers at the start that are first, first+step and so on.
func skip(numbers []int, first, step int) []int {
	for len(numbers) >= 4 && (numbers[0]-first)|(numbers[1]-first-step)|(numbers[2]-first-2*step)|(numbers[3]-first-3*step) == 0 {
		numbers, first = numbers[4:], first+4*step
	}
	for i, n := range numbers {
		if n != first {
			return numbers[i:]
		}
		first += step
	}
	return nil
}

// TakeRuns returns the values at runs of positions as runs, if those are long. Otherwise it soon reports false.
func TakeRuns(values []int, positions Runs) (taken Runs, ok bool) {
	seen, total := 0, len(positions.Starts)
	taken = Runs{make([]int, 0, total), make([]int, 0, total)}
	for i, start := range positions.Starts {
		for rest := values[start:][:positions.Lengths[i]]; len(rest) > 0; {
			n := len(rest) - len(skip(rest, rest[0], 1))
			taken.add(rest[0], n, i+1, total)
			rest, seen = rest[n:], seen+n
			if tooShort(len(taken.Starts), seen) {
				return Runs{}, false
			}
		}
	}
	return taken, true
}
