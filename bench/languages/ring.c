// Times a bound ring of 1 KiB from C, as ring/main.go does from Go.

#define _POSIX_C_SOURCE 199309L
#include <ferry.h>
#include <math.h>
#include <stdio.h>
#include <time.h>

enum { items = 128, batches = 50, rounds = 2000 };

static void check(int code) {
  if (code != FERRY_OK) ferry_abort(NULL);
}

static double microseconds(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * 1e6 + t.tv_nsec / 1e3;
}

int main(void) {
  ferry_comm comm;
  ferry_plan plan;
  ferry_exchange ring;
  int rank, size, dest[items];
  double received[items] = {0}, sent[items], best = INFINITY;
  check(ferry_comm_world(&(ferry_options){.size = sizeof(ferry_options), .device = FERRY_DEVICE_CPU}, &comm));
  check(ferry_comm_rank(comm, &rank));
  check(ferry_comm_size(comm, &size));
  for (int i = 0; i < items; i++) {
    dest[i] = (rank + 1) % size;
    sent[i] = rank + 1;
  }
  ferry_array list = ferry_vector(dest, FERRY_INT32, items);
  ferry_array dst = ferry_vector(received, FERRY_FLOAT64, items), src = ferry_vector(sent, FERRY_FLOAT64, items);
  check(ferry_plan_from_sends(comm, &list, NULL, &plan));
  check(ferry_bind(plan, &dst, &src, FERRY_REPLACE, &ring));
  for (int batch = 0; batch < batches; batch++) {
    double began = microseconds();
    for (int i = 0; i < rounds; i++) check(ferry_exchange_run(ring));
    best = fmin(best, microseconds() - began);
  }
  if (received[items - 1] != (rank + size - 1) % size + 1) ferry_abort("the ring gave a wrong value");
  if (rank == 0) printf("%.4f\n", best / rounds);
  check(ferry_close(ring));
  check(ferry_finalize());
  return 0;
}
