// Deciding how long to sleep, and how.
#pragma once

#include "core/base/timer_tree.hpp"

namespace evloom::core {

struct waiter {
  // The poller's alarm rings in time for this deadline, or `never` if it is not set. While that
  // covers the next deadline, a wait needs neither a timeout nor a fresh reading of the clock.
  double alarm_covers = never;
  // The deadline that the current wait's timeout was computed for.
  double aim = -never;
  // When the current wait began, if the clock was read for it.
  double began = never;
  double waited = 0;
  double last_expiry = -never;
  // Long waits since the alarm last rang.
  uint32_t streak = 0;
  // The last iteration took so long that a little more work is free.
  bool relaxed = false;
  // A feature is in use that needs the clock to be read before every wait.
  bool meticulous = false;
  bool spin_decided = false;

  double io_interval = 0;
  double timeout_interval = 0;
  double spin = 0;
  double spin_until = 0;
  uint16_t spin_backoff = 0;
  uint16_t spins_to_skip = 0;
  int idle_attempts = 0;
  evx_wait_cb hook = nullptr;
  void* hook_context = nullptr;
};

// The longest sleep of a loop that could miss an event.
inline constexpr double impaired_wait = 0.02;

// No timer is due before this, and it is at most `never`.
double next_deadline(loop& owner);
// The timeout for the iteration's next wait. It may set the alarm instead.
[[gnu::noinline]] double plan_carefully(loop& owner, int attempt);
// poller::wait, with the program's hooks and clock.
[[gnu::cold, gnu::noinline]] int wait_with_hooks(loop& owner, double timeout);
// Call it after an iteration in which spinning was considered.
[[gnu::noinline]] void judge_spinning(waiter& waits, double now);

// For a loop that waits on this one: seconds until the next deadline, or sys::forever.
[[gnu::cold]] double time_to_next_deadline(loop& owner);

[[gnu::cold]] void cancel_alarm(loop& owner);

}  // namespace evloom::core
