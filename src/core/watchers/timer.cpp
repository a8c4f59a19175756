#include "core/watchers/timer.hpp"

namespace evloom::core {
namespace {

ev_watcher_time* timed(ev_timer* watcher) { return as<ev_watcher_time>(watcher); }

// Everything that the fast paths leave out. The watcher may be active.
[[gnu::cold, gnu::noinline]] void arm_in_general(loop& owner, ev_timer* watcher, double deadline) {
  const bool is_running = owner.timers.holds(timed(watcher));
  const cause failure = !(watcher->repeat >= 0)                      ? cause::bad_repeat
                        : __builtin_isnan(deadline)                  ? cause::bad_delay
                        : !is_running && !owner.timers.reserve_one() ? cause::no_memory
                                                                     : cause::none;
  if (failure != cause::none) {
    if (watcher->active) stop(owner, watcher);
    return owner.ledger.fail(base(watcher), kind::timer, failure,
                             failure == cause::no_memory ? ENOMEM : EINVAL);
  }
  if (is_running)
    return owner.timers.move_in_general(timed(watcher), deadline, owner.timers.take_orders(1));
  owner.ledger.admit(base(watcher));
  owner.timers.insert_in_general(timed(watcher), deadline);
}

void retire_timer(loop& owner, ev_timer* watcher) {
  watcher->at -= owner.clock.now();
  owner.ledger.retire();
  owner.timers.remove(timed(watcher));
}

[[gnu::noinline]] void stop_timer_in_general(loop& owner, ev_timer* watcher) {
  owner.pending.withdraw(base(watcher));
  if (owner.timers.seems_to_hold(timed(watcher))) retire_timer(owner, watcher);
  watcher->active = 0;
}

// `deadline` may be anything, and the watcher active or not.
void arm(loop& owner, ev_timer* watcher, double deadline) {
  if (deadline < never && watcher->repeat >= 0 && !watcher->pending) [[likely]] {
    if (watcher->active) {
      if (owner.timers.seems_to_hold(timed(watcher))) [[likely]]
        return owner.timers.move(timed(watcher), deadline);
    } else if (has_valid_priority(base(watcher)) && owner.timers.has_room()) [[likely]] {
      owner.ledger.admit(base(watcher));
      return owner.timers.insert(timed(watcher), deadline);
    }
  }
  arm_in_general(owner, watcher, deadline);
}

[[gnu::noinline]] void restart_in_general(loop& owner, ev_timer* watcher) {
  if (watcher->repeat == 0) return stop(owner, watcher);
  start_at(owner, watcher, owner.clock.now() + watcher->repeat);
}

}  // namespace

void start(loop& owner, ev_timer* watcher) {
  if (!watcher->active) [[likely]]
    arm(owner, watcher, owner.clock.now() + watcher->at);
}

void stop(loop& owner, ev_timer* watcher) {
  if (!watcher->pending && owner.timers.seems_to_hold(timed(watcher))) [[likely]]
    return retire_timer(owner, watcher);
  if (watcher->active || watcher->pending) stop_timer_in_general(owner, watcher);
}

void restart(loop& owner, ev_timer* watcher) {
  // As integers, the positive doubles are in order, and all others lie outside their range.
  const bool is_ordinary =
      std::bit_cast<uint64_t>(watcher->repeat) - 1 < std::bit_cast<uint64_t>(never / 2);
  if (!is_ordinary || watcher->pending || !owner.timers.seems_to_hold(timed(watcher)))
      [[unlikely]] {
    return restart_in_general(owner, watcher);
  }
  owner.timers.move(timed(watcher), owner.clock.now() + watcher->repeat);
}

void start_at(loop& owner, ev_timer* watcher, double deadline) {
  owner.pending.withdraw(base(watcher));
  arm(owner, watcher, deadline);
}

[[gnu::flatten]] bool expire_timers(loop& owner) {
  const double now = owner.clock.now();
  due_timer small_batch[small_batch_size];
  const due_batch due = owner.timers.take_due(now, owner.instruments.salt(), small_batch);
  if (due.size == 0) return false;

  owner.plan.note_expiry(now);
  owner.instruments.note_lag(now - due.timers[0].watcher->at);

  // Latest first, so that the earliest runs first.
  const uint32_t first_order = owner.timers.take_orders(due.size);
  for (uint32_t index = due.size; index-- > 0;) {
    // A very large batch has left the cache again since it was gathered.
    constexpr uint32_t lookahead = 16;
    if (index >= lookahead) __builtin_prefetch(&due.timers[index - lookahead].watcher->at, 1);
    auto* watcher = as<ev_timer>(due.timers[index].watcher);
    const double repeat = watcher->repeat;
    if (repeat > 0) {
      const double next = repeat < never ? watcher->at + repeat : repeat;
      owner.timers.move_in_general(timed(watcher), next >= now ? next : now, first_order + index);
    } else {
      retire_timer(owner, watcher);
      if (repeat != 0) [[unlikely]]
        owner.ledger.fail(base(watcher), kind::timer, cause::bad_repeat, EINVAL);
    }
    owner.pending.push(base(watcher), EV_TIMER, kind::timer);
  }
  return true;
}

}  // namespace evloom::core
