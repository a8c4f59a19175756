/* A failed socket() or connect() leaves -1, and the program starts a watcher on it.
 * Right: the watcher ends up stopped with EV_ERROR, stopping it again is harmless, no abort. */
#include "kit/case.h"

static int got;
static void cb(struct ev_loop* l, ev_io* w, int e) {
  got = e;
  ev_break(l, EVBREAK_ONE);
}

FAULT(reported, io_negative_fd, every_backend) {
  struct ev_loop* l = ev_loop_new(0);
  ev_io w;
  ev_io_init(&w, cb, -1, EV_READ);
  ev_io_start(l, &w);
  run_for(l, 1.);
  int active = ev_is_active(&w);
  ev_io_stop(l, &w);
  DONE((got & EV_ERROR) && !active, "revents %#x", got);
}
