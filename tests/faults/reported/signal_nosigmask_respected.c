/* A program blocks a signal for its sigwait thread and passes EVFLAG_NOSIGMASK, as the manual
 * advises. Right: starting and stopping a watcher leaves the signal blocked. */
#include "kit/case.h"

static void cb(struct ev_loop* l, ev_signal* w, int e) {}
static int blocked(void) {
  sigset_t now;
  sigprocmask(SIG_BLOCK, 0, &now);
  return sigismember(&now, SIGUSR1);
}

FAULT(reported, signal_nosigmask_respected, once) {
  sigset_t set;
  ev_signal w;
  sigemptyset(&set);
  sigaddset(&set, SIGUSR1);
  sigprocmask(SIG_BLOCK, &set, 0);
  struct ev_loop* l = ev_loop_new(EVFLAG_NOSIGMASK | EVFLAG_NOENV);
  ev_signal_init(&w, cb, SIGUSR1);
  ev_signal_start(l, &w);
  int started = blocked();
  ev_signal_stop(l, &w);
  DONE(started && blocked(), "blocked after start %d, after stop %d", started, blocked());
}
