// One wait: gathering the wait plan's inputs, and carrying out its orders.
#pragma once

#include <algorithm>

#include "core/kernel/loop.hpp"

namespace evloom::core {

// The longest sleep of a loop that could miss an event.
inline constexpr double impaired_wait_seconds = 0.02;

[[gnu::noinline]] double next_deadline_besides_timers(loop& owner);

// Nothing is due before this, and it is at most `never`.
[[gnu::always_inline]] inline double next_deadline(loop& owner) {
  owner.timers.settle();
  const double deadline = owner.timers.size() ? std::min(owner.timers.bound(), never) : never;
  if (!owner.extensions.any_with(duty::keep_deadlines) && !owner.chores.any()) [[likely]]
    return deadline;
  return std::min(deadline, next_deadline_besides_timers(owner));
}

// Reads the clock, and returns the seconds until the next deadline, or sys::forever.
double time_to_next_deadline(loop& owner);

// Reads the clock and asks the plan. It may set the alarm, and sleep for a collect interval.
[[gnu::noinline]] double plan_timeout(loop& owner, double deadline, int attempt);

// The timeout for the next wait. If it is not 0, senders have been told that the loop sleeps.
[[gnu::always_inline]] inline double begin_wait(loop& owner, bool may_block, int attempt) {
  owner.plan.begin_attempt();
  wake_word& word = owner.wake.word();
  if (!may_block || word.is_raised() || owner.pending.has_held()) return 0;
  const double deadline = next_deadline(owner);
  const bool alarm_serves =
      !owner.paths.read_clock_first() &&
      owner.plan.can_rely_on(owner.poller.alarm(), deadline, owner.clock.now());
  const double timeout = alarm_serves ? sys::forever : plan_timeout(owner, deadline, attempt);
  return timeout != 0 && word.begin_sleep() ? timeout : 0;
}

// Queues what a wait has found. Returns true if the alarm rang.
[[gnu::always_inline]] inline bool collect_results(loop& owner) {
  const bool alarm_rang = owner.poller.collect();
  if (alarm_rang) owner.plan.note_alarm(owner.poller.take_alarm());
  owner.poller.requests_repair();
  return alarm_rang;
}

// begin_wait and poller_slot::wait, for a loop that has hooks, a replaced clock or chores.
[[gnu::noinline]] int wait_in_general(loop& owner, bool may_block, bool has_results, int attempt);

}  // namespace evloom::core
