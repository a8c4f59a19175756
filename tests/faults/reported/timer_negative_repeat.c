/* A computed repeat value comes out negative.
 * Right: one callback (EV_ERROR, or EV_TIMER as a one-shot), the timer is stopped, no abort. */
#include "kit/case.h"

static int calls;
static void cb(struct ev_loop* l, ev_timer* w, int e) { calls++; }

FAULT(reported, timer_negative_repeat, every_backend) {
  struct ev_loop* l = ev_loop_new(0);
  ev_timer w;
  ev_timer_init(&w, cb, 0.01, -1.);
  ev_timer_start(l, &w);
  run_for(l, 0.2);
  DONE(calls == 1 && !ev_is_active(&w), "%d callbacks", calls);
}
