// ev_periodic: timers on the wall clock.
#pragma once

#include "core/kernel/loop.hpp"

namespace evloom::core {

struct periodic_state {
  timer_tree tree;
  // Becomes readable when the wall clock is stepped.
  internal_fd step_fd;
};

void start(loop& owner, ev_periodic* watcher);
void stop(loop& owner, ev_periodic* watcher);
// Queues the due periodics. Returns true if there were any.
bool expire_periodics(loop& owner);
// When the loop must next look at its periodics, in monotonic time.
double periodic_deadline(loop& owner);
void rebuild_periodics(loop& owner);

}  // namespace evloom::core
