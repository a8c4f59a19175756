/* A watched file is rewritten with the same size within the second of its last change.
 * Right: the change is reported, since the file system keeps finer times than seconds. */
#include "kit/case.h"

static int calls;
static void cb(struct ev_loop* l, ev_stat* w, int e) {
  calls++;
  ev_break(l, EVBREAK_ONE);
}

FAULT(reported, stat_same_second, every_backend) {
  const char* path = enter_scratch("conf");
  struct ev_loop* l = ev_loop_new(0);
  struct timespec t;
  ev_stat w;
  clock_gettime(CLOCK_REALTIME, &t);
  usleep(1050000 - t.tv_nsec / 1000);
  put(path, "on=0");
  ev_stat_init(&w, cb, path, 0.1);
  ev_stat_start(l, &w);
  run_for(l, 0.05);
  put(path, "on=1");
  run_for(l, 1.5);
  DONE(calls > 0, "%d callbacks", calls);
}
