// What a block does with one tile of a segment.
#pragma once

#include "ops.cuh"
#include "program.cuh"

template <typename Unit>
__device__ __forceinline__ void copy_units(const uint64_t (&dst)[kUnroll], const uint64_t (&src)[kUnroll], int count) {
  Unit held[kUnroll];
#pragma unroll
  for (int i = 0; i < kUnroll; i++) held[i] = *global<Unit>(src[i]);
#pragma unroll
  for (int i = 0; i < kUnroll; i++) {
    if (i < count) *global<Unit>(dst[i]) = held[i];
  }
}

// Copies a tile whose op is Replace, with all of a thread's loads in flight before its first store.
__device__ __forceinline__ void copy_tile(const Tile& tile) {
  const Segment& s = *tile.segment;
  const uint64_t units = s.units, first = tile.first + threadIdx.x;
  if (first >= units) return;

  // Past the segment's end a thread reads its first unit again, and stores nothing.
  uint64_t unit[kUnroll], dst[kUnroll], src[kUnroll];
  int count = 0;
#pragma unroll
  for (int i = 0; i < kUnroll; i++) {
    const bool inside = first + i * kThreads < units;
    unit[i] = inside ? first + i * kThreads : first;
    count += inside;
  }
  locate(s.src, tile.src_dims, unit, src);
  locate(s.dst, tile.dst_dims, unit, dst);
  switch (s.width) {
    case 16: return copy_units<uint4>(dst, src, count);
    case 8: return copy_units<uint64_t>(dst, src, count);
    case 4: return copy_units<uint32_t>(dst, src, count);
    case 2: return copy_units<uint16_t>(dst, src, count);
    default: return copy_units<uint8_t>(dst, src, count);
  }
}

// Calls f with a value of the type of a kind.
template <typename F>
__device__ __forceinline__ void with_type(uint8_t kind, F f) {
  switch (kind) {
    case kInt8: return f(int8_t());
    case kInt16: return f(int16_t());
    case kInt32: return f(int32_t());
    case kInt64: return f(int64_t());
    case kUint16: return f(uint16_t());
    case kUint32: return f(uint32_t());
    case kUint64: return f(uint64_t());
    case kFloat32: return f(float());
    case kFloat64: return f(double());
    case kComplex64: return f(Complex<float>());
    case kComplex128: return f(Complex<double>());
    case kLocated + kInt8: return f(Loc<int8_t>());
    case kLocated + kInt16: return f(Loc<int16_t>());
    case kLocated + kInt32: return f(Loc<int32_t>());
    case kLocated + kInt64: return f(Loc<int64_t>());
    case kLocated + kUint8: return f(Loc<uint8_t>());
    case kLocated + kUint16: return f(Loc<uint16_t>());
    case kLocated + kUint32: return f(Loc<uint32_t>());
    case kLocated + kUint64: return f(Loc<uint64_t>());
    case kLocated + kFloat32: return f(Loc<float>());
    case kLocated + kFloat64: return f(Loc<double>());
    default: return f(uint8_t());
  }
}

// Combines one unit, which is one value or 16 aligned bytes of them.
__device__ __forceinline__ void combine_unit(void* dst, const void* src, uint8_t kind, uint8_t width, uint8_t op) {
  with_type(kind, [&](auto value) {
    using T = decltype(value);
    if (width == sizeof(T)) {
      *static_cast<T*>(dst) = apply(*static_cast<T*>(dst), *static_cast<const T*>(src), op);
      return;
    }
    union {
      uint4 wide;
      T values[16 / sizeof(T)];
    } a = {*static_cast<uint4*>(dst)}, b = {*static_cast<const uint4*>(src)};
#pragma unroll
    for (int i = 0; i < 16 / sizeof(T); i++) a.values[i] = apply(a.values[i], b.values[i], op);
    *static_cast<uint4*>(dst) = a.wide;
  });
}

__device__ __forceinline__ uint64_t address_of(const Walk& walk, const Dim* dims, uint64_t unit) {
  uint64_t units[1] = {unit}, address[1];
  locate(walk, dims, units, address);
  return address[0];
}

template <typename Word>
__device__ __forceinline__ void copy_words(uint64_t dst, uint64_t src, int width) {
#pragma unroll 1
  for (int i = 0; i < width / int(sizeof(Word)); i++) global<Word>(dst)[i] = global<Word>(src)[i];
}

// Copies a unit that this thread has just written as another type.
__device__ __forceinline__ void copy_result(uint64_t dst, uint64_t src, int width) {
  asm volatile("" ::: "memory");
  const uint64_t bits = dst | src | width;
  if (bits % 8 == 0) copy_words<uint64_t>(dst, src, width);
  else if (bits % 4 == 0) copy_words<uint32_t>(dst, src, width);
  else copy_words<uint8_t>(dst, src, width);
}

// Combines one or two floats into a unit of as many doubles.
__device__ __forceinline__ void widen_unit(double* dst, const float* src, uint8_t width, uint8_t op) {
  if (width == sizeof(double)) {
    dst[0] = op == kReplace ? src[0] : apply(dst[0], double(src[0]), op);
    return;
  }
  Complex<double> value = {src[0], src[1]};
  if (op != kReplace) value = apply(Complex<double>{dst[0], dst[1]}, value, op);
  dst[0] = value.re;
  dst[1] = value.im;
}

