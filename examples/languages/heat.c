// The problem of examples/heat in C, on the host: the heat equation in a periodic unit cube, from a sine mode.
//
//   cc heat.c $(pkg-config --cflags --libs ferry) -lm -o heat && mpirun -n 4 ./heat

#include <ferry.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 64, STEPS = 100 };
static const double pi = 3.14159265358979323846;

static void check(int code) {
  if (code != FERRY_OK) ferry_abort(NULL);
}

// mode is the first temperature at a point of the padded block.
static double mode(const ferry_block *b, int64_t x, int64_t y, int64_t z) {
  double k = 2 * pi / N;
  return sin(k * (b->start[0] + x - 1) + 1) * sin(2 * k * (b->start[1] + y - 1) + 1) * sin(3 * k * (b->start[2] + z - 1) + 1);
}

#define EACH_POINT(b)                          \
  for (int64_t x = 1; x <= b.extent[0]; x++)   \
    for (int64_t y = 1; y <= b.extent[1]; y++) \
      for (int64_t z = 1, i = x * sx + y * sy + 1; z <= b.extent[2]; z++, i++)

int main(void) {
  ferry_comm comm;
  int rank, size;
  check(ferry_comm_world(&(ferry_options){.size = sizeof(ferry_options), .device = FERRY_DEVICE_CPU}, &comm));
  check(ferry_comm_rank(comm, &rank));
  check(ferry_comm_size(comm, &size));

  ferry_layout layout;
  ferry_plan plan;
  ferry_block block = {.size = sizeof block};
  ferry_halo faces = {.size = sizeof faces, .low = {1, 1, 1}, .high = {1, 1, 1}, .periodic = {1, 1, 1}};
  check(ferry_layout_create(3, (int64_t[]){N, N, N}, NULL, NULL, NULL, size, &layout));
  check(ferry_layout_block(layout, rank, &block));
  check(ferry_plan_halo(comm, layout, &faces, NULL, &plan));

  // The two fields take turns as the source, so each has its own exchange.
  int64_t padded[] = {block.extent[0] + 2, block.extent[1] + 2, block.extent[2] + 2}, sy = padded[2], sx = padded[1] * sy;
  double *fields[2];
  ferry_exchange ghosts[2];
  for (int f = 0; f < 2; f++) {
    fields[f] = calloc(padded[0] * sx, sizeof(double));
    ferry_array a = ferry_dense(fields[f], FERRY_FLOAT64, 3, padded);
    check(ferry_bind(plan, &a, &a, FERRY_REPLACE, &ghosts[f]));
  }
  EACH_POINT(block) fields[0][i] = mode(&block, x, y, z);

  for (int step = 0; step < STEPS; step++) {
    double *u = fields[step % 2], *next = fields[1 - step % 2];
    check(ferry_exchange_run(ghosts[step % 2]));
    EACH_POINT(block) next[i] = u[i] + (u[i - sx] + u[i + sx] + u[i - sy] + u[i + sy] + u[i - 1] + u[i + 1] - 6 * u[i]) / 12;
  }

  double dt = 1.0 / (12 * N * N), amplitude = exp(-56 * pi * pi * dt * STEPS), error = 0;
  EACH_POINT(block) error = fmax(error, fabs(fields[STEPS % 2][i] - amplitude * mode(&block, x, y, z)));
  ferry_array worst = ferry_vector(&error, FERRY_FLOAT64, 1);
  check(ferry_allreduce(comm, &worst, &worst, FERRY_MAX));
  if (rank == 0) printf("%d ranks on cpu: max error %.12e\n", size, error);

  void *handles[] = {ghosts[0], ghosts[1], plan, layout, comm};
  for (int h = 0; h < 5; h++) check(ferry_close(handles[h]));
  check(ferry_finalize());
  free(fields[0]);
  free(fields[1]);
  return 0;
}
