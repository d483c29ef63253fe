// What goes round the few lines of C in the front page. Each rank owns the ID of its number, and wants the next.

#include <ferry.h>

int main(void) {
  ferry_comm comm;
  int rank, size;
  if (ferry_comm_world(NULL, &comm) || ferry_comm_rank(comm, &rank) || ferry_comm_size(comm, &size)) ferry_abort(NULL);
  enum { n = 1, ghosts = 1 };
  int64_t mine = rank, next = (rank + 1) % size;
  double x[] = {10 * rank, -1};
  ferry_array owned = ferry_vector(&mine, FERRY_INT64, 1), wanted = ferry_vector(&next, FERRY_INT64, 1);

  // README.md

  if (x[n] != 10 * next) ferry_abort("the ghost is wrong");
  return ferry_finalize();
}
