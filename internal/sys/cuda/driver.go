//go:build linux && cgo

package cuda

/*
#cgo LDFLAGS: -ldl
#include "api.h"

static int init(void) { return ferry_cu.cuInit ? ferry_cu.cuInit(0) : 0; }
static const char *error_name(int rc) { const char *s = NULL; ferry_cu.cuGetErrorName(rc, &s); return s; }
static const char *error_text(int rc) { const char *s = NULL; ferry_cu.cuGetErrorString(rc, &s); return s; }
static int device_count(int *n) { return ferry_cu.cuDeviceGetCount(n); }
static int device_get(int *dev, int ordinal) { return ferry_cu.cuDeviceGet(dev, ordinal); }
static int device_name(char *name, int size, int dev) { return ferry_cu.cuDeviceGetName(name, size, dev); }
static gpu_uuid device_uuid(int dev) { gpu_uuid id = {{0}}; ferry_cu.cuDeviceGetUuid_v2(&id, dev); return id; }
static int multiprocessors(int dev) { int n = 1; ferry_cu.cuDeviceGetAttribute(&n, DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, dev); return n; }
static int retain(handle *ctx, int dev) { return ferry_cu.cuDevicePrimaryCtxRetain(ctx, dev); }
static int release(int dev) { return ferry_cu.cuDevicePrimaryCtxRelease_v2(dev); }

// Retaining a primary context that is not active would make it.
static int is_primary(handle ctx, int dev) {
	unsigned flags;
	int active = 0;
	handle primary;
	if (ferry_cu.cuDevicePrimaryCtxGetState(dev, &flags, &active) || !active || retain(&primary, dev)) return 0;
	release(dev);
	return primary == ctx;
}

static handle context_current(void) { handle ctx = 0; return ferry_cu.cuCtxGetCurrent(&ctx) ? 0 : ctx; }
static int context_device(handle ctx, int *dev) { return IN(ctx, cuCtxGetDevice(dev)); }
static int context_sync(handle ctx) { return IN(ctx, cuCtxSynchronize()); }
static int enable_peer(handle ctx, handle peer) { return IN(ctx, cuCtxEnablePeerAccess(peer, 0)); }
static handle push_address(void) { return (handle)ferry_cu.cuCtxPushCurrent_v2; }
static handle pop_address(void) { return (handle)ferry_cu.cuCtxPopCurrent_v2; }

static unsigned long long context_id(handle ctx) {
	unsigned long long id = 0;
	if (ferry_cu.cuCtxGetId) ferry_cu.cuCtxGetId(ctx, &id);
	return id;
}

typedef struct {
	int rc, ordinal;
	unsigned managed, memory, plain;
	handle ctx, start, dev;
	size_t size;
	unsigned long long id;
} attributes;

static attributes classify(handle addr) {
	attributes a = {0};
	int which[] = {
		POINTER_ATTRIBUTE_IS_MANAGED, POINTER_ATTRIBUTE_MEMORY_TYPE, POINTER_ATTRIBUTE_DEVICE_ORDINAL,
		POINTER_ATTRIBUTE_RANGE_START_ADDR, POINTER_ATTRIBUTE_RANGE_SIZE, POINTER_ATTRIBUTE_BUFFER_ID,
		POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, POINTER_ATTRIBUTE_CONTEXT, POINTER_ATTRIBUTE_DEVICE_POINTER,
	};
	void *into[] = {&a.managed, &a.memory, &a.ordinal, &a.start, &a.size, &a.id, &a.plain, &a.ctx, &a.dev};
	unsigned all = sizeof which / sizeof *which;
	// The last attribute needs a current context, which a goroutine's thread lacks.
	a.rc = ferry_cu.cuPointerGetAttributes(all - 1, which, into, addr);
	if (a.managed || a.memory == MEMORYTYPE_DEVICE) a.dev = addr;
	else if (a.rc == 0 && a.ctx) a.rc = IN(a.ctx, cuPointerGetAttributes(all, which, into, addr));
	return a;
}
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu/driver"
)

// library is the CUDA driver.
type library struct{}

var (
	bound atomic.Bool
	bind  = sync.OnceValue(func() error {
		if message := C.ferry_cuda_load(); message != nil {
			return errors.New(C.GoString(message))
		}
		bound.Store(true)
		return nil
	})
	start = sync.OnceValue(initialize)
)

func initialize() error {
	err := bind()
	if err != nil && strings.HasPrefix(err.Error(), "libcuda.so.1: cannot open") {
		return driver.Absent{Why: err}
	}
	rc := C.init() // even a driver that is too old tells whether there is a GPU
	if rc == C.ERROR_STUB_LIBRARY {
		err = errors.New("libcuda.so.1 is the toolkit's stub: take its folder off LD_LIBRARY_PATH")
		if _, missing := os.Stat("/dev/nvidiactl"); missing != nil { // so it hides no driver
			return driver.Absent{Why: err}
		}
	}
	if err == nil {
		err = check("cuInit", rc)
	}
	if rc == C.ERROR_NO_DEVICE {
		return driver.Absent{Why: err}
	}
	return err
}

// Load loads and initialises the driver. Its error holds a driver.Absent, unless there is a driver that fails.
func Load() (driver.Driver, error) {
	if err := start(); err != nil {
		return nil, fault.New(fault.ErrNoGPU, "no GPU: %w", err)
	}
	return library{}, nil
}

// Resident returns the driver if some part of the process has loaded it, and
// otherwise nil. It initialises nothing, and is cheap enough for every view.
func Resident() driver.Driver {
	if bound.Load() || C.ferry_cuda_resident() != 0 && bind() == nil {
		return library{}
	}
	return nil
}

// Current returns the context of the calling thread, or 0. It is for a goroutine that C has called.
func Current() uintptr {
	if Resident() == nil {
		return 0
	}
	return uintptr(C.context_current())
}

func check(call string, rc C.int) error {
	if rc == 0 {
		return nil
	}
	err := fmt.Errorf("%s: %s (%s, %d)", call, C.GoString(C.error_text(rc)), C.GoString(C.error_name(rc)), rc)
	if rc == C.ERROR_OUT_OF_MEMORY {
		return fault.New(fault.ErrNoMemory, "%w", err)
	}
	return err
}

func value(call string, r C.result) (uintptr, error) { return uintptr(r.value), check(call, r.rc) }

func (library) Count() (int, error) {
	var n C.int
	err := check("cuDeviceGetCount", C.device_count(&n))
	return int(n), err
}

func (library) Open(ordinal int) (driver.Context, error) {
	c := &context{primary: true}
	if err := check("cuDeviceGet", C.device_get(&c.dev, C.int(ordinal))); err != nil {
		return nil, err
	}
	if err := check("cuDevicePrimaryCtxRetain", C.retain(&c.ctx, c.dev)); err != nil {
		return nil, err
	}
	return c, nil
}

func (library) Adopt(handle uintptr) (driver.Context, error) {
	c := &context{ctx: C.handle(handle)}
	if err := check("cuCtxGetDevice", C.context_device(c.ctx, &c.dev)); err != nil {
		return nil, err
	}
	return c, nil
}

func (l library) Classify(addr uintptr) (driver.Allocation, error) {
	a := C.classify(C.handle(addr))
	if a.rc != 0 && !l.running() {
		return driver.Allocation{}, nil // such a driver has allocated nothing
	}
	found := driver.Allocation{
		Start: uintptr(a.start), Size: int(a.size), Ordinal: int(a.ordinal),
		Context: uintptr(a.ctx), ID: uint64(a.id), Dev: uintptr(a.dev),
	}
	switch {
	case a.managed != 0: // first, because the memory type does not show it
		found.Memory = driver.Managed
	case a.memory == C.MEMORYTYPE_DEVICE:
		found.Memory, found.Mapped = driver.Device, a.plain == 0
	case a.memory == C.MEMORYTYPE_HOST:
		found.Memory = driver.Pinned
	}
	return found, check("cuPointerGetAttributes", a.rc)
}

// running reports whether the driver was initialised and found a GPU.
func (library) running() bool {
	var n C.int
	return C.device_count(&n) == 0 && n > 0
}

// context is a CUcontext.
type context struct {
	ctx     C.handle
	dev     C.int
	primary bool
}

func (c *context) Info() driver.Info {
	var name [256]C.char
	C.device_name(&name[0], C.int(len(name)-1), c.dev) // a failure leaves the name empty
	id := C.device_uuid(c.dev)
	return driver.Info{
		UUID:    *(*[16]byte)(unsafe.Pointer(&id)),
		Handle:  uintptr(c.ctx),
		ID:      uint64(C.context_id(c.ctx)),
		Ordinal: int(c.dev),
		Primary: c.primary || C.is_primary(c.ctx, c.dev) != 0,
		Name:    C.GoString(&name[0]),
		Push:    uintptr(C.push_address()),
		Pop:     uintptr(C.pop_address()),

		Multiprocessors: int(C.multiprocessors(c.dev)),
	}
}

func (c *context) Sync() error { return check("cuCtxSynchronize", C.context_sync(c.ctx)) }

func (c *context) EnablePeer(peer driver.Context) error {
	other, ok := peer.(*context)
	if !ok {
		return errors.New("the peer's context belongs to another driver")
	}
	if rc := C.enable_peer(c.ctx, other.ctx); rc != C.ERROR_PEER_ACCESS_ALREADY_ENABLED {
		return check("cuCtxEnablePeerAccess", rc)
	}
	return nil
}

func (c *context) Close() error {
	if !c.primary {
		return nil
	}
	return check("cuDevicePrimaryCtxRelease", C.release(c.dev))
}
