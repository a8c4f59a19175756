// ev_signal: a loop's side of signals.
#pragma once

#include "core/kernel/loop.hpp"
#include "core/watchers/signal_hub.hpp"

namespace evloom::core {

struct signal_state {
  signal_inbox inbox;
  // By signal number. `active` is the handle.
  keyed_lists watchers;
  // The wanted signals that arrive through signal_fd, not through the handler.
  signal_bits blocked;
  internal_fd signal_fd;
};

// Queues the watchers of every signal that was raised.
void collect_signals(loop& owner);
// Queues one signal's watchers, which also settles an uncollected delivery.
void queue_signal(loop& owner, int signum);
void rebuild_signals(loop& owner);
void abandon_signals(loop& owner);

}  // namespace evloom::core
