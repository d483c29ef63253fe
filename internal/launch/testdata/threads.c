// Wraps an MPI as a profiler does. It tells of the constructors' blocking calls, and of calls that overlap.
#include <stdint.h>
#include <stdio.h>

typedef uintptr_t word;
#define PARAMETERS word a, word b, word c, word d, word e, word f, word g, word h, word i, word j

static _Atomic int inside, told;

#define WRAP(name, text) \
  int P##name(PARAMETERS); \
  int name(PARAMETERS) { \
    if (inside++ && !told++) dprintf(1, "calls overlap\n"); \
    if (*text) dprintf(1, "%s", text); \
    int code = P##name(a, b, c, d, e, f, g, h, i, j); \
    inside--; \
    return code; \
  }

WRAP(MPI_Comm_split, "a call blocks\n")
WRAP(MPI_Dist_graph_create_adjacent, "a call blocks\n")
WRAP(MPI_Iprobe, "")
WRAP(MPI_Irecv, "")
WRAP(MPI_Isend, "")
WRAP(MPI_Test, "")
