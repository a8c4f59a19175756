/* Signal watchers are started for the numbers 0 and 1000.
 * Right: each ends up stopped with EV_ERROR; no abort. */
#include "kit/case.h"

static int errors;
static void cb(struct ev_loop* l, ev_signal* w, int e) {
  errors += (e & EV_ERROR) && !ev_is_active(w);
}

FAULT(reported, signal_bad_number, every_backend) {
  struct ev_loop* l = ev_loop_new(0);
  ev_signal w[2];
  for (int i = 0; i < 2; i++) {
    ev_signal_init(&w[i], cb, i * 1000);
    ev_signal_start(l, &w[i]);
  }
  run_for(l, 0.1);
  DONE(errors == 2, "%d of 2 refused", errors);
}
