/* The select backend watches descriptor 3000, beyond FD_SETSIZE.
 * Right: its readiness is reported like any other. */
#include "kit/case.h"

static int got;
static void cb(struct ev_loop* l, ev_io* w, int e) {
  got = e;
  ev_break(l, EVBREAK_ONE);
}

FAULT(reported, io_select_high_fd, once) {
  need_fds(4096);
  struct ev_loop* l = ev_loop_new(EVBACKEND_SELECT | EVFLAG_NOENV);
  int p[2];
  ev_io w;
  NEED(l && !pipe(p) && dup2(p[0], 3000) == 3000 && write(p[1], "x", 1) == 1);
  ev_io_init(&w, cb, 3000, EV_READ);
  ev_io_start(l, &w);
  run_for(l, 1.);
  DONE(got == EV_READ, "revents %#x", got);
}
