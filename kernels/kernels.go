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
	Copy    = "ferry_copy"
	Combine = "ferry_combine"
)