// Moves a tile that is no plain copy. Where items meet in a slot, the thread of
// the first folds them all in order: no atomics, so the bits never vary.
__device__ __forceinline__ void combine_tile(const Tile& tile) {
  const Segment& s = *tile.segment;
  const uint64_t units = s.units, fold = s.fold;
  const uint64_t end = min(units, tile.first + kThreads * kUnroll);
  const uint8_t kind = s.kind, width = s.width, op = s.op, mode = s.mode;
#pragma unroll 1
  for (uint64_t first = tile.first + threadIdx.x; first < end; first += kThreads) {
    const uint64_t dst = address_of(s.dst, tile.dst_dims, first);
    if (mode == kNarrowing || mode == kWidening) {
      const uint64_t src = address_of(s.src, tile.src_dims, first);
      if (mode == kNarrowing) *global<float>(dst) = *global<double>(src);
      else widen_unit(global<double>(dst), global<float>(src), width, op);
      continue;
    }
    if (fold && first >= fold && address_of(s.dst, tile.dst_dims, first - fold) == dst) continue;
    uint64_t unit = first;
    do {
      combine_unit(global<void>(dst), global<void>(address_of(s.src, tile.src_dims, unit)), kind, width, op);
      unit += fold;
    } while (fold && unit < units && address_of(s.dst, tile.dst_dims, unit) == dst);
#pragma unroll 1
    for (uint64_t back = first; mode == kShared && back < unit; back += fold) {
      copy_result(address_of(s.src, tile.src_dims, back), dst, width);
    }
  }
}

// The corner of a block's tile, and how much of each of its three axes is inside the box.
struct Corner {
  uint64_t dst, src;
  uint32_t inside[3];
};

// Moves a tile through shared memory. The destination is contiguous along the
// tile's first axis and the source along its second; the third fills up the tile.
template <typename Unit>
__device__ __forceinline__ void transpose_units(void* memory, const Corner& corner, const Dim* dst, const Dim* src) {
  constexpr int kEach = kTileBytes / sizeof(Unit) / kThreads;
  Unit* shared = static_cast<Unit*>(memory);
  const uint32_t log_a = dst[0].magic, log_b = dst[1].magic;
  const uint32_t mask_a = (1u << log_a) - 1, mask_b = (1u << log_b) - 1, pitch = mask_b + 2;
  const int64_t src_a = src[0].stride, src_c = src[2].stride, dst_b = dst[1].stride, dst_c = dst[2].stride;

  Unit held[kEach];
#pragma unroll
  for (int i = 0; i < kEach; i++) {
    const uint32_t n = threadIdx.x + i * kThreads, b = n & mask_b, a = n >> log_b & mask_a, c = n >> (log_a + log_b);
    const bool inside = a < corner.inside[0] && b < corner.inside[1] && c < corner.inside[2];
    held[i] = inside ? global<Unit>(corner.src + a * src_a + c * src_c)[b] : Unit{};
  }
#pragma unroll
  for (int i = 0; i < kEach; i++) {
    const uint32_t n = threadIdx.x + i * kThreads;
    shared[n + (n >> log_b)] = held[i];  // rows are one unit longer, to spread a column over the banks
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kEach; i++) {
    const uint32_t n = threadIdx.x + i * kThreads, a = n & mask_a, b = n >> log_a & mask_b, c = n >> (log_a + log_b);
    if (a < corner.inside[0] && b < corner.inside[1] && c < corner.inside[2]) {
      global<Unit>(corner.dst + b * dst_b + c * dst_c)[a] = shared[((c << log_a) + a) * pitch + b];
    }
  }
}

// Copies a tile of a box whose fastest axis differs between the two sides. A segment's walks
// list the same axes, at least three, as their inner dims; there magic is the
// logarithm of the tile's length along the axis.
__device__ __forceinline__ void transpose_tile(const Tile& tile, void* shared) {
  const Segment& s = *tile.segment;
  Corner corner = {s.dst.base, s.src.base};
  uint32_t rest = tile.first / (kThreads * kUnroll);
  auto enter = [&](int axis) {
    const Dim dim = tile.dst_dims[axis];
    const uint32_t tiles = ((dim.extent - 1) >> dim.magic) + 1;
    const uint64_t start = uint64_t(rest % tiles) << dim.magic;
    rest /= tiles;
    corner.dst += start * dim.stride;
    corner.src += start * tile.src_dims[axis].stride;
    return uint32_t(min(dim.extent - start, uint64_t(1) << dim.magic));
  };
#pragma unroll
  for (int axis = 0; axis < 3; axis++) corner.inside[axis] = enter(axis);
#pragma unroll 1
  for (int axis = 3; axis < s.dst.inner; axis++) enter(axis);
  switch (s.width) {
    case 16: return transpose_units<uint4>(shared, corner, tile.dst_dims, tile.src_dims);
    case 8: return transpose_units<uint64_t>(shared, corner, tile.dst_dims, tile.src_dims);
    default: return transpose_units<uint32_t>(shared, corner, tile.dst_dims, tile.src_dims);
  }
}
