// Tests the interface as C99 has it, on any number of ranks. The Python package's tests take each pattern through it.

#include "check.h"

static ferry_comm comm;
static int rank, size, prev, last;

// ring sends n items, at most 4, to the next rank.
static ferry_plan ring(int n) {
  int32_t to = (rank + 1) % size, dest[] = {to, to, to, to};
  ferry_array list = ferry_vector(dest, FERRY_INT32, n);
  ferry_plan plan;
  OK(ferry_plan_from_sends(comm, &list, NULL, &plan));
  return plan;
}

static void test_exchanges(void) {
  ferry_plan plan = ring(2);
  double x[2][3] = {{rank, 1, -1}, {10 + rank, 2, -1}}, y[2][2] = {{0}}; // x has a column of padding
  ferry_array src = {sizeof src, x, FERRY_FLOAT64, 2, {2, 2}, {sizeof x[0], sizeof **x}, FERRY_READ_ONLY, NULL};
  ferry_array dst = ferry_dense(y, FERRY_FLOAT64, 2, src.shape);
  ferry_exchange exchange;
  ferry_task task;
  OK(ferry_run(plan, &dst, &src, FERRY_REPLACE));
  OK(ferry_bind(plan, &dst, &src, FERRY_SUM, &exchange));
  OK(ferry_make_task(plan, &dst, &src, FERRY_SUM, &task));
  OK(ferry_close(plan));
  OK(ferry_exchange_run(exchange));
  OK(ferry_exchange_start(exchange));
  for (int ended = 0; !ended;) OK(ferry_exchange_test(exchange, &ended));
  OK(ferry_task_enqueue(task));
  OK(ferry_sync(task));
  CHECK(y[0][0] == 4 * prev && y[0][1] == 4 && y[1][0] == 4 * (10 + prev) && y[1][1] == 8);

  ferry_message message = {.size = sizeof message};
  const char *text;
  int count;
  OK(ferry_exchange_messages(exchange, FERRY_DST, &count));
  OK(ferry_exchange_message(exchange, FERRY_DST, 0, &message));
  CHECK(count == 1 && message.rank == prev && message.bytes == sizeof y && *message.reason);
  CHECK(message.route == (size == 1 ? FERRY_ROUTE_SELF : FERRY_ROUTE_DIRECT));
  FAILS(ferry_exchange_message(exchange, FERRY_DST, 1, &message), FERRY_ERR_INVALID, -1, "there are 1 messages");
  OK(ferry_describe(exchange, &text));
  CHECK(strstr(text, size == 1 ? "self" : "direct"));
  OK(ferry_barrier(comm));
  OK(ferry_close(exchange));
  OK(ferry_close(task));
}

static void test_located_values(void) {
  struct { double value; int64_t index; } least = {rank == last ? -1 : 5, 100 + rank};
  ferry_array a = ferry_dense(&least, FERRY_FLOAT64_LOC, 0, NULL);
  OK(ferry_allreduce(comm, &a, &a, FERRY_MIN));
  CHECK(least.value == -1 && least.index == 100 + last);
}

