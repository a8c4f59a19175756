/* Two independent parts of a program watch the same signal, each on its own loop.
 * Right: both watchers get it; no abort. */
#include "kit/case.h"

static int calls;
static void cb(struct ev_loop* l, ev_signal* w, int e) {
  calls += e == EV_SIGNAL;
  ev_break(l, EVBREAK_ONE);
}

FAULT(reported, signal_two_loops, every_backend) {
  struct ev_loop* l[2] = {ev_loop_new(0), ev_loop_new(0)};
  ev_signal w[2];
  for (int i = 0; i < 2; i++) {
    ev_signal_init(&w[i], cb, SIGUSR1);
    ev_signal_start(l[i], &w[i]);
  }
  raise(SIGUSR1);
  for (int i = 0; i < 2; i++) run_for(l[i], 1.);
  DONE(calls == 2, "%d of 2 loops got the signal", calls);
}
