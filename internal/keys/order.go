// Package keys sorts and groups the integer keys that plans are built from.
package keys

import (
	"math/bits"
	"slices"
)

// digit is the width of one radix pass: its counters fit the first-level cache.
const digit = 11

// Order returns the positions of keys in ascending order of key, and of position
// among equal keys. It takes linear time.
func Order[K ~int | ~int64](keys []K) []int {
	order := make([]int, len(keys))
	for i := range order {
		order[i] = i
	}
	if slices.IsSorted(keys) {
		return order
	}
	least := slices.Min(keys)
	width := bits.Len64(uint64(slices.Max(keys) - least))
	spare := make([]int, len(keys))
	var next [1 << digit]int
	for shift := 0; shift < width; shift += digit {
		bucket := func(k K) uint64 { return uint64(k-least) >> shift % (1 << digit) }
		clear(next[:])
		for _, k := range keys {
			next[bucket(k)]++
		}
		sum := 0
		for b, n := range next {
			next[b], sum = sum, sum+n
		}
		for _, i := range order {
			b := bucket(keys[i])
			spare[next[b]] = i
			next[b]++
		}
		order, spare = spare, order
	}
	return order
}

// Take returns values[order[0]], values[order[1]] and so on.
func Take[T any](values []T, order []int) []T {
	taken := make([]T, len(order))
	for i, at := range order {
		taken[i] = values[at]
	}
	return taken
}

// Group is the positions that share a key, ascending.
type Group struct {
	Key       int
	Positions []int
}

// Groups groups the positions of the non-negative keys, by ascending key.
func Groups(keys []int) []Group {
	var groups []Group
	for order := Order(keys); len(order) > 0; {
		key := keys[order[0]]
		n, _ := slices.BinarySearchFunc(order, key, func(at, key int) int {
			if keys[at] > key {
				return 1
			}
			return -1
		})
		if key >= 0 {
			groups = append(groups, Group{key, order[:n:n]})
		}
		order = order[n:]
	}
	return groups
}

// Repeats reports, for each of several lists of non-negative keys, whether one
// of its keys appears twice, in that list or across the lists.
func Repeats(lists [][]int) []bool {
	total, limit := 0, 0
	for _, list := range lists {
		if total += len(list); len(list) > 0 {
			limit = max(limit, slices.Max(list))
		}
	}
	var twice func(key int) bool
	if limit/64 <= total { // a bitmap is no larger than the lists
		seen, again := make([]uint64, limit/64+1), make([]uint64, limit/64+1)
		for _, list := range lists {
			for _, k := range list {
				again[k>>6] |= seen[k>>6] & (1 << (k & 63))
				seen[k>>6] |= 1 << (k & 63)
			}
		}
		twice = func(k int) bool { return again[k>>6]&(1<<(k&63)) != 0 }
	} else {
		counts := make(map[int]int, total)
		for _, list := range lists {
			for _, k := range list {
				counts[k]++
			}
		}
		twice = func(k int) bool { return counts[k] > 1 }
	}
	repeats := make([]bool, len(lists))
	for i, list := range lists {
		repeats[i] = slices.ContainsFunc(list, twice)
	}
	return repeats
}
