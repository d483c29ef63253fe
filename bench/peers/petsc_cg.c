/*
 * The task suite's CG as a user of PETSc has it: KSPCG with PCJACOBI, on an AIJ matrix that is split by rows.
 *
 * As in Ferry's, no norm is taken, so an iteration is one exchange and two sums. A call is a whole solve of ITERATIONS,
 * and the time that it reports is for one of them.
 */
#include <stdio.h>

#include <petscdevice.h>
#include <petscksp.h>

#include "harness.h"
#include "memory.h"

#define Call(call) PetscCallAbort(PETSC_COMM_WORLD, call)

enum { SIDE = 48, PLANE = SIDE * SIDE, ROWS = PLANE * SIDE, ITERATIONS = 4 * SIDE };

typedef struct {
  KSP ksp;
  Vec b, x;
} Solver;

static Mat Poisson(void)
{
  Mat a;
  PetscInt first, end;
  Call(MatCreate(PETSC_COMM_WORLD, &a));
  Call(MatSetSizes(a, PETSC_DECIDE, PETSC_DECIDE, ROWS, ROWS));
  Call(MatSetType(a, OnGpu() ? MATAIJCUSPARSE : MATAIJ));
  Call(MatSeqAIJSetPreallocation(a, 7, NULL));
  Call(MatMPIAIJSetPreallocation(a, 7, NULL, 3, NULL));
  Call(MatGetOwnershipRange(a, &first, &end));
  for (PetscInt row = first; row < end; row++) {
    Call(MatSetValue(a, row, row, 6, INSERT_VALUES));
    for (PetscInt step = 1; step <= PLANE; step *= SIDE) {
      if (row / step % SIDE > 0) Call(MatSetValue(a, row, row - step, -1, INSERT_VALUES));
      if (row / step % SIDE < SIDE - 1) Call(MatSetValue(a, row, row + step, -1, INSERT_VALUES));
    }
  }
  Call(MatAssemblyBegin(a, MAT_FINAL_ASSEMBLY));
  Call(MatAssemblyEnd(a, MAT_FINAL_ASSEMBLY));
  return a;
}

static void Solve(void *solver)
{
  Solver *s = solver;
  Call(KSPSolve(s->ksp, s->b, s->x));
  Finish();
}

/* The solution is all ones. */
static void Check(const Solver *s)
{
  PetscInt iterations;
  PetscReal error;
  Call(KSPGetIterationNumber(s->ksp, &iterations));
  Call(VecShift(s->x, -1));
  Call(VecNorm(s->x, NORM_INFINITY, &error));
  if (iterations != ITERATIONS || !(error <= 1e-8)) Fail("after %d iterations an unknown is off by %g", (int)iterations, (double)error);
}

static void Measure(Name name)
{
  Solver s;
  PC pc;
  Mat a = Poisson();
  Call(MatCreateVecs(a, &s.x, &s.b));
  Call(VecSet(s.x, 1));
  Call(MatMult(a, s.x, s.b));
  Call(KSPCreate(PETSC_COMM_WORLD, &s.ksp));
  Call(KSPSetOperators(s.ksp, a, a));
  Call(KSPSetType(s.ksp, KSPCG));
  Call(KSPGetPC(s.ksp, &pc));
  Call(PCSetType(pc, PCJACOBI));
  Call(KSPSetNormType(s.ksp, KSP_NORM_NONE));
  Call(KSPSetConvergenceTest(s.ksp, KSPConvergedSkip, NULL, NULL));
  Call(KSPSetTolerances(s.ksp, 0, 0, PETSC_CURRENT, ITERATIONS));

  Timing t = Time(Solve, &s);
  Check(&s);
  const int neighbours = (world_rank > 0) + (world_rank < world_size - 1);
  Report(name, neighbours * PLANE * sizeof(double), (Timing){t.median / ITERATIONS, t.low / ITERATIONS, t.high / ITERATIONS, t.calls});
  Call(KSPDestroy(&s.ksp));
  Call(VecDestroy(&s.b));
  Call(VecDestroy(&s.x));
  Call(MatDestroy(&a));
}

int main(int argc, char **argv)
{
  const Name name = {"task", "cg", "ksp", "48x48x48"};
  char version[32];
  snprintf(version, sizeof version, "%d.%d.%d", PETSC_VERSION_MAJOR, PETSC_VERSION_MINOR, PETSC_VERSION_SUBMINOR);

  if (OnGpu()) PetscCall(PetscOptionsSetValue(NULL, "-use_gpu_aware_mpi", "1"));
  PetscCall(PetscInitializeNoArguments());
  if (OnGpu()) PetscCall(PetscDeviceInitialize(PETSC_DEVICE_CUDA));
  Start("petsc", version, argc, argv);
  if (Chosen(name)) Measure(name);
  PetscCall(PetscFinalize());
  return 0;
}
