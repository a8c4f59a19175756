/* Connections are stopped and closed while a duplicate stays open (a child or a passed descriptor),
 * then become readable. Right: the cost of each does not grow with the number of idle watchers. */
#include "kit/case.h"

static void cb(struct ev_loop* l, ev_io* w, int e) {}
static double cost(int idle) {
  struct ev_loop* l = ev_loop_new(0);
  ev_io *others = calloc(idle, sizeof *others), w;
  for (int i = 0; i < idle; i++) {
    int fd = eventfd(0, 0);
    NEED(fd >= 0);
    ev_io_init(&others[i], cb, fd, EV_READ);
    ev_io_start(l, &others[i]);
  }
  ev_run(l, EVRUN_NOWAIT);
  double t = cpu();
  for (int i = 0; i < 40; i++) {
    int s[2];
    NEED(!socketpair(AF_UNIX, SOCK_STREAM, 0, s));
    ev_io_init(&w, cb, s[0], EV_READ);
    ev_io_start(l, &w);
    ev_run(l, EVRUN_NOWAIT);
    int copy = dup(s[0]);
    ev_io_stop(l, &w);
    close(s[0]);
    NEED(write(s[1], "x", 1) == 1);
    for (int k = 0; k < 3; k++) ev_run(l, EVRUN_NOWAIT);
    close(copy);
    close(s[1]);
  }
  return (cpu() - t) / 40 * 1e6;
}

FAULT(timed, io_dup_close_cost, kernel_backends) {
  need_fds(4096);
  double few = cost(10), many = cost(4000);
  DONE(many < 10 * few + 100, "%.0f us per close with 10 idle watchers, %.0f us with 4000", few,
       many);
}
