package keys

import (
	"iter"
	"slices"
)

// Runs is stretches of consecutive numbers. While they are alike and evenly spaced, it lists none.
type Runs struct {
	count           int
	even            Even
	starts, lengths []int
}

// Even describes runs of one length, which start a stride apart.
type Even struct{ First, Length, Stride int }

// Len returns the number of runs.
func (r *Runs) Len() int { return r.count }

// Even describes the runs if there are several, which ascend evenly.
func (r *Runs) Even() (Even, bool) { return r.even, r.starts == nil && r.count > 1 }

// All yields the start and the length of each run.
func (r *Runs) All() iter.Seq2[int, int] {
	return func(yield func(start, length int) bool) {
		for i := range r.count {
			start, length := r.even.First+i*r.even.Stride, r.even.Length
			if r.starts != nil {
				start, length = r.starts[i], r.lengths[i]
			}
			if !yield(start, length) {
				return
			}
		}
	}
}

// Lists returns the starts and the lengths.
func (r *Runs) Lists() (starts, lengths []int) {
	if r.starts == nil {
		starts, lengths = make([]int, 0, r.count), make([]int, 0, r.count)
		for start, length := range r.All() {
			starts, lengths = append(starts, start), append(lengths, length)
		}
		r.starts, r.lengths = starts, lengths
	}
	return r.starts, r.lengths
}

// addEven adds a stretch if the runs stay even, and reports whether it has.
func (r *Runs) addEven(start, length int) bool {
	switch e := &r.even; {
	case r.count == 0:
		e.First, e.Length = start, length
	case length != e.Length:
		return false
	case r.count == 1 && start > e.First && start != e.First+length:
		e.Stride = start - e.First
	case r.count == 1 || start != e.First+r.count*e.Stride:
		return false
	}
	r.count++
	return true
}

// add adds a stretch, which may continue the last, for a caller that has seen some of a total.
func (r *Runs) add(start, length, seen, total int) {
	if r.starts == nil {
		if r.addEven(start, length) {
			return
		}
		r.Lists()
	}
	n := r.count
	if r.starts[n-1]+r.lengths[n-1] == start {
		r.lengths[n-1] += length
		return
	}
	if n == cap(r.starts) && n >= 1024 { // append would copy a long list many times
		expected := min(int(float64(n)*float64(total-seen)/float64(seen)), 64*n) + n/2
		r.starts, r.lengths = slices.Grow(r.starts, expected), slices.Grow(r.lengths, expected)
	}
	r.starts = append(r.starts, start)
	r.lengths = append(r.lengths, length)
	r.count++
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
	seen, begun := 0, 0
	for start, length := range positions.All() {
		begun++
		for rest := values[start:][:length]; len(rest) > 0; {
			n := len(rest) - len(skip(rest, rest[0], 1))
			taken.add(rest[0], n, begun, positions.count)
			rest, seen = rest[n:], seen+n
			if tooShort(taken.count, seen) {
				return Runs{}, false
			}
		}
	}
	return taken, true
}
