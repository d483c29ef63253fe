// The description of a launch. program.go holds the same structs for the host.
#pragma once

#include <stdint.h>

constexpr int kThreads = 256;       // threads in a block
constexpr int kUnroll = 4;          // units that a thread moves
constexpr int kTileBytes = 16384;   // what a block transposes
constexpr int kTransposeBytes = 24576;  // the shared memory for that, as rows have at least two units
constexpr int kInlineWords = 254;   // keeps the arguments of a launch at 2 KiB

// One digit of a unit's number. magic turns the division by extent into a product.
struct Dim {
  uint64_t extent, magic;
  int64_t stride;
};

enum Lookup : uint8_t { kAffine, kList32, kList64, kRuns };

// A Walk maps the number of a unit to its address. Its inner dims peel digits
// off the number; the lookup turns what is left into a slot; the outer dims peel
// digits off the slot; and what remains counts in steps of stride.
struct Walk {
  uint64_t base, first;
  int64_t stride;
  uint64_t list;   // lists: the slots. Runs: for each run, its slot less its first number
  uint64_t ends;   // runs: the number at which each run ends
  uint32_t runs;
  uint8_t lookup, inner, outer, zero;  // with no padding, equal programs have equal bytes
};

// How a kernel treats a segment. Only a task's takes every sort.
enum Mode : uint8_t { kPlain, kTransposed, kShared, kNarrowing, kWidening, kPut, kGet };

// A Segment combines units of width bytes from src into dst.
struct Segment {
  uint64_t end_block;  // the blocks before this one serve this segment or an earlier one
  uint64_t units;
  uint64_t fold;       // if dst's list is sorted and repeats slots: the units in an item
  uint32_t dims;       // the word at which dst's dims start; src's follow them
  uint8_t width, op, kind, mode;
  Walk dst, src;
};

// A Program is its segments followed by their dims, in words or, if too long for that, at table.
struct Program {
  const uint64_t* table;
  uint64_t segments;
  uint64_t words[kInlineWords];
};

static_assert(sizeof(Dim) == 24 && sizeof(Walk) == 48 && sizeof(Segment) == 128 && sizeof(Program) == 2048, "");

// What one block does: the units of a segment from first on.
struct Tile {
  const Segment* segment;
  const Dim *dst_dims, *src_dims;
  uint64_t first;
};

__device__ __forceinline__ Tile find_tile(const uint64_t* words, uint32_t count, uint32_t number) {
  const Segment* segments = reinterpret_cast<const Segment*>(words);
  uint32_t lo = 0, hi = count - 1;
  while (lo < hi) {
    uint32_t mid = (lo + hi) / 2;
    if (segments[mid].end_block > number) hi = mid; else lo = mid + 1;
  }
  const Segment* s = segments + lo;
  const Dim* dims = reinterpret_cast<const Dim*>(words + s->dims);
  uint64_t block = number - (lo ? s[-1].end_block : 0);
  return {s, dims, dims + s->dst.inner + s->dst.outer, block * (kThreads * kUnroll)};
}

template <int N>
__device__ __forceinline__ void peel(const Dim* dims, int count, uint64_t (&number)[N], uint64_t (&address)[N]) {
#pragma unroll 1
  for (int d = 0; d < count; d++) {
    const Dim dim = dims[d];
    const int shift = 63 - __clzll(dim.extent - 1);
#pragma unroll
    for (int i = 0; i < N; i++) {
      uint64_t rest = __umul64hi(number[i], dim.magic) >> shift;
      address[i] += (number[i] - rest * dim.extent) * dim.stride;
      number[i] = rest;
    }
  }
}

// Searches the runs for N numbers in step, so that their loads overlap.
template <int N>
__device__ __forceinline__ void find_runs(const Walk& walk, uint64_t (&number)[N]) {
  const uint64_t* ends = reinterpret_cast<const uint64_t*>(walk.ends);
  uint32_t run[N] = {};
#pragma unroll 1
  for (uint32_t left = walk.runs; left > 1; left -= left / 2) {
#pragma unroll
    for (int i = 0; i < N; i++) {
      if (__ldg(ends + run[i] + left / 2 - 1) <= number[i]) run[i] += left / 2;
    }
  }
#pragma unroll
  for (int i = 0; i < N; i++) number[i] += __ldg(reinterpret_cast<const uint64_t*>(walk.list) + run[i]);
}

// Finds the addresses of N units of a segment.
template <int N>
__device__ __forceinline__ void locate(const Walk& walk, const Dim* dims, const uint64_t (&unit)[N], uint64_t (&address)[N]) {
  uint64_t number[N];
#pragma unroll
  for (int i = 0; i < N; i++) number[i] = walk.first + unit[i], address[i] = walk.base;
  peel(dims, walk.inner, number, address);
  if (walk.lookup == kList32) {
#pragma unroll
    for (int i = 0; i < N; i++) number[i] = __ldg(reinterpret_cast<const uint32_t*>(walk.list) + number[i]);
  } else if (walk.lookup == kList64) {
#pragma unroll
    for (int i = 0; i < N; i++) number[i] = __ldg(reinterpret_cast<const uint64_t*>(walk.list) + number[i]);
  } else if (walk.lookup == kRuns) {
    find_runs(walk, number);
  }
  peel(dims + walk.inner, walk.outer, number, address);
#pragma unroll
  for (int i = 0; i < N; i++) address[i] += number[i] * walk.stride;
}

// Tells the compiler that an address is in global memory.
template <typename T>
__device__ __forceinline__ T* global(uint64_t address) {
#ifdef FERRY_LATE_CVTA  // tells only the assembler: with the intrinsic, nvcc 12.1 never finishes task.cu
  T* pointer;
  asm("cvta.global.u64 %0, %1;" : "=l"(pointer) : "l"(address));
  return pointer;
#else
  return static_cast<T*>(__cvta_global_to_generic(address));
#endif
}
