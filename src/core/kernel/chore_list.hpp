// Rare work that is put off until just before the next poll, and retried while it fails.
#pragma once

#include "core/kernel/outer_loops.hpp"

namespace evloom::core {

namespace chore {
// ev_loop_fork was called, and the program has yet to hear of it.
inline constexpr unsigned announce_fork = 1U << 0;
// The kernel objects may be a parent's, or closed by the program: use none until they are new.
inline constexpr unsigned rebuild = 1U << 1;
inline constexpr unsigned reopen_poller = 1U << 2;
inline constexpr unsigned attach_wake_fd = 1U << 3;
// An extension could not act on its wake-up, and wants another after the next poll.
inline constexpr unsigned repeat_wake_up = 1U << 4;
// A portable poller stands in for the chosen one.
inline constexpr unsigned restore_poller = 1U << 5;
// While one of these keeps failing the loop can miss events, so it sleeps only briefly.
inline constexpr unsigned impairing = reopen_poller | attach_wake_fd | repeat_wake_up;
}  // namespace chore

class chore_list {
 public:
  explicit chore_list(const outer_loops& outer) : outer_(outer) {}

  bool any() const { return chores_ != 0; }
  bool has(unsigned chores) const { return chores_ & chores; }

  void add(unsigned chores) {
    chores_ |= chores;
    outer_.alert();
  }
  void remove(unsigned chores) { chores_ &= ~chores; }

 private:
  unsigned chores_ = 0;
  const outer_loops& outer_;
};

}  // namespace evloom::core
