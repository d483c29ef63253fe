// The part of the CUDA driver API that Ferry uses, declared here so that the
// build needs no CUDA toolkit. Handles are pointer-sized integers.
#ifndef FERRY_CUDA_API_H
#define FERRY_CUDA_API_H

#include <stddef.h>
#include <stdint.h>

typedef uintptr_t handle;
typedef struct { char bytes[64]; } ipc_handle;
typedef struct { unsigned char bytes[16]; } gpu_uuid;

typedef struct { int operation; handle address; uint64_t value; unsigned flags; uint64_t rest[2]; } mem_op;
typedef struct { unsigned bx, by, bz, tx, ty, tz, shared; } grid;
typedef struct { handle function; grid shape; void **arguments, **extra; handle kernel, ctx; } kernel_node;

// Each entry is a symbol, with its version, and its parameters. All return a CUresult.
#define FERRY_CUDA_REQUIRED(X) \
  X(cuInit, unsigned) \
  X(cuGetErrorName, int, const char **) \
  X(cuGetErrorString, int, const char **) \
  X(cuDeviceGetCount, int *) \
  X(cuDeviceGet, int *, int) \
  X(cuDeviceGetName, char *, int, int) \
  X(cuDeviceGetAttribute, int *, int, int) \
  X(cuDeviceGetUuid_v2, gpu_uuid *, int) \
  X(cuDeviceTotalMem_v2, size_t *, int) \
  X(cuDriverGetVersion, int *) \
  X(cuDevicePrimaryCtxRetain, handle *, int) \
  X(cuDevicePrimaryCtxGetState, int, unsigned *, int *) \
  X(cuDevicePrimaryCtxRelease_v2, int) \
  X(cuCtxPushCurrent_v2, handle) \
  X(cuCtxPopCurrent_v2, handle *) \
  X(cuCtxGetCurrent, handle *) \
  X(cuCtxGetDevice, int *) \
  X(cuCtxSynchronize, void) \
  X(cuCtxEnablePeerAccess, handle, unsigned) \
  X(cuCtxGetStreamPriorityRange, int *, int *) \
  X(cuPointerGetAttributes, unsigned, int *, void **, handle) \
  X(cuMemGetInfo_v2, size_t *, size_t *) \
  X(cuMemAlloc_v2, handle *, size_t) \
  X(cuMemFree_v2, handle) \
  X(cuMemHostAlloc, void **, size_t, unsigned) \
  X(cuMemFreeHost, void *) \
  X(cuMemHostRegister_v2, void *, size_t, unsigned) \
  X(cuMemHostUnregister, void *) \
  X(cuMemHostGetDevicePointer_v2, handle *, void *, unsigned) \
  X(cuIpcGetMemHandle, ipc_handle *, handle) \
  X(cuIpcOpenMemHandle_v2, handle *, ipc_handle, unsigned) \
  X(cuIpcCloseMemHandle, handle) \
  X(cuStreamCreateWithPriority, handle *, unsigned, int) \
  X(cuStreamGetCtx, handle, handle *) \
  X(cuStreamDestroy_v2, handle) \
  X(cuStreamQuery, handle) \
  X(cuStreamWaitEvent, handle, handle, unsigned) \
  X(cuStreamBatchMemOp_v2, handle, unsigned, void *, unsigned) \
  X(cuStreamBeginCapture_v2, handle, int) \
  X(cuStreamEndCapture, handle, handle *) \
  X(cuStreamIsCapturing, handle, int *) \
  X(cuStreamGetCaptureInfo_v2, handle, int *, uint64_t *, handle *, void *, size_t *) \
  X(cuThreadExchangeStreamCaptureMode, int *) \
  X(cuUserObjectCreate, handle *, void *, handle, unsigned, unsigned) \
  X(cuUserObjectRelease, handle, unsigned) \
  X(cuGraphRetainUserObject, handle, handle, unsigned, unsigned) \
  X(cuGraphCreate, handle *, unsigned) \
  X(cuGraphGetNodes, handle, handle *, size_t *) \
  X(cuGraphAddChildGraphNode, handle *, handle, const handle *, size_t, handle) \
  X(cuGraphAddKernelNode_v2, handle *, handle, const handle *, size_t, const kernel_node *) \
  X(cuGraphDestroy, handle) \
  X(cuGraphInstantiateWithFlags, handle *, handle, unsigned long long) \
  X(cuGraphLaunch, handle, handle) \
  X(cuGraphExecDestroy, handle) \
  X(cuEventCreate, handle *, unsigned) \
  X(cuEventDestroy_v2, handle) \
  X(cuEventRecord, handle, handle) \
  X(cuEventQuery, handle) \
  X(cuEventElapsedTime, float *, handle, handle) \
  X(cuMemcpyAsync, handle, handle, size_t, handle) \
  X(cuMemcpyHtoDAsync_v2, handle, const void *, size_t, handle) \
  X(cuMemsetD8Async, handle, unsigned char, size_t, handle) \
  X(cuModuleLoadDataEx, handle *, const void *, unsigned, int *, void **) \
  X(cuModuleUnload, handle) \
  X(cuModuleGetFunction, handle *, handle, const char *) \
  X(cuFuncSetAttribute, handle, int, int) \
  X(cuLaunchKernel, handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, handle, void **, void **)

