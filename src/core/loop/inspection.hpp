// Looking at all of a loop's watchers.
#pragma once

#include "core/kernel/loop.hpp"

namespace evloom::core {

[[gnu::noinline]] evx_watcher_info describe_watcher(kind type, ev_watcher* watcher);
void visit_watchers(loop& owner, const visitor& each);
// Aborts if an invariant is broken.
void verify(loop& owner);

}  // namespace evloom::core
