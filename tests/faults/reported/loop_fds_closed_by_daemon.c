/* A daemon closes every descriptor above 2 after the loop exists, opens its own, and calls
 * ev_loop_fork. Right: the loop works and leaves the program's new descriptors alone. */
#include "kit/case.h"

static int calls;
static void cb(struct ev_loop* l, ev_io* w, int e) {
  calls += e == EV_READ;
  ev_break(l, EVBREAK_ONE);
}

FAULT(reported, loop_fds_closed_by_daemon, every_backend) {
  signal(SIGPIPE, SIG_IGN);
  for (int fd = 3; fd < 1024; fd++) close(fd);
  struct ev_loop* l = ev_default_loop(0);
  ev_run(l, EVRUN_NOWAIT);
  for (int fd = 3; fd < 1024; fd++) close(fd);
  int p[2], intact = 0;
  struct stat s;
  ev_io w;
  NEED(!pipe(p) && write(p[1], "x", 1) == 1);
  ev_loop_fork(l);
  ev_run(l, EVRUN_NOWAIT);
  for (int i = 0; i < 2; i++) intact += !fstat(p[i], &s) && S_ISFIFO(s.st_mode);
  if (intact < 2) DONE(0, "%d of the program's 2 descriptors were replaced", 2 - intact);
  ev_io_init(&w, cb, p[0], EV_READ);
  ev_io_start(l, &w);
  run_for(l, 1.);
  DONE(calls == 1, "%d callbacks", calls);
}
