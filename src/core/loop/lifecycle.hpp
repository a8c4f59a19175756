// Creating and destroying loops.
#pragma once

#include "core/kernel/loop.hpp"

namespace evloom::core {

// Both return null after announcing why.
[[gnu::cold]] struct ev_loop* create_loop(unsigned flags);
// `equip` starts what the default loop has of its own, and returns 0 or an errno value.
[[gnu::cold]] struct ev_loop* create_default_loop(unsigned flags, int (*equip)(loop& owner));
[[gnu::cold]] void destroy_loop(loop& owner);

void set_creation_hooks(const evx_creation_hooks* hooks, void* context);

}  // namespace evloom::core
