/* A forked child stops an inherited watcher and runs the inherited loop without ev_loop_fork.
 * Right: the parent's watcher on that descriptor keeps working. */
#include "kit/case.h"

static int calls;
static void cb(struct ev_loop* l, ev_io* w, int e) {
  calls++;
  ev_break(l, EVBREAK_ONE);
}

FAULT(reported, fork_unannounced, every_backend) {
  struct ev_loop* l = ev_loop_new(0);
  int p[2];
  ev_io w;
  NEED(!pipe(p));
  ev_io_init(&w, cb, p[0], EV_READ);
  ev_io_start(l, &w);
  run_for(l, 0.02);
  NEED(write(p[1], "x", 1) == 1);
  pid_t pid = fork();
  NEED(pid >= 0);
  if (!pid) {
    alarm(2);
    ev_io_stop(l, &w);
    run_for(l, 0.05);
    _exit(0);
  }
  waitpid(pid, 0, 0);
  run_for(l, 1.);
  DONE(calls > 0, "parent got %d callbacks for its readable pipe", calls);
}
