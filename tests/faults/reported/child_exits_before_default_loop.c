/* As in the manual's example, the default loop is first used after fork(), but the child is quicker
 * and has already exited. Right: the watcher still gets the status. */
#include "kit/case.h"

static int status = -1;
static void cb(struct ev_loop* l, ev_child* w, int e) {
  status = WEXITSTATUS(w->rstatus);
  ev_break(l, EVBREAK_ONE);
}

FAULT(reported, child_exits_before_default_loop, every_backend) {
  siginfo_t info;
  ev_child w;
  pid_t pid = fork();
  NEED(pid >= 0);
  if (!pid) _exit(7);
  NEED(!waitid(P_PID, pid, &info, WEXITED | WNOWAIT));
  ev_child_init(&w, cb, pid, 0);
  ev_child_start(EV_DEFAULT, &w);
  run_for(EV_DEFAULT, 1.);
  DONE(status == 7, "status %d (-1: never reported)", status);
}
