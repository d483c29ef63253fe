//go:build linux && cgo && (amd64 || arm64)

package mpi

/*
#cgo CFLAGS: -D_GNU_SOURCE
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdlib.h>
#include "shim.h"
*/
import "C"

import (
	"errors"
	"runtime"
	"runtime/cgo"
	"unsafe"
)

const supported = true

// dlopen loads a library and makes its symbols global, as Open MPI's plug-ins need. With
// resident set, it only accepts one that the process has loaded already.
func dlopen(name string, resident bool) error {
	mode := C.int(C.RTLD_LAZY | C.RTLD_GLOBAL)
	if resident {
		mode |= C.RTLD_NOLOAD
	}
	cname := C.CString(name)
	defer C.free(unsafe.Pointer(cname))
	runtime.LockOSThread() // dlerror is per thread
	defer runtime.UnlockOSThread()
	if C.dlopen(cname, mode) == nil {
		return errors.New(C.GoString(C.dlerror()))
	}
	return nil
}

// dlsym returns the address of a global symbol, or 0. Looking in the whole process, not in the
// library, finds a profiler's wrappers, and the copies of Open MPI's handles that the linker
// makes in a program that links MPI.
func dlsym(name string) uintptr {
	cname := C.CString(name)
	defer C.free(unsafe.Pointer(cname))
	return uintptr(C.dlsym(C.RTLD_DEFAULT, cname))
}

// fileOf returns the path of the library that holds addr.
func fileOf(addr uintptr) string { return C.GoString(C.ferry_mpi_file_of(C.uintptr_t(addr))) }

// runExitHandlers runs, once, the atexit functions of the shared library that holds addr.
func runExitHandlers(addr uintptr) { C.ferry_mpi_run_exit_handlers(C.uintptr_t(addr)) }

// alloc returns zeroed C memory.
func alloc(size int) uintptr {
	p := C.malloc(C.size_t(size)) // cgo's malloc never returns nil
	clear(unsafe.Slice((*byte)(p), size))
	return uintptr(p)
}

func free(addr uintptr) { C.ferry_mpi_free(C.uintptr_t(addr)) }

// peek returns a copy of C memory.
func peek(addr uintptr, size int) []byte {
	b := make([]byte, size)
	C.ferry_mpi_peek(unsafe.Pointer(&b[0]), C.uintptr_t(addr), C.size_t(size))
	return b
}

func (c CUDAContext) native() C.ferry_mpi_cuda {
	return C.ferry_mpi_cuda{push: C.uintptr_t(c.Push), pop: C.uintptr_t(c.Pop), context: C.uintptr_t(c.Handle)}
}

func invoke(f frame) reply {
	cf := C.ferry_mpi_frame{fn: C.uintptr_t(f.fn), ins: C.int(f.ins), outs: C.int(f.outs), cuda: f.cuda.native()}
	for i, a := range &f.args {
		cf.args[i] = C.uintptr_t(a)
	}
	r := C.ferry_mpi_invoke(cf)
	return reply{value: uintptr(r.value), out: [2]uintptr{uintptr(r.out[0]), uintptr(r.out[1])}, cuda: int(r.cuda)}
}

func invokeTest(f testFrame) testReply {
	r := C.ferry_mpi_test(C.ferry_mpi_test_frame{
		test:           C.uintptr_t(f.test),
		request:        C.uintptr_t(f.request),
		get_count:      C.uintptr_t(f.getCount),
		byte_type:      C.uintptr_t(f.byteType),
		test_cancelled: C.uintptr_t(f.testCancelled),
		probe:          C.uintptr_t(f.probe),
		comm:           C.uintptr_t(f.comm),
		source:         C.int(f.source),
		tag:            C.int(f.tag),
		cuda:           f.cuda.native(),
	})
	return testReply{
		code: int(r.code), cuda: int(r.cuda),
		done: r.done != 0, cancelled: r.cancelled != 0,
		count:  int(r.count),
		status: *(*[statusWords]int32)(unsafe.Pointer(&r.status)),
	}
}

// newHook returns the callbacks and the value of an attribute that runs f when it is deleted.
func newHook(f func()) (copyFn, deleteFn, value uintptr) {
	return uintptr(C.ferry_mpi_copy_callback()), uintptr(C.ferry_mpi_delete_callback()), uintptr(cgo.NewHandle(f))
}

//export ferryMPIRunHook
func ferryMPIRunHook(value C.uintptr_t) {
	h := cgo.Handle(value)
	defer h.Delete()
	h.Value().(func())()
}
