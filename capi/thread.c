//go:build linux && cgo

#define _GNU_SOURCE
#include "thread.h"

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// This is on the heap. Go's runtime puts the library's thread-locals in static TLS, of which dlopen has little to spare.
struct thread {
  char *message, *text;
  int rank;
  int (*poll)(void *);
  void *data;
  bool polling;
};

static pthread_key_t key;
static bool forked;

static void free_thread(void *state) {
  struct thread *t = state;
  free(t->message);
  free(t->text);
  free(t);
}

// self returns NULL if there is no memory.
static struct thread *self(void) {
  struct thread *t = pthread_getspecific(key);
  if (t) return t;
  t = calloc(1, sizeof *t);
  if (t && pthread_setspecific(key, t) != 0) {
    free(t);
    return NULL;
  }
  return t;
}

// Go needs floating-point traps off. And an op has the same bits on every rank only if none flushes to zero or rounds otherwise.
#ifdef __x86_64__
#include <xmmintrin.h>

enum { default_floats = 0x1f80, raised = 0x3f };

static void reset_floats(struct frame *call) {
  call->floats = _mm_getcsr();
  if ((call->floats & ~raised) != default_floats) _mm_setcsr(default_floats);
}

static void restore_floats(const struct frame *call) {
  if (_mm_getcsr() != call->floats) _mm_setcsr(call->floats);
}
#else
static void reset_floats(struct frame *call) {
  fegetenv(&call->floats);
  fesetenv(FE_DFL_ENV);
}

static void restore_floats(const struct frame *call) { fesetenv(&call->floats); }
#endif

static void note_fork(void) { forked = true; }

// Go's own constructor starts the runtime's first thread, which inherits the loading thread's traps and hands them down.
// The linker puts it after those with a priority, and before the others.
static struct frame loading;

__attribute__((constructor(101))) static void before_go(void) {
  if (pthread_key_create(&key, free_thread) != 0 || pthread_atfork(NULL, NULL, note_fork) != 0) {
    fputs("ferry: the process has run out of memory or of thread-specific keys\n", stderr);
    abort();
  }
  reset_floats(&loading);
}

__attribute__((constructor)) static void after_go(void) { restore_floats(&loading); }

void thread_fail(char *message, int rank) {
  struct thread *t = self();
  if (!t) {
    free(message);
    return;
  }
  free(t->message);
  t->message = message;
  t->rank = rank;
}

void thread_keep(const char **out, char *text) {
  struct thread *t = self();
  if (!t) {
    free(text);
    *out = "";
    return;
  }
  free(t->text);
  t->text = text;
  *out = text;
}

static int fail_in(const char *name, int code, const char *cause, int rank) {
  char *message;
  if (asprintf(&message, "%s: %s", name, cause) >= 0) thread_fail(message, rank);
  return code;
}

int thread_enter(struct frame *call, const char *name) {
  const struct thread *t = pthread_getspecific(key);
  if (forked) {
    return fail_in(name, FERRY_ERR_UNSUPPORTED, "Ferry cannot be used in the child of a fork, which has none of its threads", -1);
  }
  if (t && t->polling) {
    return fail_in(name, FERRY_ERR_UNSUPPORTED, "Ferry cannot be called by a handler that runs within one of its waits", -1);
  }
  call->name = name;
  reset_floats(call);
  return FERRY_OK;
}

int thread_leave(const struct frame *call, int code) {
  restore_floats(call);
  return code == FERRY_OK ? code : fail_in(call->name, code, ferry_error_message(), ferry_error_rank());
}

int thread_interrupted(void) {
  struct thread *t = pthread_getspecific(key);
  if (!t || !t->poll) return 0;
  t->polling = true;
  int verdict = t->poll(t->data);
  t->polling = false;
  return verdict;
}

const char *ferry_error_message(void) {
  const struct thread *t = pthread_getspecific(key);
  return t && t->message ? t->message : "";
}

int ferry_error_rank(void) {
  const struct thread *t = pthread_getspecific(key);
  return t && t->message ? t->rank : -1;
}

int ferry_set_interrupt(int (*poll)(void *), void *data) {
  struct thread *t = self();
  if (!t) return FERRY_ERR_NO_MEMORY;
  t->poll = poll;
  t->data = data;
  return FERRY_OK;
}

// A goroutine's stack has no room for a handler. Go sees to the handlers that it finds when it is loaded, but main
// installs most later.
void process_adapt_signals(void) {
  for (int signal = 1; signal < NSIG; signal++) {
    struct sigaction action;
    if (sigaction(signal, NULL, &action) != 0 || action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) continue;
    if (action.sa_flags & SA_ONSTACK) continue;
    action.sa_flags |= SA_ONSTACK;
    sigaction(signal, &action, NULL);
  }
}

char **process_environment(void) { return environ; }
