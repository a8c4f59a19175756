/* The program has its own SIGUSR1 handler and ignores SIGPIPE; watchers for both are started and
 * stopped. Right: both earlier dispositions are back, so neither signal now kills the process. */
#include "kit/case.h"

static void mine(int s) {}
static void cb(struct ev_loop* l, ev_signal* w, int e) {}

FAULT(reported, signal_disposition_restored, every_backend) {
  struct ev_loop* l = ev_loop_new(0);
  int sig[2] = {SIGUSR1, SIGPIPE}, kept = 0;
  void (*before[2])(int) = {mine, SIG_IGN};
  for (int i = 0; i < 2; i++) {
    struct sigaction now;
    ev_signal w;
    signal(sig[i], before[i]);
    ev_signal_init(&w, cb, sig[i]);
    ev_signal_start(l, &w);
    ev_run(l, EVRUN_NOWAIT);
    ev_signal_stop(l, &w);
    sigaction(sig[i], 0, &now);
    kept += now.sa_handler == before[i];
  }
  DONE(kept == 2, "%d of 2 dispositions restored", kept);
}
