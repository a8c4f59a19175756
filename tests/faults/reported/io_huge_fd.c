/* A watcher is started on a nonsense descriptor number (500 million) with 1 GiB of address space.
 * Right: EV_ERROR on that watcher, without sizing a table by the number. */
#include "kit/case.h"

static int got;
static void cb(struct ev_loop* l, ev_io* w, int e) {
  got = e;
  ev_break(l, EVBREAK_ONE);
}

FAULT(reported, io_huge_fd, every_backend) {
  skip_under_sanitizers();
  struct rlimit r = {1 << 30, 1 << 30};
  NEED(!setrlimit(RLIMIT_AS, &r));
  struct ev_loop* l = ev_loop_new(0);
  ev_io w;
  ev_io_init(&w, cb, 500000000, EV_READ);
  ev_io_start(l, &w);
  run_for(l, 1.);
  DONE((got & EV_ERROR) && !ev_is_active(&w), "revents %#x", got);
}
