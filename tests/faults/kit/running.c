/* Running loops, reading clocks, and starting processes and threads. */
#include <dlfcn.h>
#include <sys/prctl.h>

#include "case.h"

long wall_shift_seconds;
long monotonic_shift_seconds;
long suspended_seconds;

/* Takes the place of libc's, for the library too. */
int clock_gettime(clockid_t clock, struct timespec* time) {
  static int (*_Atomic next)(clockid_t, struct timespec*);
  if (!next) next = (int (*)(clockid_t, struct timespec*))dlsym(RTLD_NEXT, "clock_gettime");
  const int result = next(clock, time);
  if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE) time->tv_sec += wall_shift_seconds;
  if (clock == CLOCK_MONOTONIC) time->tv_sec += monotonic_shift_seconds;
  if (clock == CLOCK_BOOTTIME) time->tv_sec += suspended_seconds;
  return result;
}

static double seconds_on(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

double mono(void) { return seconds_on(CLOCK_MONOTONIC); }
double cpu(void) { return seconds_on(CLOCK_PROCESS_CPUTIME_ID); }

struct ev_loop* new_loop(unsigned flags) {
  struct ev_loop* loop = ev_loop_new(with_backend(flags));
  CHECK(loop);
  return loop;
}

struct ev_loop* new_inner_loop(void) {
  if (!(ev_supported_backends() & EVBACKEND_EPOLL)) return new_loop(0);
  struct ev_loop* loop = ev_loop_new(EVBACKEND_EPOLL | EVFLAG_NOENV);
  CHECK(loop);
  return loop;
}

static void on_limit(struct ev_loop* loop, ev_timer* timer, int revents) {
  ev_break(loop, EVBREAK_ONE);
}

void run_for(struct ev_loop* loop, double seconds) {
  ev_timer limit;
  ev_now_update(loop);
  ev_timer_init(&limit, on_limit, seconds, 0.);
  ev_timer_start(loop, &limit);
  ev_run(loop, 0);
  ev_timer_stop(loop, &limit);
}

void run_through(struct ev_loop* loop, double seconds) {
  const double end = mono() + seconds;
  do run_for(loop, end - mono());
  while (mono() < end);
}

void settle(struct ev_loop* loop) {
  for (int i = 0; i < 4; i++) ev_run(loop, EVRUN_NOWAIT);
  ev_verify(loop);
}

void expect_sleep(struct ev_loop* loop) {
  const unsigned first = ev_iteration(loop);
  const double before = cpu();
  run_through(loop, 0.1);
  const unsigned iterations = ev_iteration(loop) - first;
  const double used = cpu() - before;
  if (iterations > 200 || used > 0.06)
    DONE(false, "spun: %u iterations and %.0f ms of CPU in 100 ms", iterations, used * 1e3);
}

pid_t fork_child(void) {
  const pid_t parent = getpid();
  const pid_t child = fork();
  NEED(child >= 0);
  if (child != 0) return child;
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) _exit(verdict_setup);
  awaiting("the start of a child", 0);
  return 0;
}

void join_child(pid_t child) {
  int status = 0;
  /* The child has an alarm of its own, and knows better what it was waiting for. */
  alarm(0);
  NEED(waitpid(child, &status, 0) == child);
  awaiting("the end of a child", 0);
  CHECK_EQ(status, 0);
}

pid_t spawn_sleeper(void) {
  const pid_t child = fork_child();
  if (child != 0) return child;
  alarm(0);
  closefrom(0);
  for (;;) pause();
}

pid_t spawn_zombie(int status) {
  const pid_t child = fork_child();
  if (child == 0) _exit(status);
  siginfo_t info;
  NEED(!waitid(P_PID, child, &info, WEXITED | WNOWAIT));
  return child;
}

pthread_t start_thread(void* (*body)(void*), void* argument) {
  pthread_t thread;
  NEED(!pthread_create(&thread, NULL, body, argument));
  return thread;
}
