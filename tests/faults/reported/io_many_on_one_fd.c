/* Many watchers share one descriptor and are stopped oldest first.
 * Right: the cost of one stop does not grow in proportion to their number. */
#include "kit/case.h"

static void cb(struct ev_loop* l, ev_io* w, int e) {}
static double cost(int n) {
  struct ev_loop* l = ev_loop_new(0);
  ev_io* w = calloc(n, sizeof *w);
  int p[2];
  NEED(!pipe(p));
  for (int i = 0; i < n; i++) {
    ev_io_init(&w[i], cb, p[0], EV_READ);
    ev_io_start(l, &w[i]);
  }
  ev_run(l, EVRUN_NOWAIT);
  double t = cpu();
  for (int i = 0; i < n; i++) ev_io_stop(l, &w[i]);
  return (cpu() - t) / n * 1e9;
}

FAULT(timed, io_many_on_one_fd, every_backend) {
  double few = cost(200), many = cost(20000);
  DONE(many < 10 * few + 200, "%.0f ns per stop among 200, %.0f ns among 20000", few, many);
}
