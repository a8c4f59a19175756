/* A program uses only ev_loop_new, and a command started by popen ends while the loop runs.
 * Right: pclose still gets the exit status, because only the default loop reaps children. */
#include "kit/case.h"

FAULT(reported, child_not_stolen_by_plain_loop, every_backend) {
  struct ev_loop* l = ev_loop_new(0);
  FILE* f = popen("exit 7", "r");
  NEED(f);
  run_for(l, 0.3);
  int r = pclose(f);
  DONE(r != -1 && WEXITSTATUS(r) == 7, "pclose gave %d", r == -1 ? -1 : WEXITSTATUS(r));
}
