// Tests a program that runs MPI itself, with no threads, on at least two ranks. With an argument, its last rank aborts.

#include <mpi.h>

#include "check.h"

int main(int argc, char **argv) {
  ferry_comm comm;
  FAILS(ferry_comm_from_mpi(0, NULL, &comm), FERRY_ERR_INVALID, -1, "MPI is not initialised");
  MPI_Init(&argc, &argv);
  int rank, size, mine, expected, total;
  MPI_Comm half;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);

  ferry_options wrong = {.size = sizeof wrong, .route = rank == 1 ? 99 : 0};
  FAILS(ferry_comm_from_mpi(MPI_Comm_c2f(MPI_COMM_WORLD), &wrong, &comm), FERRY_ERR_INVALID, 1, "the route is 99");
  FAILS(ferry_comm_from_mpi(MPI_Comm_c2f(MPI_COMM_NULL), NULL, &comm), FERRY_ERR_INVALID, -1, "MPI_COMM_NULL");
  OK(ferry_comm_from_mpi(MPI_Comm_c2f(half), NULL, &comm));
  OK(ferry_comm_rank(comm, &mine));
  MPI_Comm_rank(half, &expected);
  CHECK(mine == expected);

  ferry_array dst = ferry_vector(&total, FERRY_INT32, 1), src = ferry_vector(&rank, FERRY_INT32, 1);
  OK(ferry_allreduce(comm, &dst, &src, FERRY_SUM));
  MPI_Allreduce(&rank, &expected, 1, MPI_INT, MPI_SUM, half);
  CHECK(total == expected);
  if (argc > 1 && rank == size - 1) ferry_abort(argv[1]);

  MPI_Comm_free(&half);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
  CHECK(ferry_barrier(comm) == FERRY_ERR_CLOSED);
  OK(ferry_close(comm));
  return 0;
}
