/* An I/O watcher is started on a descriptor that has already been closed.
 * Right: the watcher is stopped and told EV_ERROR at once; the process lives. */
#include "kit/case.h"

static int got;
static void cb(struct ev_loop* l, ev_io* w, int e) {
  got = e;
  ev_break(l, EVBREAK_ONE);
}

FAULT(reported, io_closed_fd, every_backend) {
  struct ev_loop* l = ev_loop_new(0);
  ev_io w;
  NEED(dup2(1, 200) == 200 && !close(200));
  ev_io_init(&w, cb, 200, EV_READ);
  ev_io_start(l, &w);
  double t = mono();
  run_for(l, 2.);
  t = mono() - t;
  DONE((got & EV_ERROR) && !ev_is_active(&w) && t < 1., "revents %#x after %.2f s", got, t);
}
