// Times a bound ring of 1 KiB from C, as ring/main.go does from Go.

#define _POSIX_C_SOURCE 199309L
#include <ferry.h>
#include <math.h>
#include <stdio.h>
#include <time.h>

enum { slots = 256, batches = 500, rounds = 200 };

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
  int rank, size, owners[slots], from[slots];
  double received[slots] = {0}, sent[slots], best = INFINITY;
  check(ferry_comm_world(&(ferry_options){.size = sizeof(ferry_options), .device = FERRY_DEVICE_CPU}, &comm));
  check(ferry_comm_rank(comm, &rank));
  check(ferry_comm_size(comm, &size));
  int previous = (rank + size - 1) % size;
  for (int i = 0; i < slots; i++) {
    owners[i] = i % 16 < 8 ? previous : -1;
    from[i] = i;
    sent[i] = rank + 1;
  }
  ferry_array ranks = ferry_vector(owners, FERRY_INT32, slots), items = ferry_vector(from, FERRY_INT32, slots);
  ferry_array dst = ferry_vector(received, FERRY_FLOAT64, slots), src = ferry_vector(sent, FERRY_FLOAT64, slots);
  check(ferry_plan_from_recvs(comm, slots, &ranks, &items, NULL, &plan));
  check(ferry_bind(plan, &dst, &src, FERRY_REPLACE, &ring));
  for (int batch = 0; batch < batches; batch++) {
    double began = microseconds();
    for (int i = 0; i < rounds; i++) check(ferry_exchange_run(ring));
    best = fmin(best, microseconds() - began);
  }
  if (received[slots - 9] != previous + 1) ferry_abort("the ring gave a wrong value");
  if (rank == 0) printf("%.4f\n", best / rounds);
  check(ferry_close(ring));
  check(ferry_finalize());
  return 0;
}
