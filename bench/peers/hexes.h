/* The sums of the suite mesh, for a peer that can join the copies of a point. */
#ifndef HEXES_H
#define HEXES_H

#include <stdbool.h>

/* For each of a rank's items, the first item of the whole mesh that stands for the same point. */
typedef struct {
  int rank, item;
} Owner;

/* One way in which a peer sums the copies in place. Its functions are collective. */
typedef struct {
  const char *mode;
  void *(*connect)(const Owner *owners, int items, double *values);
  /* It may leave work queued on the device. */
  void (*sum)(void *state);
  void (*disconnect)(void *state);
} Summer;

/* Times, checks and reports the chosen cases. Collective. */
void MeasureMeshSums(const Summer *summers, int count);

#endif
