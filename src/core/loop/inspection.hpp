// Looking at all of a loop's watchers.
#pragma once

#include "core/kernel/loop.hpp"

namespace evloom::core {

evx_watcher_info describe_watcher(const loop& owner, kind type, ev_watcher* watcher);
// evx_walk.
[[gnu::cold]] void walk(loop& owner, void (*visit)(void* context, const evx_watcher_info* info),
                        void* context);
// evx_active_count.
[[gnu::cold]] size_t count_active(loop& owner, int types);
// Aborts if an invariant is broken.
[[gnu::cold]] void verify(loop& owner);

}  // namespace evloom::core
