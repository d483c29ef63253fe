//go:build linux && cgo

package nccl

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "api.h"

#define DECLARE(result, name, ...) result (*name)(__VA_ARGS__);
static struct { FERRY_NCCL_FUNCTIONS(DECLARE) } nccl;

// The loader answers a soname with the copy that the process has, wherever that came from.
static const char *load(const char *file, int *version) {
	static char message[512];
	void *lib = dlopen(file, RTLD_NOW | RTLD_LOCAL);
	if (!lib) {
		snprintf(message, sizeof message, "%s", dlerror());
		return message;
	}
#define FIND(result, name, ...) if (!(*(void **)&nccl.name = dlsym(lib, #name))) return "the library lacks " #name ", so it is not NCCL 2.18 or later";
	FERRY_NCCL_FUNCTIONS(FIND)
	nccl.ncclGetVersion(version);
	return NULL;
}

typedef struct { nccl_handle ctx, push, pop; } context;

// IN evaluates call with a context current, and leaves the thread's own as it was.
#define IN(c, call) ({ \
	int pushed_ = ((int (*)(nccl_handle))c.push)(c.ctx) == 0, rc_ = call; \
	nccl_handle popped_; \
	if (pushed_) ((int (*)(nccl_handle *))c.pop)(&popped_); \
	rc_; })

static int new_id(nccl_id *id) { return nccl.ncclGetUniqueId(id); }
static const char *error_text(int rc) { return nccl.ncclGetErrorString(rc); }
static const char *last_warning(void) { return nccl.ncclGetLastError(0); }
static int count(nccl_handle comm) { int ranks; return nccl.ncclCommCount(comm, &ranks); }
static int abort_comm(context c, nccl_handle comm) { return IN(c, nccl.ncclCommAbort(comm)); }

static int join(context c, nccl_handle *comm, nccl_id *id, int rank, int size) {
	nccl_config config = {sizeof config, FERRY_NCCL_MAGIC, FERRY_NCCL_CONFIG_VERSION, 0, FERRY_NCCL_UNSET, FERRY_NCCL_UNSET, FERRY_NCCL_UNSET};
	return IN(c, nccl.ncclCommInitRankConfig(comm, size, *id, rank, &config));
}

static int state(nccl_handle comm) {
	int state = 0, rc = nccl.ncclCommGetAsyncError(comm, &state);
	return rc ? rc : state;
}

typedef struct { uintptr_t addr; intptr_t bytes, peer; _Bool sends; } transfer;

static int whole_group(nccl_handle comm, nccl_handle stream, const transfer *t, int n) {
	int rc = nccl.ncclGroupStart();
	if (rc) return rc;
	for (; n > 0 && (rc == 0 || rc == FERRY_NCCL_IN_PROGRESS); n--, t++) {
		if (t->sends) rc = nccl.ncclSend((void *)t->addr, t->bytes, FERRY_NCCL_BYTE, t->peer, comm, stream);
		else rc = nccl.ncclRecv((void *)t->addr, t->bytes, FERRY_NCCL_BYTE, t->peer, comm, stream);
	}
	int ended = nccl.ncclGroupEnd();
	return rc && rc != FERRY_NCCL_IN_PROGRESS ? rc : ended;
}

static int group(context c, nccl_handle comm, nccl_handle stream, const transfer *t, int n) { return IN(c, whole_group(comm, stream, t, n)); }
*/
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"unsafe"

	"github.com/ferrycomm/ferry/internal/gpu/driver"
)

// library holds its version, as NCCL numbers it.
type library int

var load = sync.OnceValues(func() (driver.NCCL, error) {
	file := C.CString(cmp.Or(os.Getenv(Variable), "libnccl.so.2"))
	defer C.free(unsafe.Pointer(file))
	var version C.int
	if message := C.load(file, &version); message != nil {
		return nil, errors.New(C.GoString(message))
	}
	if version < C.FERRY_NCCL_OLDEST {
		return nil, fmt.Errorf("the library is NCCL %s, but 2.18 or later is needed", library(version).Version())
	}
	return library(version), nil
})

// Load returns the process's NCCL.
func Load() (driver.NCCL, error) { return load() }

func (l library) Version() string { return fmt.Sprintf("%d.%d.%d", l/10000, l/100%100, l%100) }

// check adds NCCL's latest warning, which says more than its codes do.
func check(call string, rc C.int) error {
	if rc == 0 || rc == C.FERRY_NCCL_IN_PROGRESS {
		return nil
	}
	text, _, _ := strings.Cut(C.GoString(C.error_text(rc)), " (")
	if warning := strings.TrimSpace(C.GoString(C.last_warning())); warning != "" {
		text += ": " + warning
	}
	return fmt.Errorf("%s: %s", call, text)
}

func (library) NewID() (id driver.NCCLID, err error) {
	err = check("ncclGetUniqueId", C.new_id((*C.nccl_id)(unsafe.Pointer(&id))))
	return id, err
}

type comm struct {
	in C.context
	// handle is in the C heap, as NCCL's own thread may write it after the call has returned.
	handle *C.nccl_handle
}

func (library) Join(on driver.Context, id driver.NCCLID, rank, size int) (driver.NCCLComm, error) {
	info := on.Info()
	c := comm{C.context{C.nccl_handle(info.Handle), C.nccl_handle(info.Push), C.nccl_handle(info.Pop)}, (*C.nccl_handle)(C.calloc(1, C.sizeof_nccl_handle))}
	if err := check("ncclCommInitRankConfig", C.join(c.in, c.handle, (*C.nccl_id)(unsafe.Pointer(&id)), C.int(rank), C.int(size))); err != nil {
		return nil, errors.Join(err, c.Abort())
	}
	return c, nil
}

func (c comm) Group(stream uintptr, transfers []driver.Transfer) error {
	first := (*C.transfer)(unsafe.Pointer(unsafe.SliceData(transfers)))
	return check("ncclGroupEnd", C.group(c.in, *c.handle, C.nccl_handle(stream), first, C.int(len(transfers))))
}

// A driver.Transfer is a transfer.
var _ [unsafe.Sizeof(driver.Transfer{})]byte = [C.sizeof_transfer]byte{}

func (c comm) Pending() (bool, error) {
	state := C.state(*c.handle)
	return state == C.FERRY_NCCL_IN_PROGRESS, check("NCCL", state)
}

// Finish asks a question, as each of those first completes the last call.
func (c comm) Finish() error { return check("ncclCommCount", C.count(*c.handle)) }

func (c comm) Abort() error {
	defer C.free(unsafe.Pointer(c.handle))
	return check("ncclCommAbort", C.abort_comm(c.in, *c.handle)) // which takes a null one
}
