// ev_embed. The outer loop watches the inner one's descriptor. What that does not show, such as
// interest that is not registered yet, the inner loop reports, so a quiet one costs nothing.
#pragma once

#include "core/kernel/loop.hpp"

namespace evloom::core {

// Either loop may be destroyed first, and neither may touch the program's watcher then.
struct embed_link {
  ev_io io;
  ev_embed* watcher;
  loop* outer;
  // Null once it is destroyed.
  loop* inner;
  // The inner loop's list.
  embed_link* next_embedder;
  embed_link** previous_embedder;
  // The outer loop's list. `previous_restless` is null while it is not on it.
  embed_link* next_restless;
  embed_link** previous_restless;
  unsigned poller_generation;
  uint64_t swept_in_iteration;
};

void start(loop& owner, ev_embed* watcher);
void stop(loop& owner, ev_embed* watcher);
// Brings the restless inner loops up to date. It may invoke their callbacks.
void settle_embeds(loop& owner);
// After a fork the inner loops need new descriptors too.
void pass_fork_to_embeds(loop& owner, bool announced);
void abandon_embeds(loop& owner);

}  // namespace evloom::core
