// The stencil of the heat equation. stencil.go launches it, and `make kernels` compiles it to stencil.ptx.

#include <stdint.h>

// Advances a box of nx by ny by nz points, whose lowest corner is element first, with a thread for each
// point. Neighbours along x, y and z lie sx, sy and 1 elements apart.
extern "C" __global__ void heat_step(double *next, const double *u, int64_t first, int64_t nx, int64_t ny, int64_t nz,
                                     int64_t sx, int64_t sy, double rx, double ry, double rz) {
  int64_t t = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (t >= nx * ny * nz) return;
  int64_t x = t / nz / ny, y = t / nz % ny, z = t % nz;
  int64_t i = first + x * sx + y * sy + z;
  double c = u[i];
  next[i] = c + rx * (u[i - sx] - 2 * c + u[i + sx]) + ry * (u[i - sy] - 2 * c + u[i + sy]) +
            rz * (u[i - 1] - 2 * c + u[i + 1]);
}
