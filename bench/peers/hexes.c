/* A cube of hexahedra of order 7, as in internal/tool/bench/hexes.go. */
#include "hexes.h"

#include <stdio.h>
#include <stdlib.h>

#include "harness.h"
#include "memory.h"

enum { ORDER = 7, SIDE = ORDER + 1, POINTS = SIDE * SIDE * SIDE };

static int Elements(void) { return quick ? 8 : 20; } /* along each axis */

static int First(int rank) { return Elements() * Elements() * Elements() * rank / world_size; }

static int Items(int rank) { return (First(rank + 1) - First(rank)) * POINTS; }

static int Id(int rank, int item)
{
  int n = Elements(), element = First(rank) + item / POINTS, point = item % POINTS, id = 0;
  for (int axis = 0, stride = 1; axis < 3; axis++, element /= n, point /= SIDE, stride *= n * ORDER + 1)
    id += (element % n * ORDER + point % SIDE) * stride;
  return id;
}

static int Distinct(void) { return Id(world_size - 1, Items(world_size - 1) - 1) + 1; }

static Owner *FindOwners(void)
{
  Owner *by_id = Zeroed(Distinct(), sizeof *by_id), *owners = Zeroed(Items(world_rank), sizeof *owners);
  for (int rank = world_rank; rank >= 0; rank--)
    for (int item = Items(rank) - 1; item >= 0; item--) by_id[Id(rank, item)] = (Owner){rank, item};
  for (int item = 0; item < Items(world_rank); item++) owners[item] = by_id[Id(world_rank, item)];
  free(by_id);
  return owners;
}

static void Check(const double *values, int salt)
{
  int items = Items(world_rank);
  double *sums = Zeroed(Distinct(), sizeof *sums), *got = Zeroed(items, sizeof *got);
  for (int rank = 0; rank < world_size; rank++)
    for (int item = 0; item < Items(rank); item++) sums[Id(rank, item)] += Value(rank, item, salt);
  Transfer(got, values, items * sizeof *got);
  for (int item = 0; item < items; item++)
    if (got[item] != sums[Id(world_rank, item)]) Fail("item %d holds %.17g, but should hold %.17g", item, got[item], sums[Id(world_rank, item)]);
  free(got);
  free(sums);
}

typedef struct {
  const Summer *summer;
  void *state;
} Trial;

static void Sum(void *trial)
{
  Trial *t = trial;
  t->summer->sum(t->state);
  Finish();
}

void MeasureMeshSums(const Summer *summers, int count)
{
  char size[32];
  snprintf(size, sizeof size, "%dx%dx%d", Elements(), Elements(), Elements());
  for (int i = 0; i < count; i++) {
    Name name = {"mesh", "sum", summers[i].mode, size};
    if (!Chosen(name)) continue;
    int items = Items(world_rank);
    double *values = Allocate(items * sizeof *values);
    Owner *owners = FindOwners();
    Trial t = {&summers[i], summers[i].connect(owners, items, values)};
    free(owners);
    Ramp(values, items, Value(world_rank, 0, 0), 1);
    Finish();
    Timing timing = Time(Sum, &t);
    Ramp(values, items, Value(world_rank, 0, 1), 1);
    Finish();
    Sum(&t);
    Check(values, 1);
    Report(name, items * sizeof *values, timing);
    summers[i].disconnect(t.state);
    Release(values);
  }
}
