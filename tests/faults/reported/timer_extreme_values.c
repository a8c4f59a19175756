/* Timers of infinity, 1e300, 2^31 ms, 2^63 ns and -1e300 seconds run together.
 * Right: the negative one fires at once, the others do not, and the loop sleeps. */
#include "kit/case.h"

static int fired[5];
static void cb(struct ev_loop* l, ev_timer* w, int e) { ++*(int*)w->data; }
static void wake(struct ev_loop* l, ev_io* w, int e) { ev_break(l, EVBREAK_ONE); }
static int p[2];
static void* later(void* arg) {
  usleep(300000);
  NEED(write(p[1], "x", 1) == 1);
  return 0;
}

FAULT(reported, timer_extreme_values, every_backend) {
  struct ev_loop* l = ev_loop_new(0);
  double after[5] = {INFINITY, 1e300, 2147483.649, 9223372036.9, -1e300};
  ev_timer t[5];
  ev_io w;
  pthread_t th;
  for (int i = 0; i < 5; i++) {
    ev_timer_init(&t[i], cb, after[i], 0.);
    t[i].data = &fired[i];
    ev_timer_start(l, &t[i]);
  }
  NEED(!pipe(p) && !pthread_create(&th, 0, later, 0));
  ev_io_init(&w, wake, p[0], EV_READ);
  ev_io_start(l, &w);
  ev_run(l, 0);
  int early = fired[0] + fired[1] + fired[2] + fired[3];
  DONE(!early && fired[4] == 1 && ev_iteration(l) < 10,
       "%d early, negative fired %d, %u iterations", early, fired[4], ev_iteration(l));
}
