// The kernels of tasks, which wait for their peers by themselves.
#define FERRY_LATE_CVTA  // see global
#include "signals.cuh"
#include "tiles.cuh"

constexpr int kStagedBytes = 16384;  // a table up to this size is read from shared memory
constexpr int kFoldRanks = 8;        // a warp for each
constexpr int kFoldElements = 32;    // that a block folds

// One launch of a round. Its table holds segments and their dims, and from the word flags on four lists:
// the flags that it signals and awaits before it moves its tiles, and those that it does after.
struct Round {
  Watch watch;
  uint64_t table;
  uint64_t arrivals;  // counts the blocks that have moved their tiles
  uint32_t bytes, segments, tiles, flags;
  uint32_t first_signals, first_waits, last_signals, last_waits;
};

// A small reduction of contiguous vectors. If me is a rank, the other ranks' src and dst are mailboxes.
struct Fold {
  Watch watch;
  uint64_t src[kFoldRanks], dst[kFoldRanks];
  uint32_t elements, half;  // half: from the mailbox of even rounds to that of odd ones
  uint32_t ranks, me;
  uint32_t width, kind, op, zero;
};

static_assert(sizeof(Round) == 104 && sizeof(Fold) == 216 && kFoldRanks * kFoldElements == kThreads, "");

// These take units of 4, 8 or 16 bytes, which need be aligned only to 4, as a complex number is only as its parts are.
__device__ __forceinline__ uint4 load_unit(uint64_t address, int width) {
  if (width == 16 && address % 16 == 0) return *global<uint4>(address);
  const uint32_t* parts = global<uint32_t>(address);
  return make_uint4(parts[0], width > 4 ? parts[1] : 0, width > 8 ? parts[2] : 0, width > 8 ? parts[3] : 0);
}

__device__ __forceinline__ void store_unit(uint64_t address, int width, uint4 unit) {
  uint32_t* parts = global<uint32_t>(address);
  if (width == 16 && address % 16 == 0) {
    *global<uint4>(address) = unit;
    return;
  }
  parts[0] = unit.x;
  if (width > 4) parts[1] = unit.y;
  if (width > 8) parts[2] = unit.z, parts[3] = unit.w;
}

// The ops are calls, which keeps the kernels short.
__device__ __noinline__ void meet(void* dst, const void* src, uint8_t kind, uint8_t width, uint8_t op) {
  combine_unit(dst, src, kind, width, op);
}

// Moves a tile of words, a unit for each thread, and reports whether its words have come. In the walk of a mailbox, list leads to that of odd rounds.
__device__ __forceinline__ bool words_tile(const Watch& watch, const Tile& tile, uint32_t round, uint4* arrived) {
  const Segment& s = *tile.segment;
  const uint64_t unit = tile.first / kUnroll + threadIdx.x;
  if (unit >= s.units) return true;
  const uint64_t dst = address_of(s.dst, tile.dst_dims, unit), src = address_of(s.src, tile.src_dims, unit);
  uint4 data;
  if (s.mode == kPut) {
    put_words(dst + round % 2 * s.dst.list, load_unit(src, s.width), s.width, round);
  } else if (!get_words(watch, src + round % 2 * s.src.list, data, s.width, round)) {
    return false;
  } else if (s.op == kReplace) {
    store_unit(dst, s.width, data);
  } else {
    arrived[threadIdx.x] = data;
    meet(global<void>(dst), &arrived[threadIdx.x], s.kind, s.width, s.op);
  }
  return true;
}

// Reports to the whole block whether it is the last to get here with all its words. If so, the accesses of all blocks happen before its next ones.
__device__ __forceinline__ bool last_block(uint64_t arrivals, bool whole) {
  if (!__syncthreads_and(whole)) return false;
  if (gridDim.x == 1) return true;
  uint32_t before = 0;
  if (threadIdx.x == 0) {
    asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;" : "=r"(before) : "l"(arrivals), "r"(gridDim.x - 1) : "memory");
  }
  return __syncthreads_or(before == gridDim.x - 1);
}

