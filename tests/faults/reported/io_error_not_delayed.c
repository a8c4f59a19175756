/* The kernel refuses to register a readable pipe (epoll_ctl gives ENOSPC, as at max_user_watches).
 * Right: the callback runs at once, with EV_ERROR or EV_READ; the loop must not sleep on it. */
#include "kit/case.h"

static int got;
static double at;
static void cb(struct ev_loop* l, ev_io* w, int e) {
  got = e;
  at = mono();
  ev_break(l, EVBREAK_ONE);
}

FAULT(reported, io_error_not_delayed, every_backend) {
  struct ev_loop* l = ev_loop_new(0);
  int p[2];
  ev_io w;
  NEED(!pipe(p) && write(p[1], "x", 1) == 1);
  run_for(l, 0.01);
  deny(SYS_epoll_ctl, SECCOMP_RET_ERRNO | ENOSPC);
  ev_io_init(&w, cb, p[0], EV_READ);
  ev_io_start(l, &w);
  double t = mono();
  run_for(l, 2.);
  DONE(got && at - t < 1., "revents %#x after %.2f s (next timer was at 2 s)", got,
       got ? at - t : -1.);
}
