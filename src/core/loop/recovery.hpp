// Keeping a loop's kernel objects usable: after a fork, after the program has closed them, and
// while the kernel refuses them.
#pragma once

#include "core/kernel/loop.hpp"

namespace evloom::core {

[[gnu::noinline]] void compare_process(loop& owner);

// Costs no system call.
inline void check_for_fork(loop& owner) {
  if (owner.current_epoch->load(std::memory_order_relaxed) != owner.epoch) [[unlikely]]
    compare_process(owner);
}

// While this is true, the loop's descriptors may be a parent's or the program's.
inline bool kernel_state_is_stale(loop& owner) {
  check_for_fork(owner);
  return owner.chores & chore::rebuild;
}

void announce_fork(loop& owner);
// Daemons close every descriptor between creating a loop and running it.
[[gnu::noinline]] void begin_first_free_run(loop& owner);
[[gnu::noinline]] void do_chores(loop& owner);
// The poller's wait failed for the `failures`th time in a row.
[[gnu::cold, gnu::noinline]] void recover_from_failed_poll(loop& owner, int errnum, int failures);
// Call it when the loop gains or loses something that waits on its descriptor.
void update_exposure(loop& owner);

}  // namespace evloom::core
