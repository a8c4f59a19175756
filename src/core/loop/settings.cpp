#include "core/loop/settings.hpp"

namespace evloom::core {
namespace {

// The alarm was set under the old rules.
void withdraw_alarm(loop& owner) {
  if (owner.poller.alarm() == never) return;
  check_for_fork(owner);
  owner.poller.cancel_alarm();
}

void move_timers_to(loop& owner, clock_source source) {
  const double before = owner.clock.now();
  owner.clock.set_source(source, owner.counts_suspend());
  derive_paths(owner);
  owner.timers.shift(owner.clock.now() - before);
  owner.plan.note_expiry(-never);
  note_clock_step(owner);
}

}  // namespace

void set_io_collect_interval(loop& owner, double seconds) {
  owner.plan.set_io_interval(seconds);
  derive_paths(owner);
}

void set_timeout_collect_interval(loop& owner, double seconds) {
  owner.plan.set_timeout_interval(seconds);
  withdraw_alarm(owner);
  derive_paths(owner);
}

void set_spin(loop& owner, double seconds) {
  owner.plan.set_spin(seconds);
  withdraw_alarm(owner);
  derive_paths(owner);
}

void set_lock_hooks(loop& owner, ev_loop_callback release, ev_loop_callback acquire) {
  owner.hooks.set_lock(release, acquire);
  derive_paths(owner);
}

void set_wait_wrapper(loop& owner, wait_hooks::wrapper wrapper) {
  owner.hooks.set_wrapper(wrapper);
  derive_paths(owner);
}

bool set_sleeper(loop& owner, wait_hooks::sleeper sleeper) {
  if (sleeper.function && !owner.poller.is_embeddable()) return false;
  owner.hooks.set_sleeper(sleeper);
  if (sleeper.function) withdraw_alarm(owner);
  derive_paths(owner);
  return true;
}

void set_observer(loop& owner, instruments::observer_binding observer) {
  const instruments::observer_binding earlier = owner.instruments.replace_observer(observer);
  derive_paths(owner);
  earlier.tell(&evx_observer::replaced, owner.handle());
}

void read_counters(loop& owner, evx_counters& counters) {
  owner.instruments.read_counters(counters, owner.ledger.references(), owner.ledger.error_count());
  derive_paths(owner);
}

void set_clock(loop& owner, clock_source source) {
  withdraw_alarm(owner);
  move_timers_to(owner, source);
}

void skip_time(loop& owner) { move_timers_to(owner, owner.clock.source()); }

}  // namespace evloom::core
