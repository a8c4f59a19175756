/* Only one descriptor is free when the default loop is created.
 * Right: ev_default_loop returns NULL or a working loop; no abort. */
#include "kit/case.h"

FAULT(reported, emfile_default_loop, every_backend) {
  use_up_fds(1);
  struct ev_loop* l = ev_default_loop(0);
  if (l) run_for(l, 0.01);
  DONE(1, "%s", l ? "loop works" : "creation refused");
}
