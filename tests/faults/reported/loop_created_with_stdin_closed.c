/* The process starts with standard input closed, creates a loop, and later puts /dev/null on
 * descriptor 0. Right: the loop keeps working, because its own descriptors avoid 0 to 2. */
#include "kit/case.h"

static int calls;
static void cb(struct ev_loop* l, ev_io* w, int e) {
  calls += e == EV_READ;
  ev_break(l, EVBREAK_ONE);
}

FAULT(reported, loop_created_with_stdin_closed, every_backend) {
  int p[2], null = open("/dev/null", O_RDONLY);
  ev_io w;
  NEED(null > 0 && !pipe(p) && write(p[1], "x", 1) == 1);
  close(0);
  struct ev_loop* l = ev_loop_new(0);
  NEED(dup2(null, 0) == 0);
  run_for(l, 0.01);
  ev_io_init(&w, cb, p[0], EV_READ);
  ev_io_start(l, &w);
  run_for(l, 1.);
  DONE(calls == 1, "%d callbacks", calls);
}
