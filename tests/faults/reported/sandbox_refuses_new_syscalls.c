/* A container's filter answers EPERM to io_uring, epoll_pwait2 and pidfd_open.
 * Right: a loop with default flags still serves I/O, timers and children. */
#include "kit/case.h"

static int seen;
static void mark(struct ev_loop* l, int bit) {
  if ((seen |= bit) == 3) ev_break(l, EVBREAK_ONE);
}
static void on_io(struct ev_loop* l, ev_io* w, int e) {
  ev_io_stop(l, w);
  mark(l, e == EV_READ);
}
static void on_child(struct ev_loop* l, ev_child* w, int e) { mark(l, e == EV_CHILD ? 2 : 0); }

FAULT(reported, sandbox_refuses_new_syscalls, once) {
  int calls[] = {SYS_io_uring_setup, SYS_io_uring_enter, SYS_io_uring_register, SYS_epoll_pwait2,
                 SYS_pidfd_open};
  for (int i = 0; i < 5; i++) deny(calls[i], SECCOMP_RET_ERRNO | EPERM);
  struct ev_loop* l = ev_default_loop(EVFLAG_NOENV);
  if (!l) DONE(0, "no loop");
  run_for(l, 0.0005);
  ev_io i;
  ev_child c;
  int fd = eventfd(1, 0);
  pid_t pid = fork();
  NEED(pid >= 0);
  if (!pid) _exit(0);
  ev_io_init(&i, on_io, fd, EV_READ);
  ev_io_start(l, &i);
  ev_child_init(&c, on_child, pid, 0);
  ev_child_start(l, &c);
  run_for(l, 1.);
  DONE(seen == 3, "io %d, child %d", seen & 1, seen >> 1);
}
