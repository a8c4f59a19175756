/* A child process is watched from a loop that is not the default one, as a worker thread would.
 * Right: its exit status is delivered; no abort. */
#include "kit/case.h"

static int status = -1;
static void cb(struct ev_loop* l, ev_child* w, int e) {
  if (e == EV_CHILD) status = WEXITSTATUS(w->rstatus);
  ev_break(l, EVBREAK_ONE);
}

FAULT(reported, child_on_other_loop, every_backend) {
  struct ev_loop* l = ev_loop_new(0);
  ev_child w;
  pid_t pid = fork();
  NEED(pid >= 0);
  if (!pid) usleep(50000), _exit(7);
  ev_child_init(&w, cb, pid, 0);
  ev_child_start(l, &w);
  run_for(l, 1.);
  DONE(status == 7, "status %d", status);
}
