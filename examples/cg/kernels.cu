// The arithmetic of conjugate gradients. gpu.go launches these, always in blocks of THREADS, and
// `make kernels` compiles them to kernels.ptx.

#include <stdint.h>

constexpr int THREADS = 256;

static __device__ int64_t thread_index() { return int64_t(blockIdx.x) * THREADS + threadIdx.x; }

// Sets n rows of y, those listed in rows, to the same rows of A x.
extern "C" __global__ void cg_mul(int64_t n, double *y, const int64_t *start, const int32_t *col, const double *val,
                                  const int32_t *rows, const double *x) {
  int64_t t = thread_index();
  if (t >= n) return;
  int64_t i = rows[t];
  double sum = 0;
  for (int64_t j = start[i]; j < start[i + 1]; j++) sum += val[j] * x[col[j]];
  y[i] = sum;
}

extern "C" __global__ void cg_axpy(int64_t n, double *y, double alpha, const double *x) {
  int64_t i = thread_index();
  if (i < n) y[i] += alpha * x[i];
}

extern "C" __global__ void cg_aypx(int64_t n, double *y, double beta, const double *x) {
  int64_t i = thread_index();
  if (i < n) y[i] = beta * y[i] + x[i];
}

extern "C" __global__ void cg_divide(int64_t n, double *z, const double *r, const double *d) {
  int64_t i = thread_index();
  if (i < n) z[i] = r[i] / d[i];
}

// Sets *out to the sum of the block's values, added in a fixed tree. Every thread of the block calls it.
__device__ __forceinline__ void block_sum(double *out, double value) {
  __shared__ double sums[THREADS];
  sums[threadIdx.x] = value;
  for (unsigned half = THREADS / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
  }
  if (threadIdx.x == 0) *out = sums[0];
}

// Sets one element of partials for each block; together they add up to the dot product of x and y.
extern "C" __global__ void cg_dot(int64_t n, double *partials, const double *x, const double *y) {
  double sum = 0;
  for (int64_t i = thread_index(); i < n; i += int64_t(gridDim.x) * THREADS) sum += x[i] * y[i];
  block_sum(&partials[blockIdx.x], sum);
}

// Sets *total to the sum of n partials, which is zero if there are none. It runs as one block.
extern "C" __global__ void cg_sum(int64_t n, double *total, const double *partials) {
  double sum = 0;
  for (int64_t i = threadIdx.x; i < n; i += THREADS) sum += partials[i];
  block_sum(total, sum);
}
