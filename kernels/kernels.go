// Package kernels holds Ferry's CUDA kernels: their source, the PTX that
// `make kernels` compiles from it, and the structs that they take.
//
// It serves Ferry's other packages. Solvers reach the kernels through package
// pack, and load kernels of their own with package device.
package kernels

import _ "embed"

// Move is the PTX of move.cu.
//
//go:embed move.ptx
var Move string

// The entry points of Move.
const (
	Copy      = "ferry_copy"
	Combine   = "ferry_combine"
	Transpose = "ferry_transpose"
)

// Keys is the PTX of keys.cu.
//
//go:embed keys.ptx
var Keys string

// The entry points of Keys.
const (
	Widen     = "ferry_widen"
	Subtract  = "ferry_subtract"
	Survey    = "ferry_survey"
	ScanTiles = "ferry_scan_tiles"
	ScanAdd   = "ferry_scan_add"
	Count     = "ferry_count"
	Place     = "ferry_place"
	Bounds    = "ferry_bounds"
)

// KeysEntries lists them.
var KeysEntries = [...]string{Widen, Subtract, Survey, ScanTiles, ScanAdd, Count, Place, Bounds}

// The shapes of the work of Keys.
const (
	// KeysTile is the number of keys that a block scans, and that a warp counts and places.
	KeysTile = 2048
	// RadixBits is the width of one pass of the radix sort.
	RadixBits = 8
)
