/* A seccomp filter refuses optional system calls, from the start or once the loop is running. */
#include "kit/probe.h"

/* Every watcher type is still served, and the loop still sleeps. */
static void serve_under(void (*enter_sandbox)(int), int errnum, unsigned flags, bool late) {
  if (!late) enter_sandbox(errnum);
  enter_scratch("");
  struct ev_loop* loop = flags ? ev_default_loop(with_backend(flags)) : new_loop(0);
  CHECK(loop);
  zoo all = new_zoo(loop);
  if (late) run_for(loop, 2e-4), enter_sandbox(errnum);
  start_zoo(&all);
  expect_zoo_served(&all);
  const double before = mono();
  ev_now_update(loop);
  expect_event(watch_timer(loop, 3e-4, 0.));
  CHECK(mono() - before >= 3e-4);
  expect_sleep(loop);
  const pid_t child = fork_child();
  if (child == 0) expect_zoo_served(&all), stop_zoo(&all), settle(loop), exit(0);
  probe* ending = watch_child(loop, child);
  stop(all.members[zoo_io]);
  stop(all.members[zoo_embed]);
  expect_event(ending);
  CHECK_EQ(ending->as.child.rstatus, 0);
  start(all.members[zoo_io]);
  start(all.members[zoo_embed]);
  expect_zoo_served(&all);
}

static void serve_in_each_way(void (*enter_sandbox)(int)) {
  static const int answers[] = {EPERM, ENOSYS, EINVAL, EACCES};
  for (int round = 0; round < COUNT(answers); round++) {
    IN_CHILD {
      note("round %d", round);
      serve_under(enter_sandbox, answers[round], round & 1 ? EVFLAG_SIGNALFD : 0, round & 2);
    }
  }
}

