// The kernels of a V-cycle, with a thread for each point. kernels.go describes and launches them, cpu.go has
// the same in Go, and `make kernels` compiles them to kernels.ptx.

#include <stdint.h>

struct Point {
  int64_t x, y, z;
};

struct Block {
  int64_t nx, ny, nz;

  __device__ int64_t at(int64_t x, int64_t y, int64_t z) const { return ((x + 1) * (ny + 2) + y + 1) * (nz + 2) + z + 1; }

  // Finds the thread's point, and reports whether it has one.
  __device__ bool own(Point &p) const {
    int64_t t = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (t >= nx * ny * nz) return false;
    p = {t / nz / ny, t / nz % ny, t % nz};
    return true;
  }
};

struct Nesting {
  Block coarse, fine;
  Point offset;
};

extern "C" __global__ void multigrid_relax(Block b, double keep, double weight, double *out, const double *u, const double *f) {
  Point p;
  if (!b.own(p)) return;
  int64_t i = b.at(p.x, p.y, p.z), sx = (b.ny + 2) * (b.nz + 2), sy = b.nz + 2;
  out[i] = keep * u[i] + weight * (f[i] - 6 * u[i] + u[i - sx] + u[i + sx] + u[i - sy] + u[i + sy] + u[i - 1] + u[i + 1]);
}

extern "C" __global__ void multigrid_restrict(Nesting n, double *f, double *u, const double *r) {
  Point p;
  if (!n.coarse.own(p)) return;
  double sum = 0;
  for (int k = 0; k < 27; k++) {
    int x = k / 9 - 1, y = k / 3 % 3 - 1, z = k % 3 - 1;
    int weight = 8 >> (x * x + y * y + z * z);
    sum += weight * r[n.fine.at(2 * p.x + n.offset.x + x, 2 * p.y + n.offset.y + y, 2 * p.z + n.offset.z + z)];
  }
  int64_t i = n.coarse.at(p.x, p.y, p.z);
  f[i] = sum / 16;
  u[i] = 0;
}

extern "C" __global__ void multigrid_prolong(Nesting n, double *fine, const double *coarse) {
  Point p;
  if (!n.fine.own(p)) return;
  double sum = 0;
  for (int k = 0; k < 8; k++) {
    sum += coarse[n.coarse.at((p.x - n.offset.x + k / 4) >> 1, (p.y - n.offset.y + k / 2 % 2) >> 1, (p.z - n.offset.z + k % 2) >> 1)];
  }
  fine[n.fine.at(p.x, p.y, p.z)] += sum / 8;
}
