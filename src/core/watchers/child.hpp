// ev_child. A status can be reaped only once, so the loop that reaps it mails it to every other
// loop that watches the process.
#pragma once

#include "core/kernel/loop.hpp"

namespace evloom::core {

// Makes the loop handle SIGCHLD, as the default loop does from the start. Returns 0 or an errno
// value.
[[nodiscard]] int handle_sigchld(loop& owner);
[[gnu::cold]] void start(loop& owner, ev_child* watcher);
[[gnu::cold]] void stop(loop& owner, ev_child* watcher);
[[gnu::cold]] bool find_reaped_child(int pid, int& status);

}  // namespace evloom::core
