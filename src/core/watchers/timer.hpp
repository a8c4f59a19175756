// ev_timer: relative timers on the monotonic clock.
#pragma once

#include "core/kernel/loop.hpp"

namespace evloom::core {

void start(loop& owner, ev_timer* watcher);
void stop(loop& owner, ev_timer* watcher);
void restart(loop& owner, ev_timer* watcher);
void start_at(loop& owner, ev_timer* watcher, double deadline);
// Queues the due timers. Returns true if there were any.
[[gnu::noinline]] bool expire_timers(loop& owner);

}  // namespace evloom::core
