// Poisson's equation in Fourier space. gpu.go launches it, and `make kernels` compiles it to kernels.ptx.

#include <stdint.h>

// Multiplies a[i][j][k], of n0 by n1 by n2 complex numbers, by scale / (slow[i] + middle[j] + fast[k]), or by
// zero where that sum is zero. There is a thread for each number.
extern "C" __global__ void fft_divide(double2 *a, int64_t n0, int64_t n1, int64_t n2, const double *slow,
                                      const double *middle, const double *fast, double scale) {
  int64_t t = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (t >= n0 * n1 * n2) return;
  double sum = slow[t / n2 / n1] + middle[t / n2 % n1] + fast[t % n2];
  double factor = sum > 0 ? scale / sum : 0;
  a[t].x *= factor;
  a[t].y *= factor;
}
