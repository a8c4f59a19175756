// ev_embed. The outer loop watches the inner one's descriptor. What that does not show, such as
// interest that is not registered yet, the inner loop reports, so a quiet one costs nothing.
#pragma once

#include "core/kernel/loop.hpp"

namespace evloom::core {

// This type runs a loop, which the layer above does. So it is handed the means.
struct loop_driver {
  int (*run)(loop& inner, int flags);
  // Returns true if the loop has work now.
  bool (*prepare_for_outside_wait)(loop& inner);
};

[[gnu::cold]] void start(loop& owner, ev_embed* watcher, loop_driver driver);
[[gnu::cold]] void stop(loop& owner, ev_embed* watcher);

}  // namespace evloom::core
