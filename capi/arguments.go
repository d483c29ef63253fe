//go:build linux && cgo

package main

// #include "twins.h"
import "C"

import (
	"math"
	"slices"
	"unsafe"

	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/mem"
)

func present[T any](name string, p *T) error {
	if p == nil {
		return fault.Invalid("%s is NULL", name)
	}
	return nil
}

// put stores a result.
func put[T any](name string, out *T, value T) error {
	if err := present(name, out); err != nil {
		return err
	}
	*out = value
	return nil
}

// largestStruct bounds a size that may be that of a later version's struct.
const largestStruct = 4096

// sized checks a struct that starts with its size. One of a later version will do, if what has been added is zero.
//
// Such a struct is read where it is. A copy could put a wrong pointer on Go's stack.
func sized[T any](name string, s *T) error {
	if err := present(name, s); err != nil {
		return err
	}
	size, known := *(*uintptr)(unsafe.Pointer(s)), unsafe.Sizeof(*s)
	if size < known || size > largestStruct {
		return fault.Invalid("the size of %s is %d: set it to the sizeof its struct, which is %d", name, size, known)
	}
	added := unsafe.Slice((*byte)(unsafe.Pointer(s)), size)[known:]
	if slices.ContainsFunc(added, func(b byte) bool { return b != 0 }) {
		return fault.Invalid("%s sets a member that this version of the library does not have", name)
	}
	return nil
}

// number reads a member that C has as a pointer.
func number[T any](member *T) uintptr { return *(*uintptr)(unsafe.Pointer(member)) }

// enum checks a value of an enumeration that goes from 0 to last.
func enum[T ~uint8](name string, value C.int, last T) (T, error) {
	if value < 0 || value > C.int(last) {
		return 0, fault.Invalid("%s is %d, but must be from 0 to %d", name, value, uint8(last))
	}
	return T(value), nil
}

// pick returns one of two values by a ferry_side.
func pick[T any](side C.int, dst, src T) (T, error) {
	if side == C.FERRY_DST {
		return dst, nil
	}
	_, err := enum[uint8]("side", side, C.FERRY_SRC)
	return src, err
}

func checkAxes(ndim int) error {
	if ndim < 0 || ndim > mem.MaxAxes {
		return fault.Invalid("there are %d axes, but Ferry takes from 0 to %d", ndim, mem.MaxAxes)
	}
	return nil
}

// ints copies n numbers. For NULL it returns nil.
func ints(p *C.int64_t, n int) []int {
	if p == nil {
		return nil
	}
	return slices.Clone(unsafe.Slice((*int)(unsafe.Pointer(p)), n))
}

// bools is ints for flags.
func bools(p *C.int64_t, n int) (flags []bool) {
	for _, x := range ints(p, n) {
		flags = append(flags, x != 0)
	}
	return flags
}

// putInts stores numbers.
func putInts(name string, out *C.int64_t, values []int) error {
	if err := present(name, out); err != nil {
		return err
	}
	copy(unsafe.Slice((*int)(unsafe.Pointer(out)), len(values)), values)
	return nil
}

func checkCount(name string, n int) error {
	if n < 0 || n > math.MaxInt32 {
		return fault.Invalid("%s is %d, which is no count", name, n)
	}
	return nil
}

func allZero(values []int) bool {
	return !slices.ContainsFunc(values, func(x int) bool { return x != 0 })
}

func truth(b bool) C.int {
	if b {
		return 1
	}
	return 0
}
