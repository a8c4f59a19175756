// The middle of an iteration: deciding how long to sleep, polling, and queueing what is due.
#pragma once

#include "core/timer_tree.hpp"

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

// Polls, and queues descriptors, the wake-up entry, timers and periodics. A wait that ends with
// nothing to show is repeated, so that no iteration is spent on the loop's own housekeeping.
void poll_for_events(loop& owner, bool may_block);

// Readies the loop for another one to wait on its descriptor. Returns true if it has work now.
bool prepare_for_outside_wait(loop& owner);
// For that other loop: seconds until the next deadline, or sys::forever.
double time_to_next_deadline(loop& owner);

void cancel_alarm(loop& owner);

}  // namespace evloom::core
