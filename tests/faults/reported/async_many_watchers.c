/* One async watcher is signalled while many others are idle.
 * Right: the cost of a wake-up does not grow with the number of idle ones. */
#include "kit/case.h"

static int calls;
static void cb(struct ev_loop* l, ev_async* w, int e) { calls++; }
static double cost(int n) {
  struct ev_loop* l = ev_loop_new(0);
  ev_async* w = calloc(n, sizeof *w);
  for (int i = 0; i < n; i++) {
    ev_async_init(&w[i], cb);
    ev_async_start(l, &w[i]);
  }
  double t = cpu();
  for (int i = 0; i < 2000; i++) {
    ev_async_send(l, &w[i % n]);
    ev_run(l, EVRUN_ONCE);
  }
  return (cpu() - t) / 2000 * 1e6;
}

FAULT(timed, async_many_watchers, once) {
  double few = cost(10), many = cost(50000);
  DONE(calls == 4000 && many < 10 * few + 2, "%.2f us per wake-up among 10, %.2f us among 50000",
       few, many);
}
