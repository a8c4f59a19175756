/* 3000 descriptors become readable at the same moment, more than any default event batch or ring.
 * Right: each is reported, promptly. */
#include "kit/case.h"

enum { N = 3000 };
static int seen;
static void cb(struct ev_loop* l, ev_io* w, int e) {
  ev_io_stop(l, w);
  if (e == EV_READ && ++seen == N) ev_break(l, EVBREAK_ONE);
}

FAULT(reported, io_burst_all_delivered, every_backend) {
  need_fds(N + 64);
  struct ev_loop* l = ev_loop_new(0);
  static ev_io w[N];
  for (int i = 0; i < N; i++) {
    int fd = eventfd(0, 0);
    NEED(fd >= 0);
    ev_io_init(&w[i], cb, fd, EV_READ);
    ev_io_start(l, &w[i]);
  }
  run_for(l, 0.02);
  for (int i = 0; i < N; i++) NEED(!eventfd_write(w[i].fd, 1));
  run_for(l, 2.);
  DONE(seen == N, "%d of %d reported", seen, N);
}
