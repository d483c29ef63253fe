// What the test programs share. A failed check ends the job.

#include <ferry.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
#define OK(call) CHECK((call) == FERRY_OK)

// FAILS checks a call's code, the rank that it blames, and a part of its message.
#define FAILS(call, code, rank, text) CHECK((call) == (code) && ferry_error_rank() == (rank) && strstr(ferry_error_message(), text))

static inline void fail(const char *file, int line, const char *condition) {
  fprintf(stderr, "%s:%d: %s is false; the last failure is \"%s\"\n", file, line, condition, ferry_error_message());
  ferry_abort("a check has failed");
}
