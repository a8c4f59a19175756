/* A loop with I/O, signal, async and periodic watchers has nothing to do for 1.5 s.
 * Right: the process sleeps through it, with no polling tick in any thread. */
#include "kit/case.h"

static void on_io(struct ev_loop* l, ev_io* w, int e) {}
static void on_signal(struct ev_loop* l, ev_signal* w, int e) {}
static void on_async(struct ev_loop* l, ev_async* w, int e) {}
static void on_periodic(struct ev_loop* l, ev_periodic* w, int e) {}

FAULT(reported, idle_loop_sleeps, every_backend) {
  struct ev_loop* l = ev_default_loop(0);
  ev_io i;
  ev_signal s;
  ev_async a;
  ev_periodic p;
  struct rusage before, after;
  int fd = eventfd(0, 0);
  ev_io_init(&i, on_io, fd, EV_READ);
  ev_io_start(l, &i);
  ev_signal_init(&s, on_signal, SIGUSR1);
  ev_signal_start(l, &s);
  ev_async_init(&a, on_async);
  ev_async_start(l, &a);
  ev_periodic_init(&p, on_periodic, ev_time() + 3600, 0., 0);
  ev_periodic_start(l, &p);
  run_for(l, 0.02);
  unsigned turns = ev_iteration(l);
  getrusage(RUSAGE_SELF, &before);
  run_for(l, 1.5);
  getrusage(RUSAGE_SELF, &after);
  long wakes = after.ru_nvcsw - before.ru_nvcsw;
  turns = ev_iteration(l) - turns;
  DONE(wakes <= 3 && turns <= 3, "%ld wake-ups, %u iterations", wakes, turns);
}