static void test_wrong_handles(void) {
  ferry_plan plan = ring(1), reverse = plan;
  ferry_layout layout;
  int n;
  OK(ferry_layout_create(1, (int64_t[]){4}, NULL, NULL, NULL, size, &layout));
  FAILS(ferry_comm_rank(NULL, &n), FERRY_ERR_INVALID, -1, "ferry_comm_rank: the Comm is NULL");
  FAILS(ferry_comm_rank(comm, NULL), FERRY_ERR_INVALID, -1, "rank is NULL");
  FAILS(ferry_comm_rank((ferry_comm)plan, &n), FERRY_ERR_INVALID, -1, "the Comm is a handle of another kind: plan");
  FAILS(ferry_exchange_run((ferry_exchange)8), FERRY_ERR_INVALID, -1, "never returned");
  FAILS(ferry_close(&n), FERRY_ERR_INVALID, -1, "never returned");
  FAILS(ferry_sync(layout), FERRY_ERR_INVALID, -1, "this call does not take: layout");
  FAILS(ferry_set_stream(comm, (void *)3), FERRY_ERR_INVALID, -1, "the CPU has no stream");
  FAILS(ferry_plan_shape(plan, 2, &n, NULL), FERRY_ERR_INVALID, -1, "side is 2");
  OK(ferry_close(plan));
  OK(ferry_close(plan));
  OK(ferry_close(NULL));
  FAILS(ferry_plan_reverse(plan, &reverse), FERRY_ERR_CLOSED, -1, "the plan is closed");
  CHECK(reverse == NULL);

  ferry_halo halo = {.size = sizeof halo};
  FAILS(ferry_plan_halo(comm, rank == last ? NULL : layout, &halo, NULL, &plan), FERRY_ERR_INVALID, last, "the layout is NULL");
  FAILS(ferry_plan_halo(comm, layout, rank == last ? NULL : &halo, NULL, &plan), FERRY_ERR_INVALID, last, "halo is NULL");
  FAILS(ferry_plan_even(comm, 1, NULL, rank == last ? NULL : &plan), FERRY_ERR_INVALID, last, "new plan is NULL");
  FAILS(ferry_layout_create(9, (int64_t[9]){0}, NULL, NULL, NULL, size, &layout), FERRY_ERR_INVALID, -1, "9 axes");
}

// The last rank's array is wrong, and every rank hears of that in each kind of call.
static void refuses(ferry_array wrong, const char *text) {
  int64_t data[4] = {0};
  ferry_array good = ferry_vector(data, FERRY_INT64, 4), *mine = rank == last ? &wrong : &good;
  ferry_plan plan = ring(4), none;
  ferry_exchange exchange;
  ferry_task task;
  FAILS(ferry_bind(plan, mine, &good, FERRY_SUM, &exchange), FERRY_ERR_INVALID, last, text);
  FAILS(ferry_make_task(plan, mine, &good, FERRY_SUM, &task), FERRY_ERR_INVALID, last, text);
  FAILS(ferry_allreduce(comm, mine, &good, FERRY_SUM), FERRY_ERR_INVALID, last, text);
  if (size == 1) FAILS(ferry_allgather(comm, mine, &good), FERRY_ERR_INVALID, last, text);
  FAILS(ferry_plan_expand(plan, mine, &good, &none), FERRY_ERR_INVALID, last, text);
  int code = ferry_run(plan, mine, &good, FERRY_SUM);
  if (rank == last || prev == last) FAILS(code, FERRY_ERR_INVALID, last, text);
  OK(ferry_run(plan, &good, &good, FERRY_SUM));
  OK(ferry_close(plan));
}

static void test_wrong_arrays(void) {
  int64_t data[8];
#define REFUSES(change, text)                          \
  do {                                                 \
    ferry_array a = ferry_vector(data, FERRY_INT64, 4); \
    change;                                            \
    refuses(a, text);                                  \
  } while (0)
  REFUSES(a.size = 0, "the size of the array is 0");
  REFUSES(a.data = NULL, "the data is at 0x0");
  REFUSES(a.data = (void *)8, "the data is at 0x8");
  REFUSES(a.data = (char *)data + 4, "not aligned");
  REFUSES(a.type = 0, "no ferry_type");
  REFUSES(a.type = 99, "no ferry_type");
  REFUSES(a.type = FERRY_FLOAT64, "has the type float64");
  REFUSES(a.ndim = -1, "-1 axes");
  REFUSES(a.ndim = 9, "9 axes");
  REFUSES(a.shape[0] = -4, "negative extent");
  REFUSES(a.shape[0] = INT64_MAX, "overflows");
  REFUSES(a.strides[0] = INT64_MIN, "overflows");
  REFUSES(a.strides[0] = 12, "needs a multiple of 8");
  REFUSES(a.flags = FERRY_STRIDED, "elements overlap");
  REFUSES(a.flags = FERRY_READ_ONLY, "read-only");
  REFUSES(a.flags = 64, "flags");
  REFUSES(a.refusal = "it is a string", "it is a string");
  FAILS(ferry_allreduce(comm, NULL, NULL, FERRY_SUM), FERRY_ERR_INVALID, 0, "dst: the array is NULL");
  FAILS(ferry_allreduce(comm, NULL, NULL, 256), FERRY_ERR_INVALID, 0, "op is 256");
}