#define SANDBOX(name, scope, ...)                                                   \
  static void enter_##name(int errnum) {                                            \
    static const int calls[] = {__VA_ARGS__, -1};                                   \
    for (int i = 0; calls[i] >= 0; i++) deny(calls[i], SECCOMP_RET_ERRNO | errnum); \
  }                                                                                 \
  FAULT(sandboxes, name, scope) { serve_in_each_way(enter_##name); }

#define RING_CALLS SYS_io_uring_setup, SYS_io_uring_enter, SYS_io_uring_register

SANDBOX(no_eventfd, every_backend, SYS_eventfd2)
SANDBOX(no_timerfd, every_backend, SYS_timerfd_create)
SANDBOX(no_timerfd_setting, kernel_backends, SYS_timerfd_settime)
SANDBOX(no_signalfd, every_backend, SYS_signalfd4)
SANDBOX(no_inotify, once, SYS_inotify_init1)
SANDBOX(no_inotify_watches, once, SYS_inotify_add_watch)
SANDBOX(no_inotify_removal, once, SYS_inotify_rm_watch)
SANDBOX(no_statfs, once, SYS_statfs, SYS_fstatfs)
SANDBOX(no_madvise, once, SYS_madvise)
SANDBOX(no_pidfd_or_waitid, once, SYS_pidfd_open, SYS_waitid)
SANDBOX(nothing_optional, every_backend, SYS_eventfd2, SYS_timerfd_create, SYS_timerfd_settime,
        SYS_signalfd4, SYS_inotify_init1, SYS_statfs, SYS_madvise, SYS_pidfd_open, SYS_epoll_pwait2,
        SYS_membarrier, SYS_getrandom, SYS_statx)

#ifdef SYS_poll
/* Where libc has older calls to fall back on. */
SANDBOX(no_ppoll, every_backend, SYS_ppoll)

FAULT(sandboxes, no_poll_under_epoll, once) {
  deny(SYS_ppoll, SECCOMP_RET_ERRNO | EPERM);
  deny(SYS_poll, SECCOMP_RET_ERRNO | EPERM);
  struct ev_loop* loop = new_loop(0);
  expect_working(loop);
  expect_error(watch_io(loop, 200, EV_READ), EBADF);
}
#endif

FAULT(sandboxes, no_epoll, once) {
  deny(SYS_epoll_create1, SECCOMP_RET_ERRNO | ENOSYS);
  CHECK(!ev_loop_new(EVBACKEND_EPOLL | EVFLAG_NOENV));
  CHECK_EQ(evx_last_errno(NULL), ENOSYS);
  struct ev_loop* loop = ev_default_loop(EVFLAG_NOENV);
  CHECK(loop && ev_backend(loop) == EVBACKEND_POLL);
  expect_working(loop);
}

FAULT(sandboxes, no_epoll_after_a_fork, kernel_backends) {
  struct ev_loop* loop = new_loop(0);
  probe* watcher = new_specimen(loop, EV_IO);
  start(watcher);
  settle(loop);
  IN_CHILD {
    deny(SYS_epoll_create1, SECCOMP_RET_ERRNO | EPERM);
    ev_loop_fork(loop);
    expect_sleep(loop);
    provoke(watcher);
    RUN_UNTIL(loop, watcher->events || watcher->errors);
  }
}

FAULT(sandboxes, io_uring_is_never_tried_unasked, once) {
  static const int calls[] = {RING_CALLS};
  for (int i = 0; i < COUNT(calls); i++) deny(calls[i], SECCOMP_RET_KILL_PROCESS);
  CHECK(ev_supported_backends() & ev_recommended_backends() & EVBACKEND_EPOLL);
  zoo all = new_zoo(ev_default_loop(EVFLAG_NOENV));
  start_zoo(&all);
  for (int i = 0; i < 1000; i++) ev_run(all.loop, EVRUN_NOWAIT);
  expect_zoo_served(&all);
}

FAULT(sandboxes, a_ring_is_taken_away, kernel_backends) {
  zoo all = new_zoo(new_loop(0));
  start_zoo(&all);
  for (int i = 0; i < 1000; i++) ev_run(all.loop, EVRUN_NOWAIT);
  static const int calls[] = {RING_CALLS};
  for (int i = 0; i < COUNT(calls); i++) deny(calls[i], SECCOMP_RET_ERRNO | EPERM);
  expect_zoo_served(&all);
  expect_sleep(all.loop);
}

FAULT(sandboxes, no_way_to_wake_the_loop, every_backend) {
  static const int calls[] = {SYS_eventfd2, SYS_pipe2, SYS_socketpair};
  for (int i = 0; i < COUNT(calls); i++) deny(calls[i], SECCOMP_RET_ERRNO | EPERM);
  struct ev_loop* loop = new_loop(0);
  probe* watchers[] = {watch(loop, EV_ASYNC), watch_signal(loop, SIGUSR1)};
  for (int i = 0; i < COUNT(watchers); i++) {
    if (is_active(watchers[i])) provoke(watchers[i]);
    RUN_UNTIL(loop, watchers[i]->events || watchers[i]->errors);
  }
  expect_sleep(loop);
}

FAULT(sandboxes, no_limit_queries, every_backend) {
  const int fds = count_fds();
  IN_CHILD {
    deny(SYS_prlimit64, SECCOMP_RET_ERRNO | EPERM);
    struct ev_loop* loop = new_loop(0);
    expect_working(loop);
    expect_error(watch_io(loop, 1 << 28, EV_READ), EBADF);
    ev_loop_destroy(loop);
    CHECK_EQ(count_fds(), fds);
  }
}

static int syserr_calls;
static void count_syserr(const char* message) { syserr_calls++; }

FAULT(sandboxes, the_wait_itself_fails, every_backend) {
  static const int calls[] = {
#ifdef SYS_poll
      SYS_poll,  SYS_select,   SYS_epoll_wait,
#endif
      SYS_ppoll, SYS_pselect6, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_io_uring_enter};
  struct ev_loop* loop = new_loop(0);
  watch_io(loop, make_pipe().reader, EV_READ);
  settle(loop);
  for (int i = 0; i < COUNT(calls); i++) deny(calls[i], SECCOMP_RET_ERRNO | EPERM);
  expect_sleep(loop);
  CHECK_EQ(evx_last_errno(loop), EPERM);
  ev_set_syserr_cb(count_syserr);
  expect_event(watch_timer(loop, 0.01, 0.));
  CHECK(syserr_calls > 0);
}
