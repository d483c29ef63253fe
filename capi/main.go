//go:build linux && cgo

// Capi is libferry.so, the library behind ferry.h. Build it with `make install`.
//
// Each function of the header is in entry.c, which makes the calling thread fit for Go and then calls its
// twin here. A twin finds its handles, turns its arrays into views, and calls the public packages.
package main

// #cgo LDFLAGS: -lm
// #include "twins.h"
import "C"

// These name the C types for files without cgo, as tests are.
type (
	cint    = C.int
	cint32  = C.int32_t
	cint64  = C.int64_t
	csize   = C.size_t
	handle  = C.uintptr_t
	array   = C.const_array
	field   = C.const_field
	options = C.const_plan_options
)

const strided = C.FERRY_STRIDED

func main() {}
