/* The wall clock, as this process reads it, jumps a day forward and then two back during a timer.
 * Right: the relative timer still fires after 300 ms. */
#include "kit/case.h"

static void jump(struct ev_loop* l, ev_timer* w, int e) {
  if (wall_shift_seconds)
    wall_shift_seconds = -86400, ev_timer_stop(l, w);
  else
    wall_shift_seconds = 86400;
}
static void cb(struct ev_loop* l, ev_timer* w, int e) { ev_break(l, EVBREAK_ONE); }

FAULT(reported, timer_wall_clock_jump, every_backend) {
  double t = mono();
  struct ev_loop* l = ev_loop_new(0);
  ev_timer j, w;
  ev_timer_init(&j, jump, 0.05, 0.1);
  ev_timer_start(l, &j);
  ev_timer_init(&w, cb, 0.3, 0.);
  ev_timer_start(l, &w);
  ev_run(l, 0);
  t = mono() - t;
  DONE(t >= 0.3 && t < 0.8, "fired after %.3f s", t);
}
