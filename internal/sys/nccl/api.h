// The part of NCCL's API that Ferry calls. The tests hold it to the real header.
#ifndef FERRY_NCCL_API_H
#define FERRY_NCCL_API_H

#include <stddef.h>
#include <stdint.h>

typedef uintptr_t nccl_handle;
typedef struct { char bytes[128]; } nccl_id;

// The configuration as of NCCL 2.17. It starts with its size and version, so later libraries take it too.
typedef struct {
  size_t size;
  unsigned magic, version;
  int blocking, cluster_size, min_blocks, max_blocks;
  const char *network;
} nccl_config;

#define FERRY_NCCL_FUNCTIONS(X) \
  X(int, ncclGetVersion, int *) \
  X(int, ncclGetUniqueId, nccl_id *) \
  X(int, ncclCommInitRankConfig, nccl_handle *, int, nccl_id, int, nccl_config *) \
  X(int, ncclCommGetAsyncError, nccl_handle, int *) \
  X(int, ncclCommCount, nccl_handle, int *) \
  X(int, ncclCommAbort, nccl_handle) \
  X(int, ncclGroupStart, void) \
  X(int, ncclGroupEnd, void) \
  X(int, ncclSend, const void *, size_t, int, int, nccl_handle, nccl_handle) \
  X(int, ncclRecv, void *, size_t, int, int, nccl_handle, nccl_handle) \
  X(const char *, ncclGetErrorString, int) \
  X(const char *, ncclGetLastError, nccl_handle)

enum { FERRY_NCCL_IN_PROGRESS = 7, FERRY_NCCL_BYTE = 1, FERRY_NCCL_OLDEST = 21800, FERRY_NCCL_CONFIG_VERSION = 21700 };
#define FERRY_NCCL_MAGIC 0xcafebeef
#define FERRY_NCCL_UNSET (-0x7fffffff - 1)

#endif
