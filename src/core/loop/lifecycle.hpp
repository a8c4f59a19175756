// Creating and destroying loops.
#pragma once

#include "core/kernel/loop.hpp"

namespace evloom::core {

// What a vendored copy's switches leave of any loop's flags, and what they add.
struct flag_limits {
  unsigned allowed = ~0U;
  unsigned forced = 0;
};

// Both return null after announcing why.
[[gnu::cold]] struct ev_loop* create_loop(unsigned flags, flag_limits limits = {});
// `listen_for_children` is for a loop that reaps every child. It returns 0 or an errno value.
[[gnu::cold]] struct ev_loop* create_default_loop(unsigned flags,
                                                  int (*listen_for_children)(loop& owner),
                                                  flag_limits limits = {});
[[gnu::cold]] void destroy_loop(loop& owner);

void set_creation_hooks(const evx_creation_hooks* hooks, void* context);

}  // namespace evloom::core
