/* The life of a loop with every watcher type, repeated with one call failing each time. Whatever
 * fails, each watcher gets its event or EV_ERROR, all work again afterwards, and nothing leaks. */
#include <sys/mman.h>

#include "kit/probe.h"
#include "seams.h"

static int once_calls;
static void count_once(int revents, void* unused) { once_calls++; }
static void own_handler(int number) {}

static void ignore_error(struct ev_loop* loop, void* watcher, int errnum, const char* text) {
  CHECK(plan.struck || errnum == EBADF);
}

static void serve_or_tell(zoo* all) {
  revive_zoo(all);
  provoke_zoo(all);
  await_zoo(all);
}

/* Leaves a registration that cannot be deleted, and reuses its number. */
static void meet_bad_descriptors(struct ev_loop* loop) {
  const channel ends = make_pipe();
  const int copy = dup(ends.reader);
  probe* watcher = watch_io(loop, ends.reader, EV_READ);
  settle(loop);
  stop(watcher);
  const channel silent = make_pipe();
  NEED(dup2(silent.reader, ends.reader) == ends.reader);
  put_byte(ends.writer);
  ev_io_set(&watcher->as.io, ends.reader, EV_READ);
  start(watcher);
  once_calls = 0;
  ev_once(loop, ends.reader, EV_READ, 2e-4, count_once, NULL);
  ev_once(loop, 200, EV_READ, -1., count_once, NULL);
  RUN_UNTIL(loop, once_calls == 2);
  CHECK_EQ(watcher->events, 0);
  stop(watcher);
  const int fds[] = {ends.reader, ends.writer, copy, silent.reader, silent.writer};
  for (int i = 0; i < COUNT(fds); i++) NEED(!close(fds[i]));
}

static void follow_a_link(struct ev_loop* loop) {
  probe* watcher = watch_stat(loop, enter_scratch("link/file"), 0.1);
  put("folder/file", "x");
  RUN_UNTIL(loop, watcher->errors || watcher->as.stat.attr.st_nlink);
  stop(watcher);
  NEED(!unlink("folder/file"));
}

enum workload { plain, default_loop_with_signalfd, sandboxed, workload_count };

static void live(enum workload workload) {
  const bool elaborately = workload == default_loop_with_signalfd;
  /* This brings the calls of the fallbacks within reach. */
  if (workload == sandboxed) {
    deny(SYS_eventfd2, SECCOMP_RET_ERRNO | ENOSYS);
    deny(SYS_timerfd_create, SECCOMP_RET_ERRNO | ENOSYS);
  }
  const int fds = count_fds();
  const unsigned flags = with_backend(elaborately ? EVFLAG_SIGNALFD : 0);
  struct ev_loop* loop = NULL;
  while (!(loop = (elaborately ? ev_default_loop : ev_loop_new)(flags)))
    CHECK(plan.struck && heap.live_blocks == 0 && count_fds() == fds);

  plan.paused = true;
  zoo all = new_zoo(loop);
  plan.paused = false;
  probe* forked = watch(loop, EV_FORK);
  probe* cleanup = watch(loop, EV_CLEANUP);
  start_zoo(&all);
  serve_or_tell(&all);
  elaborately ? follow_a_link(loop) : meet_bad_descriptors(loop);
  ev_loop_fork(loop);
  serve_or_tell(&all);

  /* A failure may be told one iteration late. */
  plan.paused = true;
  settle(loop);
  revive_zoo(&all);
  expect_zoo_served(&all);
  plan.paused = false;

  free_zoo(&all);
  ev_loop_destroy(loop);
  CHECK_EQ(forked->events + forked->errors, 1);
  CHECK_EQ(cleanup->events + cleanup->errors, 1);
  CHECK_EQ(heap.live_blocks, 0);
  CHECK_EQ(count_fds(), fds);
  CHECK(signal(SIGUSR1, SIG_DFL) == own_handler && signal(SIGCHLD, SIG_DFL) == SIG_DFL);
}

/* Returns false if the workload made too few calls for the plan to strike. */
static bool try_plan(struct plan attempt, enum workload workload) {
  static bool* struck;
  if (!struck) struck = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  NEED(struck != MAP_FAILED);
  note("%s fails %d times after %d calls, with %s; workload %d", attempt.target->name,
       attempt.failures, attempt.successes, strerrorname_np(attempt.errnum), workload);
  IN_CHILD {
    plan = attempt;
    live(workload);
    *struck = plan.struck;
  }
  return *struck;
}

/* Any other seam that the workload never reaches has lost its hold on the library. */
static bool may_go_unused(const seam* target) {
  const char* name = target->name;
  const bool on_epoll = with_backend(0) & EVBACKEND_EPOLL;
  /* These follow only another failure, depend on timing, or belong to another backend. */
  static const char* const optional[] = {"fstat", "nanosleep", "ppoll", "select", "write"};
  for (int i = 0; i < COUNT(optional); i++)
    if (strcmp(name, optional[i]) == 0) return true;
  return !on_epoll && strstr(name, "poll");
}

void sweep(const seam* target) {
  /* Otherwise each call fails with just one of its errno values, and alone. */
  const bool thorough = getenv("INJECTION_THOROUGH");
  int errno_count = 0, runs = 0;
  while (target->errnos[errno_count]) errno_count++;
  signal(SIGUSR1, own_handler);
  evx_set_error_cb(ignore_error);
  NEED(!mkdir(enter_scratch("folder"), 0700) && !symlink("folder", "link"));

  for (int workload = 0; workload < workload_count; workload++) {
    for (int call = 0;; call++) {
      struct plan attempt = {target, target->errnos[call % errno_count], call, 1, false, false};
      if (!try_plan(attempt, workload)) break;
      runs++;
      if (!thorough) continue;
      for (int i = 1; i < errno_count; i++) {
        attempt.errnum = target->errnos[(call + i) % errno_count];
        runs += try_plan(attempt, workload);
      }
      /* Several in a row also fail the retries and the fallbacks. */
      attempt.failures = 4;
      runs += try_plan(attempt, workload);
    }
  }
  note("%s", target->name);
  DONE(runs > 0 || may_go_unused(target), "%d failures survived", runs);
}
