#include "solver.h"

#include <mpi.h>
#include <pthread.h>

#if defined(MPI_ABI_VERSION) && MPI_ABI_VERSION > 0
#define to_handle MPI_Comm_toint
#define from_handle MPI_Comm_fromint
#else
#define to_handle MPI_Comm_c2f
#define from_handle MPI_Comm_f2c
#endif

enum { messages = 3 };

static pthread_t main_thread;
static _Atomic int calls, stray_calls;
static MPI_Request sends[messages];
static int payloads[messages];

static void note_call(void) {
  calls++;
  stray_calls += !pthread_equal(pthread_self(), main_thread);
}

// Ferry finds these before the library's own, as it would a profiler's.
int MPI_Test(MPI_Request *request, int *done, MPI_Status *status) {
  note_call();
  return PMPI_Test(request, done, status);
}

int MPI_Comm_split(MPI_Comm comm, int color, int key, MPI_Comm *part) {
  note_call();
  return PMPI_Comm_split(comm, color, key, part);
}

int solver_calls(void) { return calls; }
int solver_stray_calls(void) { return stray_calls; }

static int rank_in(MPI_Comm comm) {
  int rank;
  MPI_Comm_rank(comm, &rank);
  return rank;
}

static int neighbor(MPI_Comm comm, int step) {
  int size;
  MPI_Comm_size(comm, &size);
  return (rank_in(comm) + size + step) % size;
}

int solver_init(void) {
  main_thread = pthread_self();
  MPI_Init(0, 0);
  return to_handle(MPI_COMM_WORLD);
}

int solver_is_serial(void) {
  int level;
  MPI_Query_thread(&level);
  return level < MPI_THREAD_MULTIPLE;
}

int solver_half(void) {
  MPI_Comm half;
  int rank = rank_in(MPI_COMM_WORLD);
  PMPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);
  return to_handle(half);
}

int solver_bridge(int half) {
  MPI_Comm bridge;
  int size, parity = rank_in(MPI_COMM_WORLD) % 2;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  int other_leader = (size - 1) % 2 == parity ? size - 2 : size - 1;
  MPI_Intercomm_create(from_handle(half), 0, MPI_COMM_WORLD, other_leader, 99, &bridge);
  return to_handle(bridge);
}

void solver_start_ring(int handle) {
  MPI_Comm comm = from_handle(handle);
  for (int tag = 0; tag < messages; tag++) {
    payloads[tag] = 100 * rank_in(comm) + tag;
    MPI_Isend(&payloads[tag], 1, MPI_INT, neighbor(comm, 1), tag, comm, &sends[tag]);
  }
}

int solver_finish_ring(int handle) {
  MPI_Comm comm = from_handle(handle);
  int right = 1, more;
  for (int tag = 0; tag < messages; tag++) {
    int got;
    MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, MPI_STATUS_IGNORE);
    right &= got == 100 * neighbor(comm, -1) + tag;
  }
  for (int tag = 0; tag < messages; tag++) MPI_Wait(&sends[tag], MPI_STATUS_IGNORE);
  MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &more, MPI_STATUS_IGNORE);
  return right && !more;
}

int solver_sum(int comm, int x) {
  MPI_Allreduce(MPI_IN_PLACE, &x, 1, MPI_INT, MPI_SUM, from_handle(comm));
  return x;
}

void solver_finalize(void) { MPI_Finalize(); }
