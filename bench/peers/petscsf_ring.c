/*
 * Times a ring exchange of strided data on PetscSF.
 *
 *   mpirun -n RANKS petscsf_ring [-host] [-runs] [BYTES...]
 *
 * For a payload of BYTES, each rank takes n = BYTES/8 doubles, in runs of 8 at a stride of 16, from the src of the rank
 * before it, and puts them in the same places of its own dst. Each exchange is finished before the next begins. For
 * each size, rank 0 prints
 *
 *   petscsf RANKS BYTES MICROSECONDS
 *
 * with the time of one exchange in the median batch, once every value on every rank has been checked.
 *
 *   -host   uses host memory instead of CUDA memory
 *   -runs   gives PetscSF one edge for each run instead of one for each double (BYTES must be a multiple of 64)
 *
 * PETSc's own options go in the environment, as in PETSC_OPTIONS='-sf_type neighbor'.
 */
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cuda_runtime_api.h>
#include <petscdevice.h>
#include <petscsf.h>

enum { RUN = 8, STRIDE = 16, WARM_UPS = 10, BATCHES = 7, BATCH_LENGTH = 20 };

/* The value of the elements of dst that no exchange may write. */
#define UNTOUCHED (-1.0)

#define CallCuda(call) \
  do { \
    cudaError_t status_ = (call); \
    PetscCheck(status_ == cudaSuccess, PETSC_COMM_SELF, PETSC_ERR_GPU, "%s: %s", #call, cudaGetErrorString(status_)); \
  } while (0)

typedef struct {
  bool host, runs;
  int count;       /* of sizes */
  PetscInt *sizes; /* of the payloads, in doubles */
} Options;

typedef struct {
  PetscMPIInt rank, ranks, previous;
  PetscInt n; /* doubles in the payload; src, dst and scratch each hold 2n */
  PetscMemType memory;
  double *src, *dst;
  double *scratch; /* always on the host */
  MPI_Datatype unit;
  PetscSF sf;
} Ring;

/* Returns where element k of the payload lies in src and in dst. */
static PetscInt Slot(PetscInt k) { return k / RUN * STRIDE + k % RUN; }

/* Returns element i of a rank's src. */
static double Value(PetscMPIInt rank, PetscInt i, int salt) { return rank * 4294967296.0 + (double)i + salt; }

static PetscErrorCode Allocate(const Ring *ring, double **array)
{
  PetscFunctionBeginUser;
  if (PetscMemTypeHost(ring->memory)) PetscCall(PetscMalloc1(2 * ring->n, array));
  else CallCuda(cudaMalloc((void **)array, 2 * (size_t)ring->n * sizeof(double)));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Release(const Ring *ring, double *array)
{
  PetscFunctionBeginUser;
  if (PetscMemTypeHost(ring->memory)) PetscCall(PetscFree(array));
  else CallCuda(cudaFree(array));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Copies a whole array to or from scratch, and returns once the data has arrived. */
static PetscErrorCode Copy(const Ring *ring, double *to, const double *from)
{
  size_t bytes = 2 * (size_t)ring->n * sizeof(double);

  PetscFunctionBeginUser;
  if (PetscMemTypeHost(ring->memory)) {
    memcpy(to, from, bytes);
  } else {
    CallCuda(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
    CallCuda(cudaDeviceSynchronize());
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode FillSrc(const Ring *ring, int salt)
{
  PetscFunctionBeginUser;
  for (PetscInt i = 0; i < 2 * ring->n; i++) ring->scratch[i] = Value(ring->rank, i, salt);
  PetscCall(Copy(ring, ring->src, ring->scratch));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Sets up the star forest, with one edge for every `width` doubles. Collective. */
static PetscErrorCode Connect(Ring *ring, int width)
{
  PetscInt edges = ring->n / width, *leaves;
  PetscSFNode *roots;

  PetscFunctionBeginUser;
  ring->unit = MPI_DOUBLE;
  if (width > 1) {
    PetscCallMPI(MPI_Type_contiguous(width, MPI_DOUBLE, &ring->unit));
    PetscCallMPI(MPI_Type_commit(&ring->unit));
  }
  PetscCall(PetscMalloc1(edges, &leaves));
  PetscCall(PetscMalloc1(edges, &roots));
  for (PetscInt e = 0; e < edges; e++) {
    leaves[e] = Slot(e * width) / width;
    roots[e].rank = ring->previous;
    roots[e].index = leaves[e];
  }
  PetscCall(PetscSFCreate(PETSC_COMM_WORLD, &ring->sf));
  PetscCall(PetscSFSetFromOptions(ring->sf));
  PetscCall(PetscSFSetGraph(ring->sf, 2 * edges, edges, leaves, PETSC_OWN_POINTER, roots, PETSC_OWN_POINTER));
  PetscCall(PetscSFSetUp(ring->sf));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Makes a ring for a payload of n doubles, with dst untouched and src not yet filled. Collective. */
static PetscErrorCode RingCreate(const Options *options, PetscInt n, Ring *ring)
{
  PetscFunctionBeginUser;
  PetscCallMPI(MPI_Comm_rank(PETSC_COMM_WORLD, &ring->rank));
  PetscCallMPI(MPI_Comm_size(PETSC_COMM_WORLD, &ring->ranks));
  ring->previous = (ring->rank + ring->ranks - 1) % ring->ranks;
  ring->n = n;
  ring->memory = options->host ? PETSC_MEMTYPE_HOST : PETSC_MEMTYPE_CUDA;
  PetscCall(Allocate(ring, &ring->src));
  PetscCall(Allocate(ring, &ring->dst));
  PetscCall(PetscMalloc1(2 * n, &ring->scratch));
  for (PetscInt i = 0; i < 2 * n; i++) ring->scratch[i] = UNTOUCHED;
  PetscCall(Copy(ring, ring->dst, ring->scratch));
  PetscCall(Connect(ring, options->runs ? RUN : 1));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Collective. */
static PetscErrorCode RingDestroy(Ring *ring)
{
  PetscFunctionBeginUser;
  PetscCall(PetscSFDestroy(&ring->sf));
  if (ring->unit != MPI_DOUBLE) PetscCallMPI(MPI_Type_free(&ring->unit));
  PetscCall(Release(ring, ring->src));
  PetscCall(Release(ring, ring->dst));
  PetscCall(PetscFree(ring->scratch));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Does `count` exchanges, each to its end. Collective. */
static PetscErrorCode Exchange(const Ring *ring, int count)
{
  PetscFunctionBeginUser;
  for (int i = 0; i < count; i++) {
    PetscCall(PetscSFBcastWithMemTypeBegin(ring->sf, ring->unit, ring->memory, ring->src, ring->memory, ring->dst,
                                           MPI_REPLACE));
    PetscCall(PetscSFBcastEnd(ring->sf, ring->unit, ring->src, ring->dst, MPI_REPLACE));
    if (PetscMemTypeDevice(ring->memory)) CallCuda(cudaDeviceSynchronize());
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static int CompareDoubles(const void *a, const void *b)
{
  double x = *(const double *)a, y = *(const double *)b;
  return (x > y) - (x < y);
}

/* Finds the seconds for one exchange in the median batch. A batch lasts as long as its slowest rank. Collective. */
static PetscErrorCode Time(const Ring *ring, double *seconds)
{
  double batches[BATCHES];

  PetscFunctionBeginUser;
  for (int b = 0; b < BATCHES; b++) {
    PetscCallMPI(MPI_Barrier(PETSC_COMM_WORLD));
    double start = MPI_Wtime();
    PetscCall(Exchange(ring, BATCH_LENGTH));
    batches[b] = MPI_Wtime() - start;
  }
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, batches, BATCHES, MPI_DOUBLE, MPI_MAX, PETSC_COMM_WORLD));
  qsort(batches, BATCHES, sizeof batches[0], CompareDoubles);
  *seconds = batches[BATCHES / 2] / BATCH_LENGTH;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Checks all of dst on every rank. Each rank prints its first fault. Collective. */
static PetscErrorCode Check(const Ring *ring, int salt, bool *correct)
{
  PetscInt last = Slot(ring->n - 1);
  int fault = 0;

  PetscFunctionBeginUser;
  PetscCall(Copy(ring, ring->scratch, ring->dst));
  for (PetscInt i = 0; i < 2 * ring->n && !fault; i++) {
    double want = i % STRIDE < RUN && i <= last ? Value(ring->previous, i, salt) : UNTOUCHED;
    fault = ring->scratch[i] != want;
    if (fault)
      fprintf(stderr, "petscsf_ring: rank %d: %zu bytes: dst[%" PetscInt_FMT "] is %.17g, but should be %.17g\n",
              ring->rank, (size_t)ring->n * sizeof(double), i, ring->scratch[i], want);
  }
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, &fault, 1, MPI_INT, MPI_MAX, PETSC_COMM_WORLD));
  *correct = !fault;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Times and checks a payload of n doubles, and prints its line if the data is correct. Collective. */
static PetscErrorCode Measure(const Options *options, PetscInt n, bool *correct)
{
  Ring ring = {0};
  double seconds = 0;

  PetscFunctionBeginUser;
  PetscCall(RingCreate(options, n, &ring));
  PetscCall(FillSrc(&ring, 0));
  PetscCall(Exchange(&ring, WARM_UPS));
  /* A new salt, so that what the warm-up delivered can't pass the check. */
  PetscCall(FillSrc(&ring, 1));
  PetscCall(Time(&ring, &seconds));
  PetscCall(Check(&ring, 1, correct));
  if (*correct && ring.rank == 0) {
    printf("petscsf %d %zu %.2f\n", ring.ranks, (size_t)n * sizeof(double), seconds * 1e6);
    fflush(stdout);
  }
  PetscCall(RingDestroy(&ring));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Returns the doubles in a payload of `text` bytes, or 0 unless they fill whole edges that a PetscInt can index. */
static PetscInt ParseSize(const char *text, int width)
{
  char *end;
  errno = 0;
  long long bytes = strtoll(text, &end, 10), n = bytes / (long long)sizeof(double);
  if (errno || *end || bytes <= 0 || bytes % (width * (long long)sizeof(double)) || n > PETSC_INT_MAX / 2) return 0;
  return (PetscInt)n;
}

/* Fills in options, and sets *bad to the first argument that makes no sense, or to NULL. */
static PetscErrorCode ParseArguments(int argc, char **argv, Options *options, const char **bad)
{
  static const char *const defaults[] = {"1024", "131072", "8388608", "134217728"};
  const int default_count = (int)PETSC_STATIC_ARRAY_LENGTH(defaults);
  const char **sizes;

  PetscFunctionBeginUser;
  PetscCall(PetscMalloc1(argc + default_count, &sizes));
  for (int i = 1; i < argc; i++) {
    if (!strcmp(argv[i], "-host")) options->host = true;
    else if (!strcmp(argv[i], "-runs")) options->runs = true;
    else sizes[options->count++] = argv[i];
  }
  if (options->count == 0) {
    memcpy(sizes, defaults, sizeof defaults);
    options->count = default_count;
  }
  PetscCall(PetscMalloc1(options->count, &options->sizes));
  *bad = NULL;
  for (int i = 0; i < options->count && !*bad; i++) {
    options->sizes[i] = ParseSize(sizes[i], options->runs ? RUN : 1);
    if (options->sizes[i] == 0) *bad = sizes[i];
  }
  PetscCall(PetscFree(sizes));
  PetscFunctionReturn(PETSC_SUCCESS);
}

int main(int argc, char **argv)
{
  Options options = {0};
  const char *bad = NULL;
  bool correct = true;

  /* Set first, so that PETSC_OPTIONS can override it. PETSc stops with a message if the MPI is not GPU-aware. */
  PetscCall(PetscOptionsSetValue(NULL, "-use_gpu_aware_mpi", "1"));
  PetscCall(PetscInitializeNoArguments());
  PetscCall(ParseArguments(argc, argv, &options, &bad));
  if (bad) {
    PetscCall(PetscFPrintf(PETSC_COMM_WORLD, PETSC_STDERR,
                           "petscsf_ring: bad argument \"%s\": a size is a positive multiple of %d bytes that PETSc's "
                           "integers can index\nusage: petscsf_ring [-host] [-runs] [BYTES...]\n",
                           bad, (options.runs ? RUN : 1) * (int)sizeof(double)));
  } else {
    /* PETSc picks this rank's GPU, which must happen before the first allocation. */
    if (!options.host) PetscCall(PetscDeviceInitialize(PETSC_DEVICE_CUDA));
    for (int i = 0; i < options.count && correct; i++) PetscCall(Measure(&options, options.sizes[i], &correct));
  }
  PetscCall(PetscFree(options.sizes));
  PetscCall(PetscFinalize());
  return bad ? 2 : !correct;
}
