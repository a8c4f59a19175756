/* Another thread calls ev_feed_signal, documented as safe at any time, while an EVFLAG_SIGNALFD
 * loop sleeps. Right: the loop wakes and the watcher is called. */
#include "kit/case.h"

static int calls;
static void cb(struct ev_loop* l, ev_signal* w, int e) {
  calls++;
  ev_break(l, EVBREAK_ONE);
}
static void* feeder(void* arg) {
  usleep(100000);
  ev_feed_signal(SIGUSR1);
  return 0;
}

FAULT(reported, signal_feed_with_signalfd, once) {
  struct ev_loop* l = ev_loop_new(EVFLAG_SIGNALFD | EVFLAG_NOENV);
  pthread_t th;
  ev_signal w;
  ev_signal_init(&w, cb, SIGUSR1);
  ev_signal_start(l, &w);
  NEED(!pthread_create(&th, 0, feeder, 0));
  double t = mono();
  run_for(l, 1.5);
  t = mono() - t;
  DONE(calls == 1 && t < 1., "%d callbacks after %.2f s", calls, t);
}
