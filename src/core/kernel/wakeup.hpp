// The wake descriptor, and the one hidden event through which asyncs and signals arrive.
#pragma once

#include "core/kernel/loop.hpp"

namespace evloom::core {

// Makes sure that owner.wake can end a wait. Returns 0 or an errno value.
[[nodiscard, gnu::cold]] int open_wake_fd(loop& owner);
// Has the poller watch it. False if that must be tried again.
[[gnu::cold]] bool attach_wake_fd(loop& owner);
[[gnu::cold]] void close_wake_fd(loop& owner);

// Queues the hidden event, which collects whatever has been sent by the time it runs.
void queue_wake_up(loop& owner);

}  // namespace evloom::core
