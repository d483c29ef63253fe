// The arithmetic of the solver; cpu.go has the same in Go. `make kernels` compiles it to kernels.ptx.

#include <stdint.h>

struct Corner {
  double x, y, free;
};

__device__ __forceinline__ int64_t thread_index() { return int64_t(blockIdx.x) * blockDim.x + threadIdx.x; }

__device__ __forceinline__ double2 opposite(const Corner *c, int j) {
  return {c[(j + 2) % 3].x - c[(j + 1) % 3].x, c[(j + 2) % 3].y - c[(j + 1) % 3].y};
}

// A thread for each corner of each triangle.
extern "C" __global__ void fem_stiffness(int64_t n, double *q, const Corner *corners, const double *p) {
  const int64_t i = thread_index(), first = i / 3 * 3;
  if (i >= n) return;
  const Corner *c = corners + first;
  const double2 mine = opposite(c, i - first);
  double sum = 0;
  for (int j = 0; j < 3; j++) sum += (mine.x * opposite(c, j).x + mine.y * opposite(c, j).y) * p[first + j];
  const double twice_area = (c[1].x - c[0].x) * (c[2].y - c[0].y) - (c[2].x - c[0].x) * (c[1].y - c[0].y);
  q[i] = corners[i].free * sum / (2 * twice_area);
}

extern "C" __global__ void fem_combine(int64_t n, double a, double *y, double b, const double *x) {
  const int64_t i = thread_index();
  if (i < n) y[i] = a * y[i] + b * x[i];
}

// Each thread leaves its own sum, and the host adds those.
extern "C" __global__ void fem_dot(int64_t n, double *sums, const double *w, const double *x, const double *y) {
  double sum = 0;
  for (int64_t i = thread_index(); i < n; i += gridDim.x * blockDim.x) sum += w[i] * x[i] * y[i];
  sums[thread_index()] = sum;
}