// A program that is compiled against a later header works until it uses what has been added.
static void test_structs_can_grow(void) {
  int64_t a = rank, b = 10 + rank;
  ferry_array first = ferry_vector(&a, FERRY_INT64, 1), second = ferry_vector(&b, FERRY_INT64, 1);
  struct { ferry_field known; int64_t added; } fields[] = {
      {{.size = sizeof *fields, .dst = &first, .src = &first}, 0},
      {{.size = sizeof *fields, .dst = &second, .src = &second}, 0},
  };
  ferry_plan plan = ring(1);
  OK(ferry_run_fields(plan, &fields->known, 2));
  CHECK(a == prev && b == 10 + prev);
  fields[1].added = 1;
  CHECK(ferry_run_fields(plan, &fields->known, 2) == FERRY_ERR_INVALID);
  CHECK(strstr(ferry_error_message(), "field 1: the field sets a member that this version"));
  OK(ferry_close(plan));
}

static int interrupt(void *calls) {
  int n;
  FAILS(ferry_comm_rank(comm, &n), FERRY_ERR_UNSUPPORTED, -1, "within one of its waits");
  return ++*(int *)calls == 2;
}

static void test_interrupted_wait(void) {
  int64_t x = 1;
  ferry_array a = ferry_vector(&x, FERRY_INT64, 1);
  ferry_comm other;
  ferry_request sum = NULL;
  OK(ferry_comm_split(comm, 0, rank, &other));
  if (rank == 0) {
    int calls = 0;
    OK(ferry_allreduce_start(other, &a, &a, FERRY_SUM, &sum));
    OK(ferry_set_interrupt(interrupt, &calls));
    FAILS(ferry_request_wait(sum), FERRY_ERR_INTERRUPTED, -1, "interrupted");
    OK(ferry_set_interrupt(NULL, NULL));
    CHECK(calls == 2);
  }
  OK(ferry_barrier(comm));
  if (rank != 0) OK(ferry_allreduce_start(other, &a, &a, FERRY_SUM, &sum));
  OK(ferry_request_wait(sum));
  CHECK(x == size);
  OK(ferry_close(sum));
  OK(ferry_close(other));
}

int main(void) {
  ferry_options options = {.size = sizeof options, .device = -1};
  ferry_plan left;
  if (!getenv("OMPI_COMM_WORLD_SIZE") && !getenv("PMI_SIZE")) {
    FAILS(ferry_comm_world(&options, &comm), FERRY_ERR_INVALID, -1, "the device is -1");
  }
  options.device = FERRY_DEVICE_CPU;
  OK(ferry_comm_world(&options, &comm));
  OK(ferry_comm_rank(comm, &rank));
  OK(ferry_comm_size(comm, &size));
  prev = (rank + size - 1) % size;
  last = size - 1;

  test_exchanges();
  test_located_values();
  test_wrong_handles();
  test_wrong_arrays();
  test_structs_can_grow();
  if (size > 1) test_interrupted_wait();

  left = ring(1);
  OK(ferry_finalize());
  OK(ferry_finalize());
  CHECK(ferry_barrier(comm) == FERRY_ERR_CLOSED);
  OK(ferry_close(left));
  OK(ferry_close(comm));
  return 0;
}
