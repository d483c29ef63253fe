// Tests what a C program may do to the process that Go runs in. It loads the library, whose path is its argument, by dlopen.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <fenv.h>
#include <ferry.h>
#include <float.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static void *library;
static ferry_comm comm;

#define CALL(name, ...) ((__typeof__(name) *)dlsym(library, #name))(__VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "host.c:%d: %s is false\n", __LINE__, #condition), exit(1)))

enum { traps = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW };

// sum adds src to dst through a plan of this rank alone.
static void sum(double *dst, const double *src, int n) {
  ferry_array to = ferry_vector(dst, FERRY_FLOAT64, n), from = ferry_vector(src, FERRY_FLOAT64, n);
  ferry_plan plan;
  CHECK(CALL(ferry_plan_even, comm, n, NULL, &plan) == FERRY_OK);
  CHECK(CALL(ferry_run, plan, &to, &from, FERRY_SUM) == FERRY_OK);
  CHECK(CALL(ferry_close, plan) == FERRY_OK);
}

static void test_environment_that_is_set_later(void) {
  setenv("FERRY_ROUTE", "sideways", 1);
  CHECK(CALL(ferry_comm_world, NULL, &comm) == FERRY_ERR_INVALID && strstr(CALL(ferry_error_message), "sideways"));
  unsetenv("FERRY_ROUTE");
  CHECK(CALL(ferry_comm_world, NULL, &comm) == FERRY_OK);
}

static void test_floating_point_state(void) {
  double dst[] = {DBL_MAX, INFINITY, 1}, src[] = {DBL_MAX, -INFINITY, DBL_MIN};
  fesetround(FE_UPWARD);
  feclearexcept(FE_ALL_EXCEPT);
  sum(dst, src, 3);
  CHECK(fegetexcept() == traps && fegetround() == FE_UPWARD && !fetestexcept(FE_ALL_EXCEPT));
  CHECK(isinf(dst[0]) && isnan(dst[1]) && dst[2] == 1);
  fesetround(FE_TONEAREST);
}

// The runtime's threads must not have inherited the traps. The kernel shows only a thread itself its state, so each is asked by a signal.
static volatile sig_atomic_t asked, trapping;

static void tell_traps(int signal, siginfo_t *info, void *interrupted) {
  (void)signal, (void)info, (void)interrupted;
#ifdef __x86_64__
  trapping |= (((ucontext_t *)interrupted)->uc_mcontext.fpregs->mxcsr & 0x1f80) != 0x1f80;
#endif
  asked = 1;
}

static void test_threads_of_the_runtime(void) {
  struct sigaction action = {.sa_sigaction = tell_traps, .sa_flags = SA_SIGINFO | SA_ONSTACK};
  char command[64];
  int threads = 0;
  sigaction(SIGUSR1, &action, NULL);
  snprintf(command, sizeof command, "ls /proc/%d/task", getpid());
  FILE *ids = popen(command, "r");
  for (int id; fscanf(ids, "%d", &id) == 1;) {
    if (id == getpid()) continue;
    asked = 0;
    CHECK(tgkill(getpid(), id, SIGUSR1) == 0);
    while (!asked) usleep(100);
    threads++;
  }
  pclose(ids);
  CHECK(threads > 0 && !trapping);
}

// This would overrun a goroutine's stack.
static volatile sig_atomic_t ticks;

static void tick(int signal) {
  volatile char frame[16 << 10];
  for (size_t i = 0; i < sizeof frame; i += 8) frame[i] = (char)signal;
  ticks++;
}

static void test_signal_handlers(void) {
  struct sigaction action;
  sigaction(SIGALRM, NULL, &action);
  CHECK(action.sa_handler == tick && action.sa_flags & SA_ONSTACK);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
  double x = 0, one = 1;
  long rounds = 0;
  for (; ticks < 500; rounds++) sum(&x, &one, 1);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
  CHECK(x == rounds);
}

static void *fail_on_a_thread(void *unused) {
  CHECK(!*CALL(ferry_error_message));
  CHECK(CALL(ferry_exchange_run, NULL) == FERRY_ERR_INVALID && strstr(CALL(ferry_error_message), "exchange is NULL"));
  CHECK(CALL(ferry_barrier, comm) == FERRY_OK);
  return unused;
}

static void test_each_thread_has_its_failure(void) {
  pthread_t thread;
  CHECK(CALL(ferry_barrier, NULL) == FERRY_ERR_INVALID);
  CHECK(pthread_create(&thread, NULL, fail_on_a_thread, NULL) == 0 && pthread_join(thread, NULL) == 0);
  CHECK(strstr(CALL(ferry_error_message), "Comm is NULL"));
}

static void test_fork(void) {
  int status;
  if (fork() == 0) exit(CALL(ferry_barrier, comm) != FERRY_ERR_UNSUPPORTED || !strstr(CALL(ferry_error_message), "fork"));
  CHECK(wait(&status) > 0 && status == 0);
  CHECK(CALL(ferry_barrier, comm) == FERRY_OK);
}

int main(int argc, char **argv) {
  CHECK(argc == 2);
  setenv("FERRY_DEVICE", "cpu", 1);
  feenableexcept(traps);
  library = dlopen(argv[1], RTLD_NOW); // which fails if the library's thread-locals are large
  CHECK(library && fegetexcept() == traps);
  signal(SIGALRM, tick);

  test_environment_that_is_set_later();
  test_floating_point_state();
  test_threads_of_the_runtime();
  test_signal_handlers();
  test_each_thread_has_its_failure();
  test_fork();
  CHECK(CALL(ferry_finalize) == FERRY_OK);
  CHECK(dlclose(library) == 0);
  usleep(20000); // the runtime's threads go on, so their code must stay
  return 0;
}
