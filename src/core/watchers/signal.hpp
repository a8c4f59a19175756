// ev_signal: a loop's side of signals. signal_hub is the process's side.
#pragma once

#include "core/kernel/loop.hpp"

namespace evloom::core {

[[gnu::cold]] void start(loop& owner, ev_signal* watcher);
[[gnu::cold]] void stop(loop& owner, ev_signal* watcher);
// Queues one signal's watchers, which also settles an uncollected delivery.
void queue_signal(loop& owner, int signum);

// The signalfd, or -1.
[[gnu::cold]] int signal_descriptor(const loop& owner);
[[gnu::cold]] bool has_uncollected_signal(const loop& owner);

}  // namespace evloom::core
