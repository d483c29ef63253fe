// Kernels with every sort of parameter, for the tests of Load and Launch.
// params.ptx is the output of: nvcc -ptx -arch=compute_70 params.cu
#include <stdint.h>

struct Mixed {
  int8_t tag;
  double weight;
  int16_t counts[3];
};

extern "C" __device__ __noinline__ double params_total(Mixed m) {
  return m.tag + m.weight + m.counts[0] + m.counts[1] + m.counts[2];
}

extern "C" __global__ void params_none() {}

extern "C" __global__ void __launch_bounds__(64)
    params_mixed(bool flag, double* out, int16_t small, Mixed m, float x, double y, int32_t last) {
  out[0] = flag, out[1] = small, out[2] = params_total(m), out[3] = x, out[4] = y, out[5] = last;
}

extern "C" __global__ void params_grid(uint32_t* out) {
  out[0] = gridDim.x, out[1] = gridDim.y, out[2] = gridDim.z;
  out[3] = blockDim.x, out[4] = blockDim.y, out[5] = blockDim.z;
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(out[6]));
}
