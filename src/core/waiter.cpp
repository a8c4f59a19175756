#include "core/waiter.hpp"

#include <algorithm>

#include "core/periodic.hpp"
#include "core/recovery.hpp"
#include "core/timer.hpp"
#include "core/wakeup.hpp"

namespace evloom::core {
namespace {

// Waits shorter than this are made precise.
constexpr double short_wait = 0.1;
// An iteration longer than this shows that the loop is not saturated.
constexpr double relaxed_iteration = 0.01;
// A loop that is woken this often before its deadline gains by setting the alarm once.
constexpr uint32_t busy_streak = 32;
// Once this many deadlines follow an expiry within the window, they share one wake-up.
constexpr int crowd_size = 16;
constexpr double crowd_window = 1e-3;
constexpr double impaired_wait = 0.02;
constexpr int most_failed_polls = 8;

// No timer is due before this, and at most `never`.
double next_deadline(loop& owner) {
  owner.timers.settle();
  double deadline = owner.timers.size() ? std::min(owner.timers.bound(), never) : never;
  if (owner.periodics) deadline = std::min(deadline, periodic_deadline(owner));
  if (owner.chores & chore::impairing) [[unlikely]]
    deadline = std::min(deadline, owner.clock.now() + impaired_wait);
  return deadline;
}

// True if next_deadline is then a real one.
bool tighten_deadlines(loop& owner, int steps) {
  const bool timers_exact = owner.timers.size() == 0 || owner.timers.tighten(steps);
  return (!owner.periodics || owner.periodics->tree.size() == 0 ||
          owner.periodics->tree.tighten(steps)) &&
         timers_exact;
}

double wake_time_for(const loop& owner, double deadline) {
  const double window_end = owner.waits.last_expiry + crowd_window;
  if (deadline >= window_end) return deadline;
  const bool crowded =
      owner.timers.is_crowded(window_end, crowd_size) ||
      (owner.periodics && owner.periodics->tree.is_crowded(
                              owner.clock.wall_now() + window_end - owner.clock.now(), crowd_size));
  return crowded ? window_end : deadline;
}

// Applies the collect intervals, which may sleep here.
double lengthen(const waiter& waits, double timeout, double since_last_poll) {
  timeout = std::max(timeout, waits.timeout_interval);
  const double pause = std::min(waits.io_interval - since_last_poll, timeout);
  if (pause > 0) {
    sys::sleep_for(pause);
    timeout -= pause;
  }
  return timeout < never / 2 ? timeout : sys::forever;
}

void give_up_spinning(waiter& waits) {
  constexpr int longest_backoff = 1023;
  waits.spins_to_skip = waits.spin_backoff = std::min(2 * waits.spin_backoff + 1, longest_backoff);
  waits.spin_until = 0;
}

bool keeps_spinning(waiter& waits, double now) {
  if (!waits.spin_decided) {
    waits.spin_decided = true;
    waits.spin_until = waits.spins_to_skip ? 0 : now + waits.spin;
    if (waits.spins_to_skip) --waits.spins_to_skip;
  }
  if (waits.spin_until != 0 && now >= waits.spin_until) give_up_spinning(waits);
  return waits.spin_until != 0;
}

// An event that came only after the time was up means that the sender needed this core.
void judge_spinning(waiter& waits, double now) {
  waits.spin_decided = false;
  if (waits.spin_until == 0) return;
  if (now >= waits.spin_until) return give_up_spinning(waits);
  waits.spin_backoff = 0;
  waits.spin_until = 0;
}

// The timeout for waking at `wake_at` on behalf of `deadline`: none if the alarm takes care of it.
double timeout_or_alarm(loop& owner, double deadline, double wake_at) {
  waiter& waits = owner.waits;
  if (deadline < never) {
    if (waits.alarm_covers == deadline || (waits.alarm_covers < deadline && !waits.relaxed))
      return sys::forever;
    const double remaining = wake_at - owner.clock.now();
    const bool worth_it =
        remaining < short_wait || (++waits.streak > busy_streak && !waits.relaxed);
    if (worth_it && !waits.hook && !(owner.flags & EVFLAG_NOTIMERFD)) {
      waits.alarm_covers = owner.poller->set_alarm(remaining) ? deadline : never;
      if (waits.alarm_covers == deadline) return sys::forever;
    }
  }
  if (waits.relaxed) cancel_alarm(owner);
  return deadline < never ? wake_at - owner.clock.now() : sys::forever;
}

[[gnu::noinline]] double plan_carefully(loop& owner, int attempt) {
  waiter& waits = owner.waits;
  const double last_poll = owner.clock.now();
  update_time(owner);
  const double now = waits.began = owner.clock.now();
  const bool collects = waits.io_interval > 0 || waits.timeout_interval > 0;
  if (next_deadline(owner) < now && !collects) return 0;

  const bool exact = tighten_deadlines(owner, attempt == 0 ? 16 : 1024);
  double deadline = next_deadline(owner);
  const bool custom_clock = owner.clock.source().custom;
  // Go on repairing between polls, rather than wake up for nothing again and again.
  if (!exact && (attempt > 0 || custom_clock || waits.relaxed || deadline - now < short_wait))
    return 0;
  if (owner.pending.has_held()) return 0;
  // The first look is for events. From then on the clock decides.
  if (custom_clock) return deadline < now || waits.idle_attempts++ == 0 ? 0 : sys::forever;
  if (collects) {
    waits.aim = deadline;
    return lengthen(waits, std::max(deadline - now, 0.0), now - last_poll);
  }
  if (waits.spin > 0) [[unlikely]] {
    deadline -= waits.spin;
    return deadline <= now || keeps_spinning(waits, now)
               ? 0
               : timeout_or_alarm(owner, deadline, deadline);
  }
  waits.aim = deadline;
  return deadline <= now ? 0 : timeout_or_alarm(owner, deadline, wake_time_for(owner, deadline));
}

double plan_wait(loop& owner, int attempt) {
  const waiter& waits = owner.waits;
  const double deadline = next_deadline(owner);
  if (waits.alarm_covers <= deadline && deadline > owner.clock.now() && !waits.relaxed &&
      !waits.meticulous)
    return sys::forever;
  return plan_carefully(owner, attempt);
}

[[gnu::noinline]] int wait_with_hooks(loop& owner, double timeout) {
  waiter& waits = owner.waits;
  backend::poller& poller = *owner.poller;
  const clock_source clock = owner.clock.source();
  const double deadline = next_deadline(owner);
  const int attempt = waits.idle_attempts - 2;
  const bool poller_works = !(owner.chores & chore::reopen_poller);
  const evx_wait_cb hook = waits.hook;
  void* const hook_context = waits.hook_context;
  const int backend_fd = hook ? poller.fd() : -1;

  if (owner.release_hook) owner.release_hook(owner.handle());
  if (clock.custom && timeout != 0) {
    // Timers fire strictly after their deadline.
    const double just_after = deadline + 1e-9 + __builtin_fabs(deadline) * 0x1p-50;
    timeout = clock.custom->idle(clock.context, owner.handle(), deadline < never ? just_after : -1,
                                 attempt);
    if (owner.break_request || __builtin_isnan(timeout)) timeout = 0;
  }
  int result = ETIMEDOUT;
  if (hook) {
    if (backend_fd < 0 && (timeout < 0 || timeout > 1e-3)) timeout = 1e-3;
    const bool readable =
        hook(hook_context, backend_fd, timeout) || backend_fd < 0 || poller.wants_flush;
    if (readable && poller_works) result = poller.wait(0);
  } else if (poller_works) {
    result = poller.wait(timeout);
  } else {
    sys::sleep_for(timeout < 0 ? impaired_wait : timeout);
  }
  if (owner.acquire_hook) owner.acquire_hook(owner.handle());
  return result;
}

void note_poller_requests(loop& owner) {
  if (!owner.poller->wants_reopen) [[likely]]
    return;
  add_chore(owner, owner.poller->is_intact() ? chore::reopen_poller : chore::rebuild);
}

// Returns true if the poller has results without waiting.
bool submit_changes(loop& owner) {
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
bool queue_due_events(loop& owner) {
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

}  // namespace

void poll_for_events(loop& owner, bool may_block) {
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
    int result = plain ? owner.poller->wait(timeout) : wait_with_hooks(owner, timeout);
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

bool prepare_for_outside_wait(loop& owner) {
  return submit_changes(owner) || owner.wake.is_raised() || owner.pending.has_held() ||
         owner.restless_embeds || (owner.chores & chore::announce_fork);
}

double time_to_next_deadline(loop& owner) {
  update_time(owner);
  tighten_deadlines(owner, 1024);
  double deadline = next_deadline(owner);
  // A stand-in has no descriptor to wait on.
  if (owner.chores & chore::restore_poller)
    deadline = std::min(deadline, owner.clock.now() + impaired_wait);
  return deadline < never ? std::max(deadline - owner.clock.now(), 0.0) : sys::forever;
}

void cancel_alarm(loop& owner) {
  if (owner.waits.alarm_covers < never && !kernel_state_is_stale(owner))
    owner.poller->set_alarm(sys::forever);
  owner.waits.alarm_covers = never;
}

}  // namespace evloom::core
