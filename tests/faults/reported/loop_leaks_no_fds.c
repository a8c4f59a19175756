/* Loops with async, signal, periodic and stat watchers are created and destroyed 20 times.
 * Right: their descriptors are close-on-exec while they live, and all are gone afterwards. */
#include "kit/case.h"

static void on_async(struct ev_loop* l, ev_async* w, int e) {}
static void on_signal(struct ev_loop* l, ev_signal* w, int e) {}
static void on_periodic(struct ev_loop* l, ev_periodic* w, int e) {}
static void on_stat(struct ev_loop* l, ev_stat* w, int e) {}

FAULT(reported, loop_leaks_no_fds, every_backend) {
  for (int fd = 3; fd < 1024; fd++) close(fd);
  const char* path = enter_scratch("file");
  int before = count_fds(), inheritable = 0;
  for (int i = 0; i < 20; i++) {
    struct ev_loop* l = ev_loop_new(i & 1 ? EVFLAG_SIGNALFD : 0);
    ev_async a;
    ev_signal s;
    ev_periodic p;
    ev_stat f;
    ev_async_init(&a, on_async);
    ev_async_start(l, &a);
    ev_signal_init(&s, on_signal, SIGUSR1);
    ev_signal_start(l, &s);
    ev_periodic_init(&p, on_periodic, 0., 60., 0);
    ev_periodic_start(l, &p);
    ev_stat_init(&f, on_stat, path, 0.);
    ev_stat_start(l, &f);
    if (i & 2) ev_loop_fork(l);
    ev_run(l, EVRUN_NOWAIT);
    for (int fd = 3; fd < 1024; fd++) inheritable += fcntl(fd, F_GETFD) == 0;
    ev_signal_stop(l, &s);
    ev_loop_destroy(l);
  }
  int leaked = count_fds() - before;
  DONE(!leaked && !inheritable, "%d leaked, %d without close-on-exec", leaked, inheritable);
}
