// A stable radix sort of keys of one word. A pass is ferry_count, a scan of its
// table, and ferry_place; no block ever waits for another.
#pragma once

#include "keys.cuh"

constexpr int kRadixBits = 8, kBuckets = 1 << kRadixBits;
constexpr int kEach = 24, kRadixTile = kThreads * kEach;  // keys of a thread, and of a block
static_assert(kBuckets == kThreads, "a thread keeps the books of one bucket");

// Sets in the zeroed *report each bit in which the ordinals of two keys differ. The next words of report, as many as
// samples, are positions, and become the ordinals of the keys there.
extern "C" __global__ void ferry_differ(unsigned long long* report, const void* keys, int64_t n, int64_t kind, int64_t samples) {
  const Word word(kind);
  if (const int64_t i = thread_index(); i < samples) report[1 + i] = word.ordinal(word.load(keys, report[1 + i]));
  const uint64_t first = word.ordinal(word.load(keys, 0));
  unsigned long long found = 0;
#pragma unroll 4
  for (int64_t i = thread_index(); i < n; i += gridDim.x * int64_t(kThreads)) found |= word.ordinal(word.load(keys, i)) ^ first;
  for (int apart = kWarp / 2; apart > 0; apart /= 2) found |= __shfl_xor_sync(kAllLanes, found, apart);
  if (threadIdx.x % kWarp == 0 && found) atomicOr(report, found);
}

// A Digit is what one pass sorts by. Ordinals above limit count as limit.
struct Digit {
  Word word;
  uint64_t limit;
  int shift;

  __device__ unsigned of(uint64_t bits) const { return min(word.ordinal(bits), limit) >> shift & (kBuckets - 1); }
};

// Returns how many keys the block's tile has.
__device__ __forceinline__ int tile_length(int64_t n) { return min(n - blockIdx.x * int64_t(kRadixTile), int64_t(kRadixTile)); }

// Returns where in the tile a thread's j-th key is. A warp takes consecutive keys, a row of 32 at a time.
__device__ __forceinline__ int in_tile(int j) { return (threadIdx.x / kWarp * kEach + j) * kWarp + threadIdx.x % kWarp; }

template <typename T>
__device__ __forceinline__ void load_tile(uint64_t (&held)[kEach], const void* all, int length) {
  const T* mine = static_cast<const T*>(all) + blockIdx.x * int64_t(kRadixTile) + in_tile(0);
#pragma unroll
  for (int j = 0; j < kEach; j++) held[j] = in_tile(j) < length ? mine[j * kWarp] : 0;
}

__device__ __forceinline__ void load_keys(uint64_t (&held)[kEach], const void* keys, int length, Word word) {
  if (word.wide) load_tile<uint64_t>(held, keys, length); else load_tile<uint32_t>(held, keys, length);
}

// Counts the digits of each tile. table has a row of tiles for each of the first buckets, which are all that occur.
extern "C" __global__ void __launch_bounds__(kThreads)
    ferry_count(int64_t* table, const void* keys, int64_t n, int64_t kind, uint64_t limit, int64_t shift, int64_t buckets) {
  __shared__ unsigned counts[kBuckets];
  const Digit digit = {Word(kind), limit, int(shift)};
  const int length = tile_length(n);
  uint64_t held[kEach];
  load_keys(held, keys, length, digit.word);
  counts[threadIdx.x] = 0;
  __syncthreads();
#pragma unroll
  for (int j = 0; j < kEach; j++) {
    if (in_tile(j) < length) atomicAdd(counts + digit.of(held[j]), 1);
  }
  __syncthreads();
  if (threadIdx.x < buckets) table[threadIdx.x * int64_t(gridDim.x) + blockIdx.x] = counts[threadIdx.x];
}

// Returns the lanes that pass the same bucket. A vote on each bit is quicker than __match_any_sync, whose time
// grows with the number of distinct values.
__device__ __forceinline__ unsigned lanes_with(unsigned bucket) {
  unsigned alike = kAllLanes;
#pragma unroll
  for (int bit = 0; bit < kRadixBits; bit++) {
    const bool set = bucket & 1 << bit;
    const unsigned votes = __ballot_sync(kAllLanes, set);
    alike &= set ? votes : ~votes;
  }
  return alike;
}

