/* The allocator fails at the first, second, third... request while a loop is being created.
 * Right: ev_loop_new returns NULL each time and leaks no descriptor, until it has enough. */
#include "kit/case.h"

static int allowed;
static void* scarce(void* p, long n) {
  if (!n) return free(p), NULL;
  return allowed-- > 0 ? realloc(p, n) : NULL;
}

FAULT(reported, nomem_loop_new, every_backend) {
  ev_set_allocator(scarce);
  int before = count_fds();
  for (int budget = 0; budget < 100; budget++) {
    allowed = budget;
    if (ev_loop_new(0)) DONE(1, "refused %d times, then created", budget);
    if (count_fds() != before) DONE(0, "descriptor leaked with %d allocations allowed", budget);
  }
  DONE(0, "never created");
}
