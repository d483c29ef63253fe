// A stand-in for libcuda.so.1, which is enough to open a GPU and make streams. It has STAND_IN_GPUS
// of them, or four, and its cuInit returns STAND_IN_INIT. A context is its GPU's number plus one.
#include <stdlib.h>

#include "api.h"

static int setting(const char *name, int otherwise) { return getenv(name) ? atoi(getenv(name)) : otherwise; }

static __thread handle contexts[8];
static __thread int depth;

// The GPU of the thread's current context, or -1.
int stand_in_current_gpu(void) { return depth ? (int)contexts[depth - 1] - 1 : -1; }

int cuInit(unsigned flags) { return setting("STAND_IN_INIT", 0); }
int cuGetErrorName(int rc, const char **name) { return *name = "CUDA_ERROR", 0; }
int cuGetErrorString(int rc, const char **text) { return *text = "the stand-in fails", 0; }
int cuDeviceGetCount(int *count) { return *count = setting("STAND_IN_GPUS", 4), 0; }
int cuDeviceGet(int *gpu, int ordinal) { return *gpu = ordinal, 0; }
int cuDeviceGetUuid_v2(gpu_uuid *id, int gpu) { return id->bytes[0] = gpu + 1, 0; }
int cuDevicePrimaryCtxRetain(handle *context, int gpu) { return *context = gpu + 1, 0; }
int cuCtxPushCurrent_v2(handle context) { return contexts[depth++] = context, 0; }
int cuCtxPopCurrent_v2(handle *context) { return *context = contexts[--depth], 0; }
int cuMemHostAlloc(void **memory, size_t size, unsigned flags) { return *memory = calloc(1, size), 0; }
