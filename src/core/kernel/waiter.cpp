#include "core/kernel/waiter.hpp"

#include <algorithm>

#include "core/loop/recovery.hpp"
#include "core/watchers/periodic.hpp"

namespace evloom::core {
namespace {

// Waits shorter than this are made precise.
constexpr double short_wait = 0.1;

// A loop that is woken this often before its deadline gains by setting the alarm once.
constexpr uint32_t busy_streak = 32;
// Once this many deadlines follow an expiry within the window, they share one wake-up.
constexpr int crowd_size = 16;
constexpr double crowd_window = 1e-3;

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

}  // namespace

double next_deadline(loop& owner) {
  owner.timers.settle();
  double deadline = owner.timers.size() ? std::min(owner.timers.bound(), never) : never;
  if (owner.periodics) deadline = std::min(deadline, periodic_deadline(owner));
  if (owner.chores & chore::impairing) [[unlikely]]
    deadline = std::min(deadline, owner.clock.now() + impaired_wait);
  return deadline;
}

// An event that came only after the time was up means that the sender needed this core.
void judge_spinning(waiter& waits, double now) {
  waits.spin_decided = false;
  if (waits.spin_until == 0) return;
  if (now >= waits.spin_until) return give_up_spinning(waits);
  waits.spin_backoff = 0;
  waits.spin_until = 0;
}

double plan_carefully(loop& owner, int attempt) {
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

int wait_with_hooks(loop& owner, double timeout) {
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
