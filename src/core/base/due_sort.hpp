// Sorting a batch of due timers.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ev.h"

namespace evloom::core {

struct due_timer {
  double key;
  ev_watcher_time* watcher;
};

// Batches of up to this size live on the stack.
inline constexpr uint32_t small_batch_size = 64;

// A copy of the batch, and a counter for each timer.
constexpr size_t workspace_size(size_t timers) { return timers + timers / 3 + 2; }

struct due_batch {
  due_timer* timers;
  uint32_t size;
  // workspace_size(size) entries. With null, sorting is slower.
  due_timer* workspace;
};

[[gnu::noinline]] void sort_by_key(due_batch batch);

}  // namespace evloom::core