// Places the keys by the scanned table. Unless order_out is null, each takes along its element of order or, if that
// is null, its position. Each order has a kind, kUint32 or kInt64. A block sorts its tile in shared memory first, so
// that it writes each bucket as one run; the longer those are, the faster memory takes them.
extern "C" __global__ void __launch_bounds__(kThreads, 2)
    ferry_place(const int64_t* table, const void* keys, int64_t n, int64_t kind, uint64_t limit, int64_t shift, int64_t buckets,
                void* keys_out, void* order_out, int64_t order_out_kind, const void* order, int64_t order_kind) {
  constexpr int kHalf = kRadixTile / 2;
  __shared__ uint64_t staged[kHalf];
  __shared__ uint8_t bucket_at[kRadixTile];
  __shared__ uint16_t ahead[kWarps][kBuckets];  // of a warp's keys in a bucket: their number, and later their place
  __shared__ int64_t to_global[kBuckets];       // what to add to a place in the tile
  __shared__ unsigned of_warp[kWarps];
  const Digit digit = {Word(kind), limit, int(shift)};
  const int lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp, length = tile_length(n);

  uint64_t held[kEach];
  load_keys(held, keys, length, digit.word);
  const int64_t start = threadIdx.x < buckets ? table[threadIdx.x * int64_t(gridDim.x) + blockIdx.x] : 0;
  for (int b = lane; b < kBuckets; b += kWarp) ahead[warp][b] = 0;
  __syncwarp();

  // Number each warp's keys within their buckets. What lies past the end goes last.
  unsigned place[kEach];
#pragma unroll
  for (int j = 0; j < kEach; j++) {
    const unsigned bucket = in_tile(j) < length ? digit.of(held[j]) : kBuckets - 1;
    const unsigned alike = lanes_with(bucket), before = ahead[warp][bucket] + __popc(alike & ((1u << lane) - 1));
    __syncwarp();
    if (alike >> lane == 1) ahead[warp][bucket] = before + 1;
    __syncwarp();
    place[j] = before << kRadixBits | bucket;
  }
  __syncthreads();

  unsigned total = 0;
  for (int w = 0; w < kWarps; w++) total += ahead[w][threadIdx.x];
  unsigned next = warp_sums(total);
  if (lane == kWarp - 1) of_warp[warp] = next;
  __syncthreads();
  next -= total;
  for (int w = 0; w < kWarps; w++) next += w < warp ? of_warp[w] : 0;
  to_global[threadIdx.x] = start - next;
  for (int w = 0; w < kWarps; w++) {
    const unsigned count = ahead[w][threadIdx.x];
    ahead[w][threadIdx.x] = next;
    next += count;
  }
  __syncthreads();

#pragma unroll
  for (int j = 0; j < kEach; j++) {
    const unsigned bucket = place[j] % kBuckets;
    place[j] = (place[j] >> kRadixBits) + ahead[warp][bucket];
    bucket_at[place[j]] = bucket;
  }

  // What the threads hold leaves a half of the tile at a time, since that is all that shared memory has room for.
  auto stage = [&](int first) {
    __syncthreads();
#pragma unroll
    for (int j = 0; j < kEach; j++) {
      if (place[j] - first < kHalf) staged[place[j] - first] = held[j];
    }
  };
  auto write = [&](int first, void* out, Word word) {
    __syncthreads();
#pragma unroll 4
    for (int i = first + threadIdx.x; i < min(length, first + kHalf); i += kThreads) {
      word.store(out, to_global[bucket_at[i]] + i, staged[i - first]);
    }
  };
  stage(0);
  write(0, keys_out, digit.word);
  stage(kHalf);
  if (order) {
    load_keys(held, order, length, Word(order_kind));  // in flight while the keys leave
  } else {
#pragma unroll
    for (int j = 0; j < kEach; j++) held[j] = blockIdx.x * int64_t(kRadixTile) + in_tile(j);
  }
  write(kHalf, keys_out, digit.word);
#pragma unroll 1
  for (int first = 0; order_out && first < kRadixTile; first += kHalf) {
    stage(first);
    write(first, order_out, Word(order_out_kind));
  }
}

constexpr int kReach = 16;

// Finishes the sort of keys that are in order but for the bits of their ordinals below shift. Each counts the neighbours
// that it must pass, up to kReach on each side. If a key must pass any, and has more neighbours than that which tie
// with it, *failed is set and the output is unspecified. The orders are those of ferry_place, but order_out is of kInt64.
extern "C" __global__ void ferry_settle(int64_t* failed, const void* keys, int64_t n, int64_t kind, int64_t shift, void* keys_out,
                                        int64_t* order_out, const void* order, int64_t order_kind) {
  const Word word(kind);
  const int64_t i = thread_index();
  if (i >= n) return;
  const uint64_t bits = word.load(keys, i), mine = word.ordinal(bits);
  const int64_t origin = order ? Word(order_kind).load(order, i) : i;
  int64_t place = i;
  bool passes = false, far = false;
#pragma unroll
  for (int side = -1; side <= 1; side += 2) {
#pragma unroll 1
    for (int64_t j = i + side; 0 <= j && j < n; j += side) {
      const uint64_t theirs = word.ordinal(word.load(keys, j));
      if ((theirs ^ mine) >> shift) break;
      if ((j - i) * side > kReach) {
        far = true;
        break;
      }
      if (side < 0 ? theirs > mine : theirs < mine) place += side, passes = true;
    }
  }
  if (passes && far) *failed = 1;
  word.store(keys_out, place, bits);
  if (order_out) order_out[place] = origin;
}
