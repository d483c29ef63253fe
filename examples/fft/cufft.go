//go:build linux && cgo

package main

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

// From cuda.h and cufft.h. A plan and a result are ints; contexts, streams and device addresses are pointers,
// which Go holds as integers.
enum { CUFFT_Z2Z = 0x69 };
static int (*cuCtxPushCurrent_v2)(void *context);
static int (*cuCtxPopCurrent_v2)(void **context);
static int (*cufftPlanMany)(int *plan, int rank, int *n, int *inembed, int istride, int idist,
                            int *onembed, int ostride, int odist, int type, int batch);
static int (*cufftSetStream)(int plan, void *stream);
static int (*cufftExecZ2Z)(int plan, void *in, void *out, int direction);
static int (*cufftDestroy)(int plan);

#define FIND(library, name) (*(void **)&name = dlsym(library, #name))

// Loads the cuFFT at path, and the driver. It returns NULL, or why it could not.
static const char *load(const char *path) {
	static char why[512];
	void *fft, *driver;
	if ((fft = dlopen(path, RTLD_NOW | RTLD_LOCAL)) &&
	    FIND(fft, cufftPlanMany) && FIND(fft, cufftSetStream) && FIND(fft, cufftExecZ2Z) && FIND(fft, cufftDestroy) &&
	    (driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL)) &&
	    FIND(driver, cuCtxPushCurrent_v2) && FIND(driver, cuCtxPopCurrent_v2))
		return NULL;
	snprintf(why, sizeof why, "%s", dlerror());
	return why;
}

// A context is current for a thread, and goroutines move between threads, so each call sets its own and
// restores the caller's. It returns cuFFT's result, or the driver's negated.
#define RETURN_IN(context, call) \
	int pushed = cuCtxPushCurrent_v2((void *)context); \
	if (pushed != 0) return -pushed; \
	int result = call; \
	void *popped; \
	cuCtxPopCurrent_v2(&popped); \
	return result

static int plan_many(uintptr_t context, int *plan, int n, int lines) {
	RETURN_IN(context, cufftPlanMany(plan, 1, &n, NULL, 1, n, NULL, 1, n, CUFFT_Z2Z, lines));
}
static int set_stream(uintptr_t context, int plan, uintptr_t stream) {
	RETURN_IN(context, cufftSetStream(plan, (void *)stream));
}
static int exec_in_place(uintptr_t context, int plan, uintptr_t data, int direction) {
	RETURN_IN(context, cufftExecZ2Z(plan, (void *)data, (void *)data, direction));
}
static int destroy(uintptr_t context, int plan) {
	RETURN_IN(context, cufftDestroy(plan));
}
*/
import "C"

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"unsafe"

	"github.com/ferrycomm/ferry/device"
)

// cuFFT is a cuFFT plan for one array, on one stream.
type cuFFT struct {
	stream  *device.Stream
	context C.uintptr_t
	plan    C.int
	data    array
}

// newCUFFT plans a batch of transforms of a, which is lines of n points, end to end.
func newCUFFT(s *device.Stream, a array, n int) (fft, error) {
	if a.Len() > math.MaxInt32 {
		return nil, fmt.Errorf("a pencil's %d points are too many for cuFFT's 32-bit sizes: use more ranks", a.Len())
	}
	if err := loadCUFFT(); err != nil {
		return nil, err
	}
	in, plan := C.uintptr_t(s.Device().Handle()), C.int(0)
	if err := cufftError("cufftPlanMany", C.plan_many(in, &plan, C.int(n), C.int(a.Len()/n))); err != nil {
		return nil, err
	}
	f := cuFFT{stream: s, context: in, plan: plan, data: a}
	if err := cufftError("cufftSetStream", C.set_stream(in, plan, C.uintptr_t(s.Handle()))); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Transform passes d on as it is: CUFFT_FORWARD and CUFFT_INVERSE are the exponent's sign too.
func (f cuFFT) Transform(d direction) error {
	return cufftError("cufftExecZ2Z", C.exec_in_place(f.context, f.plan, C.uintptr_t(f.data.Addr()), C.int(d)))
}

// Close first waits for the queued transforms, which use the plan's memory.
func (f cuFFT) Close() error {
	return errors.Join(f.stream.Sync(context.Background()), cufftError("cufftDestroy", C.destroy(f.context, f.plan)))
}

func cufftError(call string, result C.int) error {
	const allocFailed = 2 // CUFFT_ALLOC_FAILED
	switch {
	case result == 0:
		return nil
	case result < 0:
		return fmt.Errorf("%s: cuCtxPushCurrent failed with CUresult %d", call, -result)
	case result == allocFailed:
		return fmt.Errorf("%s: %w", call, device.ErrNoMemory)
	}
	return fmt.Errorf("%s failed with cufftResult %d", call, result)
}

var loadCUFFT = sync.OnceValue(func() error { return loadFirst(cufftPaths()) })

// cufftPaths lists where cuFFT may be. A bare name is for the loader to find.
func cufftPaths() (paths []string) {
	folders := []string{""}
	if home := os.Getenv("CUDA_HOME"); home != "" {
		folders = append(folders, filepath.Join(home, "lib64"), filepath.Join(home, "lib"))
	}
	for _, folder := range append(folders, "/usr/local/cuda/lib64") {
		// These are CUDA 13's and CUDA 12's.
		paths = append(paths, filepath.Join(folder, "libcufft.so.12"), filepath.Join(folder, "libcufft.so.11"))
	}
	return paths
}

func loadFirst(paths []string) error {
	var reasons []string
	for _, path := range paths {
		name := C.CString(path)
		why := C.load(name)
		C.free(unsafe.Pointer(name))
		if why == nil {
			return nil
		}
		reasons = append(reasons, C.GoString(why))
	}
	return fmt.Errorf("cannot load cuFFT: set CUDA_HOME to a CUDA 12 or 13 toolkit, or FERRY_DEVICE to cpu\n\t%s",
		strings.Join(reasons, "\n\t"))
}
