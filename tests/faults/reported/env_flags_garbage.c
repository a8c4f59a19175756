/* LIBEV_FLAGS holds text that means nothing while the program asks for the poll backend.
 * Right: the unreadable value is ignored and does not wipe the program's own flags. */
#include "kit/case.h"

FAULT(reported, env_flags_garbage, once) {
  setenv("LIBEV_FLAGS", "banana", 1);
  struct ev_loop* l = ev_loop_new(EVBACKEND_POLL);
  DONE(l && ev_backend(l) == EVBACKEND_POLL, "backend %u, asked for %u", l ? ev_backend(l) : 0,
       EVBACKEND_POLL);
}
