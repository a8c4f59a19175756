/* A timer is started with a NaN timeout (say from 0.0/0.0) next to a good 50 ms timer.
 * Right: whatever becomes of the bad timer, the good one fires on time. */
#include "kit/case.h"

static void bad_cb(struct ev_loop* l, ev_timer* w, int e) { ev_timer_stop(l, w); }
static void good_cb(struct ev_loop* l, ev_timer* w, int e) { ev_break(l, EVBREAK_ONE); }

FAULT(reported, timer_nan_blocks_others, every_backend) {
  struct ev_loop* l = ev_loop_new(0);
  ev_timer good, bad;
  ev_timer_init(&good, good_cb, 0.05, 0.);
  ev_timer_start(l, &good);
  ev_timer_init(&bad, bad_cb, NAN, 0.);
  ev_timer_start(l, &bad);
  double t = mono();
  ev_run(l, 0);
  t = mono() - t;
  DONE(!ev_is_active(&good) && t < 1., "good timer fired after %.2f s", t);
}
