// Wraps an MPI as a profiler does, to print which of the stand-in's GPUs is current as it starts and ends.
#include <stdio.h>

int stand_in_current_gpu(void);
int PMPI_Init_thread(int *argc, char ***argv, int required, int *provided);
int PMPI_Finalize(void);

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
  dprintf(1, "MPI starts on GPU %d\n", stand_in_current_gpu());
  return PMPI_Init_thread(argc, argv, required, provided);
}

int MPI_Finalize(void) {
  dprintf(1, "MPI ends on GPU %d\n", stand_in_current_gpu());
  return PMPI_Finalize();
}
