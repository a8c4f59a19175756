/* A 1 ms repeating timer takes 5 ms per call, and stalls once for 200 ms.
 * Right: it fires at most once per iteration, and a ready descriptor is served in between. */
#include "kit/case.h"

static int ticks, reads, doubled;
static unsigned last = -1u;
static void tick(struct ev_loop* l, ev_timer* w, int e) {
  doubled += ev_iteration(l) == last;
  last = ev_iteration(l);
  usleep(++ticks == 2 ? 200000 : 5000);
  if (ticks == 20) ev_break(l, EVBREAK_ONE);
}
static void io(struct ev_loop* l, ev_io* w, int e) { reads++; }

FAULT(reported, timer_overrun_fair, every_backend) {
  struct ev_loop* l = ev_loop_new(0);
  ev_timer t;
  ev_io w;
  int fd = eventfd(1, 0);
  ev_timer_init(&t, tick, 0., 0.001);
  ev_timer_start(l, &t);
  ev_io_init(&w, io, fd, EV_READ);
  ev_io_start(l, &w);
  ev_run(l, 0);
  DONE(!doubled && reads >= 19, "%d ticks, %d reads, %d doubled", ticks, reads, doubled);
}
