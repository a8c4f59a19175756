// Keeping a loop's kernel objects usable: after a fork, after the program has closed them, and
// while the kernel refuses them.
#pragma once

#include "core/kernel/loop.hpp"

namespace evloom::core {

[[gnu::cold, gnu::noinline]] void do_chores(loop& owner);

// Does the chores, and hands the changed descriptors to the poller. Returns true if that has
// results without waiting.
[[gnu::always_inline]] inline bool bring_poller_up_to_date(loop& owner) {
  check_for_fork(owner);
  if (owner.chores.any()) [[unlikely]]
    do_chores(owner);
  if (!owner.io.has_changes() && !owner.poller.wants_flush()) return false;
  const bool has_results = owner.poller.submit_changes(owner.wake.write_end());
  if (!owner.poller.requests_repair()) [[likely]]
    return has_results;
  do_chores(owner);
  return owner.poller.submit_changes(owner.wake.write_end());
}

// Daemons close every descriptor between creating a loop and running it.
[[gnu::cold, gnu::noinline]] void check_own_descriptors(loop& owner);
// The poller's wait failed for the `failures`th time in a row.
[[gnu::cold, gnu::noinline]] void recover_from_failed_poll(loop& owner, int errnum, int failures);

}  // namespace evloom::core
