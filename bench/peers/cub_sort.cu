/*
 * Times CUB's radix sort of 2^26 random uint64 keys with uint64 values, the peer of sort/pairs in
 * `ferry bench`.
 *
 *   nvcc -std=c++17 -O3 -arch=native cub_sort.cu -o cub_sort && ./cub_sort
 *
 * All memory is allocated before the timing, and the input is left as it is. Each sort is finished before the next
 * begins. Once the result has been checked, it prints one line of JSON, in which bytes counts keys and values.
 */
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include <cub/device/device_radix_sort.cuh>

constexpr int PAIRS = 1 << 26, THREADS = 256, WARM_UPS = 2, ROUNDS = 21;

#define CallCuda(call) \
  do { \
    cudaError_t status_ = (call); \
    if (status_ != cudaSuccess) { \
      fprintf(stderr, "cub_sort: %s: %s\n", #call, cudaGetErrorString(status_)); \
      exit(1); \
    } \
  } while (0)

/* SplitMix64, which gives each value a different key. */
__device__ uint64_t KeyOf(uint64_t value) {
  uint64_t x = (value + 1) * 0x9e3779b97f4a7c15;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

__global__ void Fill(uint64_t *keys, uint64_t *values) {
  const int i = blockIdx.x * THREADS + threadIdx.x;
  keys[i] = KeyOf(i), values[i] = i;
}

__global__ void CountWrong(int *wrong, const uint64_t *keys, const uint64_t *values) {
  const int i = blockIdx.x * THREADS + threadIdx.x;
  if (values[i] >= PAIRS || keys[i] != KeyOf(values[i]) || (i > 0 && keys[i - 1] >= keys[i])) atomicAdd(wrong, 1);
}

template <typename T>
T *Zeros(size_t n) {
  T *memory;
  CallCuda(cudaMalloc(&memory, n * sizeof(T)));
  CallCuda(cudaMemset(memory, 0, n * sizeof(T)));
  return memory;
}

int main() {
  uint64_t *keys = Zeros<uint64_t>(PAIRS), *values = Zeros<uint64_t>(PAIRS);
  uint64_t *sorted_keys = Zeros<uint64_t>(PAIRS), *sorted_values = Zeros<uint64_t>(PAIRS);
  size_t scratch_bytes = 0;
  auto sort = [&](void *scratch) {
    CallCuda(cub::DeviceRadixSort::SortPairs(scratch, scratch_bytes, keys, sorted_keys, values, sorted_values, PAIRS));
    CallCuda(cudaDeviceSynchronize());
  };
  Fill<<<PAIRS / THREADS, THREADS>>>(keys, values);
  sort(nullptr); /* only sets scratch_bytes */
  char *scratch = Zeros<char>(scratch_bytes);

  std::vector<double> times;
  for (int round = -WARM_UPS; round < ROUNDS; round++) {
    const auto start = std::chrono::steady_clock::now();
    sort(scratch);
    if (round >= 0) times.push_back(std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count());
  }

  int *counter = Zeros<int>(1), wrong;
  CountWrong<<<PAIRS / THREADS, THREADS>>>(counter, sorted_keys, sorted_values);
  CallCuda(cudaGetLastError());
  CallCuda(cudaMemcpy(&wrong, counter, sizeof wrong, cudaMemcpyDeviceToHost));
  if (wrong) {
    fprintf(stderr, "cub_sort: %d pairs are wrong\n", wrong);
    return 1;
  }
  std::sort(times.begin(), times.end());
  printf("{\"peer\":\"cub\",\"suite\":\"sort\",\"case\":\"pairs\",\"bytes\":%zu,\"median_us\":%.1f,\"low_us\":%.1f,\"high_us\":%.1f}\n",
         2 * sizeof(uint64_t) * PAIRS, times[ROUNDS / 2], times.front(), times.back());
}
