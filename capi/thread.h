// What the library keeps for each of the program's threads, and what every call does before and after Go runs.

#ifndef FERRY_THREAD_H
#define FERRY_THREAD_H

#include <fenv.h>

#include "ferry.h"

// A frame is one call of the library.
struct frame {
  const char *name;
#ifdef __x86_64__
  unsigned floats;
#else
  fenv_t floats;
#endif
};

// thread_enter returns FERRY_OK if Go may run. Then thread_leave must follow, which returns code.
int thread_enter(struct frame *call, const char *name);
int thread_leave(const struct frame *call, int code);

// These take over a text from malloc. The first keeps it as the last failure. The second stores it in *out, and keeps it
// until it is called again.
void thread_fail(char *message, int rank);
void thread_keep(const char **out, char *text);

// thread_interrupted asks the function of ferry_set_interrupt.
int thread_interrupted(void);

// process_adapt_signals has the program's signal handlers run on the stack that Go sets aside for them.
void process_adapt_signals(void);

// process_environment returns the C library's.
char **process_environment(void);

#endif
