#include "core/timer.hpp"

namespace evloom::core {
namespace {

ev_watcher_time* timed(ev_timer* watcher) { return as<ev_watcher_time>(watcher); }

bool is_plain(const ev_timer* watcher) {
  return !watcher->pending &&
         static_cast<unsigned>(watcher->priority) - EV_MINPRI < priority_levels;
}

// Everything that the fast paths leave out. The watcher may be active.
[[gnu::noinline]] void arm_carefully(loop& owner, ev_timer* watcher, double deadline) {
  const bool is_running = owner.timers.holds(timed(watcher));
  const cause failure = !(watcher->repeat >= 0)                      ? cause::bad_repeat
                        : __builtin_isnan(deadline)                  ? cause::bad_delay
                        : !is_running && !owner.timers.reserve_one() ? cause::no_memory
                                                                     : cause::none;
  if (failure != cause::none) {
    if (watcher->active) stop(owner, watcher);
    return fail(owner, base(watcher), kind::timer, failure,
                failure == cause::no_memory ? ENOMEM : EINVAL);
  }
  if (!is_running) {
    owner.timers.add(timed(watcher));
    admit(owner, base(watcher));
  }
  owner.timers.arm_at(timed(watcher), deadline);
}

void release_timer(loop& owner, ev_timer* watcher) {
  owner.timers.remove(timed(watcher));
  watcher->at -= owner.clock.now();
  --owner.references;
}

[[gnu::noinline]] void stop_timer_carefully(loop& owner, ev_timer* watcher) {
  owner.pending.withdraw(base(watcher));
  if (owner.timers.holds(timed(watcher))) release_timer(owner, watcher);
  watcher->active = 0;
}

[[gnu::noinline]] void restart_carefully(loop& owner, ev_timer* watcher) {
  if (watcher->repeat == 0) return stop(owner, watcher);
  start_at(owner, watcher, owner.clock.now() + watcher->repeat);
}

}  // namespace

void start(loop& owner, ev_timer* watcher) {
  if (watcher->active) [[unlikely]]
    return;
  const double deadline = owner.clock.now() + watcher->at;
  if (!(deadline < never) || !(watcher->repeat >= 0) || !is_plain(watcher) ||
      !owner.timers.has_room()) [[unlikely]] {
    return arm_carefully(owner, watcher, deadline);
  }
  ++owner.references;
  watcher->at = deadline;
  owner.timers.add(timed(watcher));
  owner.timers.arm(timed(watcher), deadline);
}

void stop(loop& owner, ev_timer* watcher) {
  if (watcher->pending) [[unlikely]]
    return stop_timer_carefully(owner, watcher);
  if (!watcher->active) return;
  if (!owner.timers.surely_holds(timed(watcher))) [[unlikely]]
    return stop_timer_carefully(owner, watcher);
  release_timer(owner, watcher);
}

void restart(loop& owner, ev_timer* watcher) {
  const double deadline = owner.clock.now() + watcher->repeat;
  if (watcher->pending || !(watcher->repeat > 0) || !(deadline < never) ||
      !owner.timers.surely_holds(timed(watcher))) [[unlikely]] {
    return restart_carefully(owner, watcher);
  }
  watcher->at = deadline;
  owner.timers.arm(timed(watcher), deadline);
}

void start_at(loop& owner, ev_timer* watcher, double deadline) {
  owner.pending.withdraw(base(watcher));
  arm_carefully(owner, watcher, deadline);
}

void skip_time(loop& owner, clock_source source) {
  const double before = owner.clock.now();
  owner.clock.set_source(source);
  owner.timers.shift(owner.clock.now() - before);
  owner.waits.last_expiry = -never;
  replan_periodics(owner);
}

bool expire_timers(loop& owner) {
  const double now = owner.clock.now();
  due_timer small_batch[small_batch_size];
  const due_batch due = owner.timers.take_due(now, owner.random_state, small_batch);
  if (due.size == 0) return false;

  owner.waits.last_expiry = now;
  const double lag = now - due.timers[0].watcher->at;
  owner.lag = lag < never ? lag : 0;
  if (owner.lag > owner.worst_lag) owner.worst_lag = owner.lag;

  // Latest first, so that the earliest runs first.
  const uint32_t first_order = owner.timers.take_orders(due.size);
  for (uint32_t index = due.size; index-- > 0;) {
    constexpr uint32_t lookahead = 8;
    if (index >= lookahead) __builtin_prefetch(due.timers[index - lookahead].watcher, 1);
    auto* watcher = as<ev_timer>(due.timers[index].watcher);
    const double repeat = watcher->repeat;
    if (repeat > 0) {
      const double next = repeat < never ? watcher->at + repeat : repeat;
      owner.timers.arm_at(timed(watcher), next >= now ? next : now, first_order + index);
    } else {
      release_timer(owner, watcher);
      if (repeat != 0) [[unlikely]]
        fail(owner, base(watcher), kind::timer, cause::bad_repeat, EINVAL);
    }
    owner.pending.push(base(watcher), EV_TIMER, kind::timer);
  }
  return true;
}

}  // namespace evloom::core
