/*
 * The task suite's ring as one would write it by hand on NCCL: pack, ncclSend and ncclRecv in a group, unpack. Its modes:
 *
 *   queued   each round's calls are made anew
 *   graph    a call's rounds are one graph
 *
 * MPI only starts the job. The communicator is a blocking one, as is usual.
 */
#include <cstdio>
#include <vector>

#include <mpi.h>
#include <nccl.h>

#include "cuda_call.h"
#include "harness.h"
#include "memory.h"

#define CallNccl(call) \
  if (ncclResult_t result = call) Fail("%s: %s", #call, ncclGetErrorString(result))

/* These must match rounds.go and patterns.go in internal/tool/bench. A run is counted in pairs of values. */
constexpr int ROUNDS_A_CALL = 20, RUN = 4, THREADS = 256;

__device__ unsigned Index() { return blockIdx.x * THREADS + threadIdx.x; }

__global__ void Increment(double *x, unsigned n)
{
  if (Index() < n) x[Index()] += 1;
}

__global__ void Pack(double2 *buffer, const double2 *src, unsigned pairs)
{
  if (unsigned i = Index(); i < pairs) buffer[i] = src[i / RUN * 2 * RUN + i % RUN];
}

__global__ void Unpack(double2 *dst, const double2 *buffer, unsigned pairs)
{
  if (unsigned i = Index(); i < pairs) dst[i / RUN * 2 * RUN + i % RUN] = buffer[i];
}

struct Ring {
  ncclComm_t comm;
  cudaStream_t stream;
  unsigned n; /* values in a message */
  double *dst, *src, *out, *in;
  cudaGraphExec_t graph;
};

static int Previous() { return (world_rank + world_size - 1) % world_size; }

static void QueueRounds(const Ring &r)
{
  for (int round = 0; round < ROUNDS_A_CALL; round++) {
    Increment<<<Blocks(2 * r.n, THREADS), THREADS, 0, r.stream>>>(r.src, 2 * r.n);
    Pack<<<Blocks(r.n / 2, THREADS), THREADS, 0, r.stream>>>((double2 *)r.out, (double2 *)r.src, r.n / 2);
    CallNccl(ncclGroupStart());
    CallNccl(ncclSend(r.out, r.n, ncclDouble, (world_rank + 1) % world_size, r.comm, r.stream));
    CallNccl(ncclRecv(r.in, r.n, ncclDouble, Previous(), r.comm, r.stream));
    CallNccl(ncclGroupEnd());
    Unpack<<<Blocks(r.n / 2, THREADS), THREADS, 0, r.stream>>>((double2 *)r.dst, (double2 *)r.in, r.n / 2);
  }
}

static void Call(void *ring)
{
  const Ring &r = *(Ring *)ring;
  if (r.graph) CallCuda(cudaGraphLaunch(r.graph, r.stream));
  else QueueRounds(r);
  CallCuda(cudaStreamSynchronize(r.stream));
}

static void Verify(Ring &r)
{
  Ramp(r.dst, 2 * r.n, -1, 0);
  Ramp(r.src, 2 * r.n, Value(world_rank, 0, 1), 1);
  Finish();
  Call(&r);
  std::vector<double> got(2 * r.n);
  Transfer(got.data(), r.dst, got.size() * sizeof(double));
  for (size_t i = 0; i < got.size(); i++)
    if (got[i] != (i / (2 * RUN) % 2 ? -1 : Value(Previous(), i, 1) + ROUNDS_A_CALL)) Fail("element %zu is %.17g", i, got[i]);
}

static void Measure(Ring r, const char *mode, bool in_graph, const char *size)
{
  Name name = {"task", "ring", mode, size};
  if (!Chosen(name)) return;
  const size_t bytes = r.n * sizeof(double);
  for (double **array : {&r.dst, &r.src, &r.out, &r.in}) *array = (double *)Allocate(2 * bytes);
  Verify(r); /* which connects */
  if (in_graph) {
    cudaGraph_t captured;
    CallCuda(cudaStreamBeginCapture(r.stream, cudaStreamCaptureModeGlobal));
    QueueRounds(r);
    CallCuda(cudaStreamEndCapture(r.stream, &captured));
    CallCuda(cudaGraphInstantiateWithFlags(&r.graph, captured, 0));
    CallCuda(cudaGraphDestroy(captured));
  }
  const Timing t = Time(Call, &r);
  Verify(r);
  Report(name, bytes, {t.median / ROUNDS_A_CALL, t.low / ROUNDS_A_CALL, t.high / ROUNDS_A_CALL, t.calls * ROUNDS_A_CALL});
  if (in_graph) CallCuda(cudaGraphExecDestroy(r.graph));
  for (double *array : {r.dst, r.src, r.out, r.in}) Release(array);
}

int main(int argc, char **argv)
{
  char version[32];
  snprintf(version, sizeof version, "%d.%d.%d", NCCL_MAJOR, NCCL_MINOR, NCCL_PATCH);
  MPI_Init(&argc, &argv);
  Start("nccl", version, argc, argv);
  ncclUniqueId id;
  if (world_rank == 0) CallNccl(ncclGetUniqueId(&id));
  MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
  Ring r = {};
  CallNccl(ncclCommInitRank(&r.comm, world_size, id, world_rank));
  CallCuda(cudaStreamCreateWithFlags(&r.stream, cudaStreamNonBlocking));
  const struct {
    const char *name;
    unsigned values;
  } sizes[] = {{"1KiB", 1 << 7}, {"128KiB", 1 << 14}, {"8MiB", 1 << 20}};
  for (const auto &size : sizes) {
    r.n = size.values;
    Measure(r, "queued", false, size.name);
    Measure(r, "graph", true, size.name);
  }
  CallNccl(ncclCommDestroy(r.comm));
  MPI_Finalize();
  return 0;
}
