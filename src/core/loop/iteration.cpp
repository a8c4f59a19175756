// A system call costs every open frame its predicted return, so the path to it is kept in one.
#include "core/loop/iteration.hpp"

#include "core/loop/dispatch.hpp"
#include "core/loop/hosting.hpp"
#include "core/loop/recovery.hpp"
#include "core/loop/waiting.hpp"
#include "core/watchers/timer.hpp"

namespace evloom::core {
namespace {

constexpr int most_failed_polls = 8;
// A deadline that is overshot by more than this suggests that the process was stopped.
constexpr double suspect_lateness_seconds = 0.002;

[[gnu::always_inline]] inline bool has_reason_to_sleep(const loop& owner) {
  return owner.ledger.references() > 0 && !owner.phases.has(phase::when_idle);
}

// Returns what backend::poller::wait does.
[[gnu::always_inline]] inline int wait_once(loop& owner, bool& may_block, int attempt) {
  const bool has_results = bring_poller_up_to_date(owner);
  int result = 0;
  if (owner.paths.call_program() || owner.chores.any()) [[unlikely]] {
    if (owner.chores.has(chore::announce_fork)) may_block = false;
    result = wait_in_general(owner, may_block, has_results, attempt);
  } else {
    result = owner.poller.wait(begin_wait(owner, may_block && !has_results, attempt));
  }
  owner.wake.word().end_sleep();
  return result;
}

[[gnu::always_inline]] inline bool expire_extensions(loop& owner) {
  bool happened = false;
  owner.extensions.for_each_with(duty::keep_deadlines,
                                 [&](extension& each) { happened |= each.expire(); });
  return happened;
}

// A process can be stopped between its poll and its reading of the clock. What became ready
// meanwhile must not lose to its own timeout.
[[gnu::cold, gnu::noinline]] bool look_again(loop& owner) {
  if (owner.clock.source().is_replaced()) return false;
  bring_poller_up_to_date(owner);
  if (!owner.chores.has(chore::reopen_poller) && owner.poller.wait(0) == 0) collect_results(owner);
  return owner.io.take_saw_event();
}

// Reads the clock, and queues the wake-up entry, what is due, and held errors. Returns true if
// there were any, or if a descriptor was ready.
[[gnu::always_inline]] inline bool queue_due_events(loop& owner) {
  const double last_poll = owner.clock.now();
  update_time(owner);
  const double now = owner.clock.now();
  owner.plan.note_time_since_last_poll(now - last_poll);
  owner.instruments.end_wait(now);

  bool happened = owner.io.take_saw_event();
  if (owner.chores.has(chore::repeat_wake_up)) [[unlikely]] {
    owner.chores.remove(chore::repeat_wake_up);
    owner.wake.word().raise(wake_word::flagged);
  }
  if (owner.wake.queue_if_raised(owner.pending)) happened = true;
  owner.timers.settle();
  owner.timers.groom();
  if (owner.timers.bound() < now) {
    const double long_ago = now - suspect_lateness_seconds;
    if (last_poll < long_ago && owner.timers.bound() < long_ago) [[unlikely]]
      happened |= look_again(owner);
    happened |= expire_timers(owner);
  }
  if (owner.extensions.any_with(duty::keep_deadlines)) happened |= expire_extensions(owner);
  if (owner.pending.has_held()) [[unlikely]] {
    owner.pending.release_held();
    happened = true;
  }
  return happened;
}

// A wait that ends with nothing to show is repeated, so that no iteration is spent on the loop's
// own housekeeping.
[[gnu::always_inline]] inline void poll_for_events(loop& owner, bool may_block) {
  for (int attempt = 0, failures = 0;; ++attempt) {
    int result = wait_once(owner, may_block, attempt);
    const bool interrupted = result == EINTR;
    // What became ready while the handler ran must not lose to its own timeout.
    if (interrupted) [[unlikely]]
      result = owner.poller.wait(0);
    bool timed_out = result == ETIMEDOUT;
    if (result == 0) {
      timed_out = collect_results(owner);
    } else if (!timed_out && result != EINTR) [[unlikely]] {
      recover_from_failed_poll(owner, result, ++failures);
      if (failures < most_failed_polls && !owner.run.is_breaking()) continue;
      if (may_block) sys::sleep_for(impaired_wait_seconds / 2);
      may_block = false;
    }

    if (queue_due_events(owner)) {
      owner.plan.note_events();
      break;
    }
    // The program's sleeper may have returned for reasons of its own.
    if (!may_block || interrupted || owner.run.is_breaking() || owner.hooks.have_sleeper() ||
        !has_reason_to_sleep(owner)) {
      break;
    }
    // The time is up although the clock denies it, as one that a test has frozen does.
    if (timed_out && owner.plan.was_aimed_at(next_deadline(owner))) break;
  }
  owner.plan.end_iteration(owner.clock.now());
}

[[gnu::cold, gnu::noinline]] void tell_of_fork(loop& owner) {
  // Cleared before, for a nested run, and after, for a callback that calls ev_loop_fork itself.
  owner.chores.remove(chore::announce_fork);
  owner.extensions.for_each([](extension& each) { each.note_fork(true); });
  if (owner.phases.has(phase::after_fork)) fire(owner, phase::after_fork);
  owner.chores.remove(chore::announce_fork);
}

[[gnu::noinline]] void let_extensions_work(loop& owner) {
  check_for_fork(owner);
  owner.extensions.for_each_with(duty::work_before_poll, [](extension& each) { each.work(); });
  if (owner.pending.may_have_ready()) dispatch(owner);
}

[[gnu::always_inline]] inline void iterate(loop& owner, bool may_block) {
  debug_require(!sys::is_debug_build || owner.paths == slow_paths(owner),
                "derive_paths follows every change of a setting");
  check_for_fork(owner);
  if (owner.chores.has(chore::announce_fork)) [[unlikely]]
    tell_of_fork(owner);
  if (owner.phases.has(phase::before_poll)) fire(owner, phase::before_poll);
  if (owner.extensions.any_with(duty::work_before_poll)) [[unlikely]]
    let_extensions_work(owner);
  // A callback can destroy the default loop, whose memory stays.
  if (owner.run.is_breaking() || !owner.poller.is_open()) [[unlikely]]
    return;

  may_block = may_block && has_reason_to_sleep(owner);
  instruments& instruments = owner.instruments;
  instruments.count_iteration();
  if (instruments.is_observed()) [[unlikely]]
    instruments.observer().tell(&evx_observer::before_wait, owner.handle(), int{may_block});
  poll_for_events(owner, may_block);
  if (instruments.is_observed()) [[unlikely]]
    instruments.observer().tell(&evx_observer::after_wait, owner.handle());

  owner.phases.queue(phase::when_idle, owner.pending);
  fire(owner, phase::after_poll);
}

// An error that has yet to be delivered keeps the loop running, as its watcher would have.
int remaining_work(const loop& owner) {
  return owner.ledger.references() > 0 ? owner.ledger.references() : owner.pending.has_held();
}

}  // namespace

int run(loop& owner, int flags) {
  owner.run.enter();
  const bool once = flags & (EVRUN_NOWAIT | EVRUN_ONCE);
  if (!once && owner.run.begins_first_free_run()) [[unlikely]]
    check_own_descriptors(owner);
  if (const ev_loop_callback hook = owner.run.invoke_hook()) [[unlikely]] {
    hook(owner.handle());
  } else if (owner.pending.may_have_ready()) {
    owner.ledger.forget_deliveries();
    drain(owner);
    // A refused start is the event that a single iteration waits for.
    if (once && owner.ledger.has_delivered_error()) flags = EVRUN_NOWAIT;
  }
  do {
    iterate(owner, !(flags & EVRUN_NOWAIT));
  } while (!once && !owner.run.is_breaking() && remaining_work(owner));
  if (owner.outer.may_be_foreign()) [[unlikely]]
    return_to_host(owner);
  owner.run.leave();
  return remaining_work(owner);
}

}  // namespace evloom::core
