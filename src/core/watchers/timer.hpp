// ev_timer: relative timers on the monotonic clock.
#pragma once

#include "core/kernel/loop.hpp"

namespace evloom::core {

void restart(loop& owner, ev_timer* watcher);
void start_at(loop& owner, ev_timer* watcher, double deadline);
// Switches to this clock, or reads the same one afresh. The difference does not count for timers.
[[gnu::cold]] void skip_time(loop& owner, clock_source source);
// Queues the due timers. Returns true if there were any.
[[gnu::noinline]] bool expire_timers(loop& owner);

}  // namespace evloom::core
