/* A signal is watched with default flags and is sent to a thread that existed beforehand.
 * Right: it is delivered, and it is not blocked, so programs started later inherit a clean mask. */
#include "kit/case.h"

static int calls;
static void cb(struct ev_loop* l, ev_signal* w, int e) {
  calls++;
  ev_break(l, EVBREAK_ONE);
}
static void* bystander(void* arg) {
  for (;;) pause();
  return 0;
}

FAULT(reported, signal_mask_untouched, every_backend) {
  pthread_t th;
  sigset_t mask;
  NEED(!pthread_create(&th, 0, bystander, 0));
  struct ev_loop* l = ev_default_loop(0);
  ev_signal w;
  ev_signal_init(&w, cb, SIGHUP);
  ev_signal_start(l, &w);
  ev_run(l, EVRUN_NOWAIT);
  pthread_kill(th, SIGHUP);
  run_for(l, 1.);
  pthread_sigmask(SIG_BLOCK, 0, &mask);
  int blocked = sigismember(&mask, SIGHUP) + sigismember(&mask, SIGCHLD);
  DONE(calls == 1 && !blocked, "%d callbacks, %d signals left blocked", calls, blocked);
}
