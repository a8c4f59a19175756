/* The default loop is destroyed and created again, as in a forked worker, and a new watcher takes
 * the signal. Right: only the new watcher is called, not the one orphaned with the old loop. */
#include "kit/case.h"

static int old_calls, new_calls;
static void old_cb(struct ev_loop* l, ev_signal* w, int e) { old_calls++; }
static void new_cb(struct ev_loop* l, ev_signal* w, int e) { new_calls++; }

FAULT(reported, signal_orphan_not_called, every_backend) {
  ev_signal a, b;
  ev_signal_init(&a, old_cb, SIGUSR1);
  ev_signal_start(ev_default_loop(0), &a);
  ev_loop_destroy(ev_default_loop(0));
  struct ev_loop* l = ev_default_loop(0);
  ev_signal_init(&b, new_cb, SIGUSR1);
  ev_signal_start(l, &b);
  raise(SIGUSR1);
  run_for(l, 0.2);
  DONE(!old_calls && new_calls == 1, "orphan called %d times, new watcher %d", old_calls,
       new_calls);
}
