// Package kernels is the Go side of the CUDA kernels: their names, the shapes of
// their launches and the structs that they take.
package kernels

// The public package kernels, which holds the PTX, sets these when it is imported.
var (
	// Move is the PTX of move.cu.
	Move string
	// Keys is the PTX of keys.cu.
	Keys string
	// Task is the PTX of task.cu.
	Task string
)

// The entry points of Move.
const (
	Copy      = "ferry_copy"
	Combine   = "ferry_combine"
	Transpose = "ferry_transpose"
)

// The entry points of Keys.
const (
	Iota      = "ferry_iota"
	Take      = "ferry_take"
	Widen     = "ferry_widen"
	Subtract  = "ferry_subtract"
	Survey    = "ferry_survey"
	ScanTiles = "ferry_scan_tiles"
	ScanAdd   = "ferry_scan_add"
	Bounds    = "ferry_bounds"
	Differ    = "ferry_differ"
	Count     = "ferry_count"
	Place     = "ferry_place"
	Settle    = "ferry_settle"
	Search    = "ferry_search"
	Merge     = "ferry_merge"
)

// KeysEntries lists them.
var KeysEntries = [...]string{Iota, Take, Widen, Subtract, Survey, ScanTiles, ScanAdd, Bounds, Differ, Count, Place, Settle, Search, Merge}

// The shapes of the work of Keys.
const (
	// ScanTile is the number of keys that a block scans.
	ScanTile = 2048
	// RadixTile is the number of keys that a block counts and places.
	RadixTile = 6144
	// RadixBits is the width of one pass of the radix sort.
	RadixBits = 8
	// SettleReach is how far Settle looks on each side of a key.
	SettleReach = 16
)