// No block waits for another of its launch, but one may wait for a peer that waits for another. So
// a launch that waits has no more blocks than are resident together, and its puts come before its gets.
extern "C" __global__ void __launch_bounds__(kThreads, 3) ferry_round(const __grid_constant__ Round r) {
  extern __shared__ uint4 shared[];  // the table if it is short, and then room to transpose
  __shared__ uint4 arrived[kThreads];
  const Entry entry = enter(r.watch);
  const uint32_t staged = r.bytes <= kStagedBytes ? r.bytes / sizeof(uint4) : 0;
#pragma unroll 4
  for (uint32_t i = threadIdx.x; i < staged; i += kThreads) shared[i] = global<uint4>(r.table)[i];
  if (__syncthreads_or(entry.stop)) return;
  advance(r.watch, entry.round());

  const uint64_t* table = staged ? reinterpret_cast<uint64_t*>(shared) : global<uint64_t>(r.table);
  const Flag* flags = reinterpret_cast<const Flag*>(table + r.flags);
  if (blockIdx.x == 0) signal(flags, r.first_signals, entry.round());
  announce(r.watch, entry);
  flags += r.first_signals;
  if (r.first_waits && !await(r.watch, flags, r.first_waits, entry.round())) return;
  flags += r.first_waits;

  bool whole = true;
#pragma unroll 1
  for (uint32_t number = blockIdx.x; number < r.tiles; number += gridDim.x) {
    const Tile tile = find_tile(table, r.segments, number);
    if (tile.segment->mode >= kPut) {
      whole &= words_tile(r.watch, tile, entry.round(), arrived);
    } else if (tile.segment->mode == kTransposed) {
      transpose_tile(tile, shared + staged);
      __syncthreads();
    } else if (tile.segment->mode == kPlain && tile.segment->op == kReplace) {
      copy_tile(tile);
    } else {
      combine_tile(tile);
    }
  }

  if (r.last_signals + r.last_waits == 0 || !last_block(r.arrivals, whole)) return;
  signal(flags, r.last_signals, entry.round());
  await(r.watch, flags + r.last_signals, r.last_waits, entry.round());
}

// Each warp fetches one rank's elements, and they meet in the order of the host's tree.
extern "C" __global__ void __launch_bounds__(kThreads) ferry_fold(const __grid_constant__ Fold f) {
  __shared__ uint4 values[kFoldRanks][kFoldElements];
  const uint32_t rank = threadIdx.x / kFoldElements, lane = threadIdx.x % kFoldElements;
  const uint32_t element = blockIdx.x * kFoldElements + lane, at = element * f.width;
  const bool inside = rank < f.ranks && element < f.elements, words = f.me < f.ranks, own = !words || rank == f.me;
  uint4 value = {};
  if (inside) value = load_unit(f.src[words ? f.me : rank] + at, f.width);
  Entry entry = enter(f.watch);
  const uint32_t slot = 2 * at + entry.round() % 2 * f.half;
  const bool trades = inside && !own && !entry.stop;
  if (trades) put_words(f.dst[rank] + slot, value, f.width, entry.round());
  announce(f.watch, entry);
  __syncwarp();
  if (trades) entry.stop = !get_words(f.watch, f.src[rank] + slot, value, f.width, entry.round());
  values[rank][lane] = value;
  if (__syncthreads_or(entry.stop)) return;
  advance(f.watch, entry.round());
  if (rank != 0 || !inside) return;

  // The first ranks pair up, which leaves a power of two. Each result takes the place of its lowest rank.
  const uint32_t leaves = 1u << (31 - __clz(f.ranks)), pairs = f.ranks - leaves;
  auto leaf = [&](uint32_t i) { return &values[i + min(i, pairs)][lane]; };
#pragma unroll 1
  for (uint32_t i = 0; i < pairs; i++) meet(leaf(i), &values[2 * i + 1][lane], f.kind, f.width, f.op);
#pragma unroll 1
  for (uint32_t step = 1; step < leaves; step *= 2) {
#pragma unroll 1
    for (uint32_t i = 0; i < leaves; i += 2 * step) meet(leaf(i), leaf(i + step), f.kind, f.width, f.op);
  }
#pragma unroll 1
  for (uint32_t r = words ? f.me : 0; r < (words ? f.me + 1 : f.ranks); r++) store_unit(f.dst[r] + at, f.width, *leaf(0));
}
