/* 301 timers of 100 microseconds run one after another on an idle loop.
 * Right: the median wait is well under a millisecond (needs Linux 5.11 or a timerfd). */
#include "kit/case.h"

enum { N = 301 };
static void cb(struct ev_loop* l, ev_timer* w, int e) {}
static int cmp(const void* a, const void* b) {
  return (*(double*)a > *(double*)b) - (*(double*)a < *(double*)b);
}

FAULT(timed, timer_submillisecond, every_backend) {
  struct ev_loop* l = ev_loop_new(0);
  double took[N];
  ev_timer w;
  for (int i = 0; i < N; i++) {
    double t = mono();
    ev_now_update(l);
    ev_timer_init(&w, cb, 100e-6, 0.);
    ev_timer_start(l, &w);
    ev_run(l, 0);
    took[i] = (mono() - t) * 1e6;
  }
  qsort(took, N, sizeof *took, cmp);
  DONE(took[0] >= 100 && took[N / 2] < 600, "median %.0f us, least %.0f us", took[N / 2], took[0]);
}