// Ferry does without the first. Only tests call the others, in foreign.go.
#define FERRY_CUDA_OPTIONAL(X) \
  X(cuCtxGetId, handle, unsigned long long *) \
  X(cuMemAllocManaged, handle *, size_t, unsigned) \
  X(cuMemAllocAsync, handle *, size_t, handle) \
  X(cuCtxCreate_v2, handle *, unsigned, int) \
  X(cuCtxDestroy_v2, handle)

// Each entry is a constant of cuda.h, less its prefix, and its value.
#define FERRY_CUDA_CONSTANTS(X) \
  X(CUDA_, ERROR_INVALID_VALUE, 1) \
  X(CUDA_, ERROR_OUT_OF_MEMORY, 2) \
  X(CUDA_, ERROR_STUB_LIBRARY, 34) \
  X(CUDA_, ERROR_NO_DEVICE, 100) \
  X(CUDA_, ERROR_NOT_FOUND, 500) \
  X(CUDA_, ERROR_NOT_READY, 600) \
  X(CUDA_, ERROR_PEER_ACCESS_ALREADY_ENABLED, 704) \
  X(CU_, DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) \
  X(CU_, DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76) \
  X(CU_, POINTER_ATTRIBUTE_CONTEXT, 1) \
  X(CU_, POINTER_ATTRIBUTE_MEMORY_TYPE, 2) \
  X(CU_, POINTER_ATTRIBUTE_DEVICE_POINTER, 3) \
  X(CU_, POINTER_ATTRIBUTE_BUFFER_ID, 7) \
  X(CU_, POINTER_ATTRIBUTE_IS_MANAGED, 8) \
  X(CU_, POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9) \
  X(CU_, POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, 10) \
  X(CU_, POINTER_ATTRIBUTE_RANGE_START_ADDR, 11) \
  X(CU_, POINTER_ATTRIBUTE_RANGE_SIZE, 12) \
  X(CU_, MEMORYTYPE_HOST, 1) \
  X(CU_, MEMORYTYPE_DEVICE, 2) \
  X(CU_, MEM_ATTACH_GLOBAL, 1) \
  X(CU_, MEMHOSTALLOC_PORTABLE, 1) \
  X(CU_, MEMHOSTALLOC_DEVICEMAP, 2) \
  X(CU_, MEMHOSTREGISTER_PORTABLE, 1) \
  X(CU_, MEMHOSTREGISTER_DEVICEMAP, 2) \
  X(CU_, IPC_MEM_LAZY_ENABLE_PEER_ACCESS, 1) \
  X(CU_, STREAM_NON_BLOCKING, 1) \
  X(CU_, STREAM_MEM_OP_WRITE_VALUE_32, 2) \
  X(CU_, STREAM_MEM_OP_WAIT_VALUE_64, 4) \
  X(CU_, STREAM_WAIT_VALUE_GEQ, 0) \
  X(CU_, STREAM_CAPTURE_MODE_GLOBAL, 0) \
  X(CU_, STREAM_CAPTURE_MODE_RELAXED, 2) \
  X(CU_, STREAM_CAPTURE_STATUS_NONE, 0) \
  X(CU_, USER_OBJECT_NO_DESTRUCTOR_SYNC, 1) \
  X(CU_, DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16) \
  X(CU_, EVENT_DISABLE_TIMING, 2) \
  X(CU_, FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8) \
  X(CU_, JIT_ERROR_LOG_BUFFER, 5) \
  X(CU_, JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6) \
  X(CU_, LAUNCH_PARAM_END_AS_INT, 0) \
  X(CU_, LAUNCH_PARAM_BUFFER_POINTER_AS_INT, 1) \
  X(CU_, LAUNCH_PARAM_BUFFER_SIZE_AS_INT, 2)

#define FERRY_ENUMERATE(prefix, name, value) name = value,
enum { FERRY_CUDA_CONSTANTS(FERRY_ENUMERATE) };

#define FERRY_DECLARE(name, ...) int (*name)(__VA_ARGS__);
struct ferry_cuda {
  FERRY_CUDA_REQUIRED(FERRY_DECLARE)
  FERRY_CUDA_OPTIONAL(FERRY_DECLARE)
};
extern struct ferry_cuda ferry_cu;

// ferry_cuda_load fills ferry_cu. It returns NULL, or what went wrong.
const char *ferry_cuda_load(void);
// ferry_cuda_resident reports whether anyone has loaded the driver into this process.
int ferry_cuda_resident(void);

// A result goes back by value, so that no Go variable escapes to the heap.
typedef struct { int rc; handle value; } result;

// IN evaluates call with ctx current, within one C call because goroutines move
// between threads, and leaves the thread's own context as it was.
#define IN(ctx, call) ({ \
  int rc_ = ferry_cu.cuCtxPushCurrent_v2(ctx); \
  if (rc_ == 0) { handle popped_; rc_ = ferry_cu.call; ferry_cu.cuCtxPopCurrent_v2(&popped_); } \
  rc_; })

#endif
