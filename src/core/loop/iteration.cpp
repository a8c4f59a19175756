// ev_run, from one iteration to the next.
//
// A system call costs every open frame its predicted return, so the path to it is kept in one.
#include "backend/epoll.hpp"
#include "core/kernel/wakeup.hpp"
#include "core/loop/recovery.hpp"
#include "core/watchers/embed.hpp"
#include "core/watchers/periodic.hpp"
#include "core/watchers/timer.hpp"

namespace evloom::core {
namespace {

// An iteration longer than this shows that the loop is not saturated.
constexpr double relaxed_iteration = 0.01;
constexpr int most_failed_polls = 8;

void note_poller_requests(loop& owner) {
  if (!owner.poller->wants_reopen) [[likely]]
    return;
  add_chore(owner, owner.poller->is_intact() ? chore::reopen_poller : chore::rebuild);
}

// Returns true if the poller has results without waiting.
[[gnu::always_inline]] inline bool submit_changes(loop& owner) {
  check_for_fork(owner);
  if (owner.chores) [[unlikely]]
    do_chores(owner);
  if (!owner.io.has_changes() && !owner.poller->wants_flush) return false;
  const bool has_results = owner.io.apply_changes();
  if (!owner.poller->wants_reopen) [[likely]]
    return has_results;
  note_poller_requests(owner);
  do_chores(owner);
  return owner.io.apply_changes();
}

// Returns true if the alarm rang.
bool collect_results(loop& owner) {
  const bool alarm_rang = owner.poller->collect();
  if (alarm_rang) {
    owner.waits.streak = 0;
    owner.waits.aim = owner.waits.spin > 0 ? -never : owner.waits.alarm_covers;
    owner.waits.alarm_covers = never;
  }
  return alarm_rang;
}

// Returns true if anything happened.
[[gnu::always_inline]] inline bool queue_due_events(loop& owner) {
  waiter& waits = owner.waits;
  const double before = owner.clock.now();
  update_time(owner);
  const double now = owner.clock.now();
  waits.relaxed = now - before > relaxed_iteration;
  if (waits.began < never) {
    waits.waited += now - waits.began;
    waits.began = never;
  }

  bool happened = owner.io.saw_event;
  owner.io.saw_event = false;
  if (owner.chores & chore::retry_children) [[unlikely]] {
    owner.chores &= ~chore::retry_children;
    owner.wake.raise(wake_word::children);
  }
  if (owner.wake.is_raised()) {
    queue_wake_up(owner);
    happened = true;
  }
  owner.timers.settle();
  owner.timers.groom();
  if (owner.timers.bound() < now) happened |= expire_timers(owner);
  if (owner.periodics) happened |= expire_periodics(owner);
  if (owner.pending.has_held()) [[unlikely]] {
    owner.pending.release_held();
    happened = true;
  }
  return happened;
}

double plan_wait(loop& owner, int attempt) {
  const waiter& waits = owner.waits;
  const double deadline = next_deadline(owner);
  if (waits.alarm_covers <= deadline && deadline > owner.clock.now() && !waits.relaxed &&
      !waits.meticulous)
    return sys::forever;
  return plan_carefully(owner, attempt);
}

int wait_plainly(loop& owner, double timeout) {
#if EVLOOM_HAVE_EPOLL
  if (owner.active_backend == EVBACKEND_EPOLL) [[likely]] {
    return static_cast<backend::epoll_poller*>(owner.poller)->epoll_poller::wait(timeout);
  }
#endif
  return owner.poller->wait(timeout);
}

// Polls, and queues descriptors, the wake-up entry, timers and periodics. A wait that ends with
// nothing to show is repeated, so that no iteration is spent on the loop's own housekeeping.
[[gnu::always_inline]] inline void poll_for_events(loop& owner, bool may_block) {
  waiter& waits = owner.waits;
  for (int attempt = 0, failures = 0;; ++attempt) {
    const bool has_results = submit_changes(owner);
    if (owner.chores & chore::announce_fork) [[unlikely]]
      may_block = false;
    // The release callback may look at the loop's time.
    if (owner.release_hook) [[unlikely]]
      update_time(owner);

    double timeout = 0;
    waits.aim = -never;
    if (may_block && !has_results && !owner.wake.is_raised() && !owner.pending.has_held()) {
      timeout = plan_wait(owner, attempt);
      if (timeout != 0 && !owner.wake.begin_sleep()) timeout = 0;
    }
    const bool plain = !waits.meticulous && !owner.chores;
    int result = plain ? wait_plainly(owner, timeout) : wait_with_hooks(owner, timeout);
    owner.wake.end_sleep();

    const bool interrupted = result == EINTR;
    // What became ready while the handler ran must not lose to its own timeout.
    if (interrupted) [[unlikely]]
      result = owner.poller->wait(0);
    bool timed_out = result == ETIMEDOUT;
    if (result == 0) {
      timed_out = collect_results(owner);
      note_poller_requests(owner);
    } else if (!timed_out && result != EINTR) [[unlikely]] {
      recover_from_failed_poll(owner, result, ++failures);
      if (failures < most_failed_polls && !owner.break_request) continue;
      if (may_block) sys::sleep_for(impaired_wait / 2);
      may_block = false;
    }

    if (queue_due_events(owner)) {
      waits.idle_attempts = 0;
      break;
    }
    if (!may_block || interrupted || owner.break_request || waits.hook || owner.references <= 0 ||
        owner.idle_count)
      break;
    // The time is up although the clock denies it, as one that a test has frozen does.
    if (timed_out && next_deadline(owner) <= waits.aim) break;
  }
  if (waits.spin_decided) [[unlikely]]
    judge_spinning(waits, owner.clock.now());
}

void dispatch(loop& owner) {
  if (owner.invoke_hook) [[unlikely]]
    return owner.invoke_hook(owner.handle());
  if (owner.pending.may_have_ready()) drain(owner);
}

[[gnu::noinline]] void fire(loop& owner, const roster& watchers, kind type) {
  watchers.queue(owner.pending, type);
  vary_order(owner);
  dispatch(owner);
}

[[gnu::cold, gnu::noinline]] void fire_fork_watchers(loop& owner) {
  // Cleared before, for a nested run, and after, for a callback that calls ev_loop_fork itself.
  owner.chores &= ~chore::announce_fork;
  pass_fork_to_embeds(owner, true);
  if (!owner.forks.empty()) fire(owner, owner.forks, kind::fork);
  owner.chores &= ~chore::announce_fork;
}

[[gnu::cold, gnu::noinline]] void tell_observer_of_wait(loop& owner, bool before, bool may_block) {
  const evx_observer& observer = *owner.observer;
  if (before && observer.before_wait)
    observer.before_wait(owner.observer_context, owner.handle(), may_block);
  if (!before && observer.after_wait) observer.after_wait(owner.observer_context, owner.handle());
}

[[gnu::always_inline]] inline void iterate(loop& owner, bool may_block) {
  check_for_fork(owner);
  if (owner.chores & chore::announce_fork) [[unlikely]]
    fire_fork_watchers(owner);
  if (!owner.prepares.empty()) fire(owner, owner.prepares, kind::prepare);
  if (!owner.embeds.empty()) [[unlikely]] {
    check_for_fork(owner);
    settle_embeds(owner);
    if (owner.pending.may_have_ready()) dispatch(owner);
  }
  // A callback can destroy the default loop, whose memory stays.
  if (owner.break_request || !owner.poller) [[unlikely]]
    return;

  may_block = may_block && owner.references > 0 && owner.idle_count == 0;
  ++owner.iterations;
  if (owner.observer) [[unlikely]]
    tell_observer_of_wait(owner, true, may_block);
  poll_for_events(owner, may_block);
  if (owner.observer) [[unlikely]]
    tell_observer_of_wait(owner, false, may_block);

  if (owner.idle_count) queue_idle_watchers(owner);
  owner.checks.queue(owner.pending, kind::check);
  vary_order(owner);
  dispatch(owner);
}

// An error that has yet to be delivered keeps the loop running, as its watcher would have.
int remaining_work(const loop& owner) {
  return owner.references > 0 ? owner.references : owner.pending.has_held();
}

}  // namespace

int run(loop& owner, int flags) {
  ++owner.depth;
  owner.break_request = EVBREAK_CANCEL;
  const bool once = flags & (EVRUN_NOWAIT | EVRUN_ONCE);
  if (!once && !owner.has_run_freely) [[unlikely]]
    begin_first_free_run(owner);
  if (owner.invoke_hook) [[unlikely]] {
    owner.invoke_hook(owner.handle());
  } else if (owner.pending.may_have_ready()) {
    owner.delivered_error = false;
    drain(owner);
    // A refused start is the event that a single iteration waits for.
    if (once && owner.delivered_error) flags = EVRUN_NOWAIT;
  }
  do {
    iterate(owner, !(flags & EVRUN_NOWAIT));
  } while (!once && !owner.break_request && remaining_work(owner));
  if (owner.break_request == EVBREAK_ONE) owner.break_request = EVBREAK_CANCEL;
  if (owner.depth) --owner.depth;
  return remaining_work(owner);
}

bool prepare_for_outside_wait(loop& owner) {
  return submit_changes(owner) || owner.wake.is_raised() || owner.pending.has_held() ||
         owner.restless_embeds || (owner.chores & chore::announce_fork);
}

}  // namespace evloom::core
