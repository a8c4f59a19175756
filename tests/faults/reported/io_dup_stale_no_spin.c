/* A watched socket is stopped and closed while a duplicate lives on and turns readable; its number
 * is reused for a silent pipe. Right: no callback for the pipe and no busy loop. */
#include "kit/case.h"

static int calls;
static void cb(struct ev_loop* l, ev_io* w, int e) { calls++; }

FAULT(reported, io_dup_stale_no_spin, every_backend) {
  struct ev_loop* l = ev_loop_new(0);
  int s[2], p[2];
  ev_io w;
  NEED(!socketpair(AF_UNIX, SOCK_STREAM, 0, s) && !pipe(p) && dup(s[0]) >= 0);
  ev_io_init(&w, cb, s[0], EV_READ);
  ev_io_start(l, &w);
  run_for(l, 0.02);
  ev_io_stop(l, &w);
  NEED(dup2(p[0], s[0]) == s[0]);
  ev_io_set(&w, s[0], EV_READ);
  ev_io_start(l, &w);
  NEED(write(s[1], "x", 1) == 1);
  double t = cpu();
  run_for(l, 0.4);
  t = cpu() - t;
  DONE(!calls && t < 0.05, "%d false callbacks, %.0f ms of CPU in 400 ms", calls, t * 1e3);
}
