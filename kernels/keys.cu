// Kernels that build plans from index lists without taking them off the GPU.
// Every parameter is 64 bits wide, and blocks have kThreads threads.
#include <stdint.h>

constexpr int kThreads = 256, kWarp = 32, kWarps = kThreads / kWarp;
constexpr unsigned kAllLanes = 0xffffffff;
constexpr int kTile = 2048;    // keys that a block scans, and that a warp counts and places
constexpr int kBuckets = 256;  // of one pass of the radix sort

__device__ __forceinline__ int64_t thread_index() { return blockIdx.x * int64_t(kThreads) + threadIdx.x; }

extern "C" __global__ void ferry_widen(int64_t* out, const int32_t* in, int64_t n) {
  if (int64_t i = thread_index(); i < n) out[i] = in[i];
}

extern "C" __global__ void ferry_subtract(int64_t* a, const int64_t* b, int64_t n) {
  if (int64_t i = thread_index(); i < n) a[i] -= b[i];
}

// Raises the three zeroed words of report: to n less the first position whose key is
// outside [lo, hi), to hi less the least other key, and to the greatest less lo.
// Positions where mask, if not null, is negative do not count.
extern "C" __global__ void ferry_survey(unsigned long long* report, const int64_t* keys, const int64_t* mask,
                                        int64_t n, int64_t lo, int64_t hi) {
  unsigned long long found[3] = {};
  for (int64_t i = thread_index(); i < n; i += gridDim.x * int64_t(kThreads)) {
    if (mask && mask[i] < 0) continue;
    if (const int64_t key = keys[i]; key < lo || key >= hi) {
      found[0] = max(found[0], (unsigned long long)(n - i));
    } else {
      found[1] = max(found[1], (unsigned long long)hi - key);
      found[2] = max(found[2], (unsigned long long)key - lo);
    }
  }
#pragma unroll
  for (int w = 0; w < 3; w++) {
    for (int apart = kWarp / 2; apart > 0; apart /= 2) found[w] = max(found[w], __shfl_xor_sync(kAllLanes, found[w], apart));
    if (threadIdx.x % kWarp == 0 && found[w]) atomicMax(report + w, found[w]);
  }
}

// Replaces each tile of x by its exclusive sums, and writes its total to totals.
extern "C" __global__ void ferry_scan_tiles(int64_t* x, int64_t* totals, int64_t n) {
  __shared__ int64_t of_warp[kWarps];
  const int lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp;
  int64_t carry = 0;
  for (int step = 0; step < kTile; step += kThreads) {
    const int64_t i = blockIdx.x * int64_t(kTile) + step + threadIdx.x;
    const int64_t value = i < n ? x[i] : 0;
    int64_t sum = value;
    for (int apart = 1; apart < kWarp; apart *= 2) {
      const int64_t below = __shfl_up_sync(kAllLanes, sum, apart);
      if (lane >= apart) sum += below;
    }
    if (lane == kWarp - 1) of_warp[warp] = sum;
    __syncthreads();
    for (int w = 0; w < kWarps; w++) {
      if (w == warp && i < n) x[i] = carry + sum - value;
      carry += of_warp[w];
    }
    __syncthreads();
  }
  if (threadIdx.x == 0) totals[blockIdx.x] = carry;
}

extern "C" __global__ void ferry_scan_add(int64_t* x, const int64_t* before, int64_t n) {
  if (int64_t i = thread_index(); i < n) x[i] += before[i / kTile];
}

// Keys outside [0, limit) sort last, as limit.
__device__ __forceinline__ int64_t clamp(int64_t key, int64_t limit) { return min(uint64_t(key), uint64_t(limit)); }

// One pass of a stable radix sort. A warp takes a tile in order, 32 keys at a time,
// and keeps in next where each bucket goes on. table has a row of tiles for each bucket.
template <bool kPlace>
__device__ __forceinline__ void radix_pass(int64_t* table, const int64_t* keys, int64_t n, int64_t limit, int shift, int buckets,
                                           int64_t* keys_out, int64_t* order_out, const int64_t* order) {
  __shared__ int64_t of_warp[kWarps][kBuckets];
  int64_t* next = of_warp[threadIdx.x / kWarp];
  const int lane = threadIdx.x % kWarp;
  const int64_t tile = thread_index() / kWarp, tiles = (n + kTile - 1) / kTile;
  if (tile >= tiles) return;
  for (int b = lane; b < buckets; b += kWarp) next[b] = kPlace ? table[b * tiles + tile] : 0;
  __syncwarp();
  for (int64_t first = tile * kTile; first < min(n, (tile + 1) * kTile); first += kWarp) {
    const int64_t i = first + lane, key = i < n ? clamp(keys[i], limit) : 0;
    const int bucket = i < n ? key >> shift & (kBuckets - 1) : kBuckets;
    const unsigned alike = __match_any_sync(kAllLanes, bucket);
    const int ahead = __popc(alike & ((1u << lane) - 1));
    const int64_t at = i < n ? next[bucket] + ahead : 0;
    __syncwarp();
    if (i < n && ahead == 0) next[bucket] = at + __popc(alike);
    __syncwarp();
    if (kPlace && i < n) keys_out[at] = key, order_out[at] = order ? order[i] : i;
  }
  for (int b = lane; !kPlace && b < buckets; b += kWarp) table[b * tiles + tile] = next[b];
}

extern "C" __global__ void ferry_count(int64_t* table, const int64_t* keys, int64_t n, int64_t limit, int64_t shift, int64_t buckets) {
  radix_pass<false>(table, keys, n, limit, shift, buckets, nullptr, nullptr, nullptr);
}

// Places the keys by the scanned table, each with its element of order or, if that is null, its position.
extern "C" __global__ void ferry_place(int64_t* table, const int64_t* keys, int64_t n, int64_t limit, int64_t shift, int64_t buckets,
                                       int64_t* keys_out, int64_t* order_out, const int64_t* order) {
  radix_pass<true>(table, keys, n, limit, shift, buckets, keys_out, order_out, order);
}

// Writes four words for each sorted key below limit: where its group begins and
// ends, and the group's first and last elements of order.
extern "C" __global__ void ferry_bounds(int64_t* groups, const int64_t* keys, const int64_t* order, int64_t n, int64_t limit) {
  const int64_t i = thread_index();
  if (i >= n || keys[i] >= limit) return;
  int64_t* group = groups + 4 * keys[i];
  if (i == 0 || keys[i - 1] != keys[i]) group[0] = i, group[2] = order[i];
  if (i == n - 1 || keys[i + 1] != keys[i]) group[1] = i + 1, group[3] = order[i];
}
