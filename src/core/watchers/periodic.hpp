// ev_periodic: timers on the wall clock.
#pragma once

#include "core/kernel/loop.hpp"

namespace evloom::core {

void start(loop& owner, ev_periodic* watcher);
void stop(loop& owner, ev_periodic* watcher);

}  // namespace evloom::core
