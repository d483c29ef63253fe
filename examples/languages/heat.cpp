// The problem of examples/heat in C++. With nvcc, two time steps and their halo exchanges make a CUDA graph, which is
// replayed. With any other compiler the same steps run on the host.
//
//   nvcc -x cu heat.cpp -I$PREFIX/include -L$PREFIX/lib -Xlinker -rpath=$PREFIX/lib -lferry -o heat && mpirun -n 4 ./heat

#include <ferry.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <vector>

constexpr int n = 64, steps = 100;
constexpr double pi = 3.14159265358979323846;

static void check(int code) {
  if (code != FERRY_OK) ferry_abort(nullptr);
}

#ifndef __CUDACC__
#define __host__
#define __device__
#endif

// Box is a rank's points, which are kept with one layer of ghosts.
struct Box {
  int64_t nx, ny, nz;

  __host__ __device__ int64_t points() const { return nx * ny * nz; }
  __host__ __device__ int64_t index(int64_t p) const { return ((p / nz / ny + 1) * (ny + 2) + p / nz % ny + 1) * (nz + 2) + p % nz + 1; }

  __host__ __device__ void advance(double *next, const double *u, int64_t p) const {
    int64_t i = index(p), sy = nz + 2, sx = (ny + 2) * sy;
    next[i] = u[i] + (u[i - sx] + u[i + sx] + u[i - sy] + u[i + sy] + u[i - 1] + u[i + 1] - 6 * u[i]) / 12;
  }
};

#ifdef __CUDACC__
static void check(cudaError_t code) {
  if (code != cudaSuccess) ferry_abort(cudaGetErrorString(code));
}

__global__ void stencil(Box box, double *next, const double *u) {
  int64_t p = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (p < box.points()) box.advance(next, u, p);
}

struct Device {
  static constexpr int kind = FERRY_DEVICE_CUDA;
  static constexpr const char *name = "cuda";
  cudaStream_t stream;

  explicit Device(ferry_comm comm) {
    int gpu;
    check(ferry_comm_gpu(comm, &gpu));
    check(cudaSetDevice(gpu));
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    check(ferry_set_stream(comm, stream));
  }

  double *allocate(size_t count) {
    double *data;
    check(cudaMalloc(&data, count * sizeof *data));
    return data;
  }

  void release(double *data) { check(cudaFree(data)); }

  void copy(double *dst, const double *src, size_t count) {
    check(cudaMemcpyAsync(dst, src, count * sizeof *dst, cudaMemcpyDefault, stream));
    check(cudaStreamSynchronize(stream));
  }

  void step(Box box, double *next, const double *u) {
    stencil<<<box.points() / 256 + 1, 256, 0, stream>>>(box, next, u);
    check(cudaGetLastError());
  }

  template <class Work>
  void repeat(int times, Work work) {
    cudaGraph_t graph;
    cudaGraphExec_t replay;
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    work();
    check(cudaStreamEndCapture(stream, &graph));
    check(cudaGraphInstantiateWithFlags(&replay, graph, 0));
    while (times-- > 0) check(cudaGraphLaunch(replay, stream));
    check(cudaStreamSynchronize(stream));
    check(cudaGraphExecDestroy(replay));
    check(cudaGraphDestroy(graph));
  }
};
#else
struct Device {
  static constexpr int kind = FERRY_DEVICE_CPU;
  static constexpr const char *name = "cpu";

  explicit Device(ferry_comm) {}
  double *allocate(size_t count) { return new double[count]; }
  void release(double *data) { delete[] data; }
  void copy(double *dst, const double *src, size_t count) { std::copy_n(src, count, dst); }

  void step(Box box, double *next, const double *u) {
    for (int64_t p = 0; p < box.points(); p++) box.advance(next, u, p);
  }

  template <class Work>
  void repeat(int times, Work work) {
    while (times-- > 0) work();
  }
};
#endif

int main() {
  ferry_comm comm;
  ferry_options options{sizeof options, Device::kind, FERRY_ROUTE_DEFAULT};
  int rank, size;
  check(ferry_comm_world(&options, &comm));
  check(ferry_comm_rank(comm, &rank));
  check(ferry_comm_size(comm, &size));
  Device device(comm);

  ferry_layout layout;
  ferry_plan plan;
  ferry_block block{};
  block.size = sizeof block;
  ferry_halo faces{sizeof faces, {1, 1, 1}, {1, 1, 1}, {1, 1, 1}, false, false};
  const int64_t shape[] = {n, n, n};
  check(ferry_layout_create(3, shape, nullptr, nullptr, nullptr, size, &layout));
  check(ferry_layout_block(layout, rank, &block));
  check(ferry_plan_halo(comm, layout, &faces, nullptr, &plan));

  const Box box{block.extent[0], block.extent[1], block.extent[2]};
  const int64_t padded[] = {box.nx + 2, box.ny + 2, box.nz + 2};
  auto wave = [&](int axis, int64_t i) { return std::sin(2 * pi * (axis + 1) * (block.start[axis] + i) / n + 1); };
  auto mode = [&](int64_t p) { return wave(0, p / box.nz / box.ny) * wave(1, p / box.nz % box.ny) * wave(2, p % box.nz); };
  std::vector<double> host(padded[0] * padded[1] * padded[2]);
  for (int64_t p = 0; p < box.points(); p++) host[box.index(p)] = mode(p);

  // The two fields take turns as the source, so each has its own task.
  double *fields[2];
  ferry_task ghosts[2];
  for (int f : {0, 1}) {
    fields[f] = device.allocate(host.size());
    device.copy(fields[f], host.data(), host.size());
    ferry_array a = ferry_dense(fields[f], FERRY_FLOAT64, 3, padded);
    check(ferry_make_task(plan, &a, &a, FERRY_REPLACE, &ghosts[f]));
  }

  device.repeat(steps / 2, [&] {
    for (int f : {0, 1}) {
      check(ferry_task_enqueue(ghosts[f]));
      device.step(box, fields[1 - f], fields[f]);
    }
  });
  check(ferry_sync(comm)); // which fails if a task has

  double dt = 1.0 / (12 * n * n), amplitude = std::exp(-56 * pi * pi * dt * steps), error = 0;
  device.copy(host.data(), fields[0], host.size());
  for (int64_t p = 0; p < box.points(); p++) error = std::max(error, std::abs(host[box.index(p)] - amplitude * mode(p)));
  ferry_array worst = ferry_vector(&error, FERRY_FLOAT64, 1);
  check(ferry_allreduce(comm, &worst, &worst, FERRY_MAX));
  if (rank == 0) std::printf("%d ranks on %s: max error %.12e\n", size, Device::name, error);

  for (void *handle : std::initializer_list<void *>{ghosts[0], ghosts[1], plan, layout, comm}) check(ferry_close(handle));
  check(ferry_finalize());
  for (double *field : fields) device.release(field);
}
