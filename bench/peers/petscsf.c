/*
 * The suites exchange, halo, setup and mesh on PetscSF, on the host or with a CUDA-aware MPI. Its modes:
 *
 *   basic, neighbor             that type of star forest, with an edge for each item
 *   basic-runs, neighbor-runs   the same with an edge for each run, which only a ring has
 *   basic-copies                for a mesh: in place, with a leaf for each copy that is not its point's owner
 *   basic-global                for a mesh: through a vector of the owned points, with a leaf for every item, as a DM does
 *
 * The type neighbor is for the host alone: Open MPI crashes on a device pointer in a nonblocking collective.
 */
#include <stdio.h>
#include <stdlib.h>

#include <petscdevice.h>
#include <petscsf.h>

#include "exchange.h"
#include "harness.h"
#include "hexes.h"
#include "memory.h"

#define Call(call) PetscCallAbort(PETSC_COMM_WORLD, call)

typedef struct {
  PetscInt num_roots, num_leaves;
  PetscInt *leaves; /* null if they are 0, 1, 2... */
  PetscSFNode *roots;
  MPI_Datatype unit;
  PetscMemType memory;
  double *dst, *src;
  PetscSF sf;
} Forest;

static void *Prepare(const Pattern *p, double *dst, double *src)
{
  Forest *f = Zeroed(1, sizeof *f);
  *f = (Forest){.num_roots = p->num_src, .num_leaves = p->count, .unit = MPI_DOUBLE, .dst = dst, .src = src};
  f->memory = OnGpu() ? PETSC_MEMTYPE_CUDA : PETSC_MEMTYPE_HOST;
  if (p->width > 1) {
    MPI_Type_contiguous(p->width, MPI_DOUBLE, &f->unit);
    MPI_Type_commit(&f->unit);
  }
  f->roots = Zeroed(p->count, sizeof f->roots[0]);
  if (p->count < p->num_dst) f->leaves = Zeroed(p->count, sizeof f->leaves[0]);
  for (int e = 0; e < p->count; e++) {
    f->roots[e].rank = p->edges[e].owner;
    f->roots[e].index = p->edges[e].from;
    if (f->leaves) f->leaves[e] = p->edges[e].to;
  }
  return f;
}

static void Connect(Forest *f, PetscSFType type)
{
  Call(PetscSFCreate(PETSC_COMM_WORLD, &f->sf));
  Call(PetscSFSetType(f->sf, type));
  Call(PetscSFSetFromOptions(f->sf));
  Call(PetscSFSetGraph(f->sf, f->num_roots, f->num_leaves, f->leaves, PETSC_USE_POINTER, f->roots, PETSC_USE_POINTER));
  Call(PetscSFSetUp(f->sf));
}

static void ConnectBasic(void *forest) { Connect(forest, PETSCSFBASIC); }

static void ConnectNeighbor(void *forest) { Connect(forest, PETSCSFNEIGHBOR); }

static void Broadcast(void *forest)
{
  Forest *f = forest;
  Call(PetscSFBcastWithMemTypeBegin(f->sf, f->unit, f->memory, f->src, f->memory, f->dst, MPI_REPLACE));
  Call(PetscSFBcastEnd(f->sf, f->unit, f->src, f->dst, MPI_REPLACE));
}

static void Disconnect(void *forest) { Call(PetscSFDestroy(&((Forest *)forest)->sf)); }

static void Free(void *forest)
{
  Forest *f = forest;
  if (f->unit != MPI_DOUBLE) MPI_Type_free(&f->unit);
  free(f->leaves);
  free(f->roots);
  free(f);
}

/* In place, dst and src are one array. */
static void *ConnectCopies(const Owner *owners, int items, double *values)
{
  Pattern p = {.num_src = items, .num_dst = items, .width = 1, .edges = Zeroed(items, sizeof(Edge))};
  for (int i = 0; i < items; i++)
    if (owners[i].rank != world_rank || owners[i].item != i) p.edges[p.count++] = (Edge){i, owners[i].rank, owners[i].item};
  Forest *f = Prepare(&p, values, values);
  free(p.edges);
  ConnectBasic(f);
  return f;
}

/* The owners' numbers reach their copies through the forest that works in place. */
static void *ConnectGlobal(const Owner *owners, int items, double *values)
{
  Pattern p = {.num_dst = items, .width = 1, .count = items, .edges = Zeroed(items, sizeof(Edge))};
  int *numbers = Zeroed(items, sizeof(int));
  for (int i = 0; i < items; i++)
    if (owners[i].rank == world_rank && owners[i].item == i) numbers[i] = p.num_src++;
  Forest *copies = ConnectCopies(owners, items, values);
  Call(PetscSFBcastWithMemTypeBegin(copies->sf, MPI_INT, PETSC_MEMTYPE_HOST, numbers, PETSC_MEMTYPE_HOST, numbers, MPI_REPLACE));
  Call(PetscSFBcastEnd(copies->sf, MPI_INT, numbers, numbers, MPI_REPLACE));
  Disconnect(copies);
  Free(copies);
  for (int i = 0; i < items; i++) p.edges[i] = (Edge){i, owners[i].rank, numbers[i]};
  Forest *f = Prepare(&p, values, Allocate(p.num_src * sizeof(double)));
  free(numbers);
  free(p.edges);
  ConnectBasic(f);
  return f;
}

static void SumCopies(void *forest)
{
  Forest *f = forest;
  if (f->src != f->dst) Ramp(f->src, f->num_roots, 0, 0);
  Call(PetscSFReduceWithMemTypeBegin(f->sf, f->unit, f->memory, f->dst, f->memory, f->src, MPI_SUM));
  Call(PetscSFReduceEnd(f->sf, f->unit, f->dst, f->src, MPI_SUM));
  Broadcast(f);
}

static void DisconnectCopies(void *forest)
{
  Forest *f = forest;
  Disconnect(f);
  if (f->src != f->dst) Release(f->src);
  Free(f);
}

int main(int argc, char **argv)
{
  static const Way ways[] = {
    {"basic", false, true, Prepare, ConnectBasic, Broadcast, Disconnect, Free},
    {"basic-runs", true, false, Prepare, ConnectBasic, Broadcast, Disconnect, Free},
    {"neighbor", false, true, Prepare, ConnectNeighbor, Broadcast, Disconnect, Free},
    {"neighbor-runs", true, false, Prepare, ConnectNeighbor, Broadcast, Disconnect, Free},
  };
  static const Summer summers[] = {
    {"basic-copies", ConnectCopies, SumCopies, DisconnectCopies},
    {"basic-global", ConnectGlobal, SumCopies, DisconnectCopies},
  };
  char version[32];
  snprintf(version, sizeof version, "%d.%d.%d", PETSC_VERSION_MAJOR, PETSC_VERSION_MINOR, PETSC_VERSION_SUBMINOR);

  /* Set first, so that PETSC_OPTIONS can override it. PETSc stops with a message if the MPI is not GPU-aware. */
  if (OnGpu()) PetscCall(PetscOptionsSetValue(NULL, "-use_gpu_aware_mpi", "1"));
  PetscCall(PetscInitializeNoArguments());
  if (OnGpu()) PetscCall(PetscDeviceInitialize(PETSC_DEVICE_CUDA));
  Start("petscsf", version, argc, argv);
  MeasureWays(ways, OnGpu() ? 2 : 4);
  MeasureMeshSums(summers, 2);
  PetscCall(PetscFinalize());
  return 0;
}
