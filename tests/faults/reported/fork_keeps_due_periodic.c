/* An interval periodic falls due just before ev_loop_fork is acted on, as when a daemon detaches.
 * Right: that occurrence is delivered; the clock did not jump. */
#include "kit/case.h"

static int calls;
static void cb(struct ev_loop* l, ev_periodic* w, int e) {
  calls++;
  ev_break(l, EVBREAK_ONE);
}

FAULT(reported, fork_keeps_due_periodic, every_backend) {
  struct ev_loop* l = ev_loop_new(0);
  ev_periodic w;
  ev_periodic_init(&w, cb, ev_now(l) + 0.2 - 3600. * (long)(ev_now(l) / 3600.), 3600., 0);
  ev_periodic_start(l, &w);
  ev_run(l, EVRUN_NOWAIT);
  usleep(300000);
  ev_loop_fork(l);
  run_for(l, 0.5);
  DONE(calls == 1, "%d callbacks, next due in %.0f s", calls, ev_periodic_at(&w) - ev_now(l));
}
