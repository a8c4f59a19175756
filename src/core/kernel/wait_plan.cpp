#include "core/kernel/wait_plan.hpp"

#include <algorithm>

namespace evloom::core {
namespace {

// Waits shorter than this are made precise.
constexpr double short_wait_seconds = 0.1;
// A loop that is woken this often before its deadline gains by setting the alarm once.
constexpr uint32_t long_waits_of_a_busy_loop = 32;

constexpr wait_orders only_look{0};
constexpr wait_orders sleep_without_timeout{sys::forever};

}  // namespace

[[gnu::flatten]] wait_orders wait_plan::decide(const wait_inputs& inputs) {
  const double now = inputs.now;
  const double deadline = inputs.deadline;
  // Go on repairing the bounds between polls, rather than wake up for nothing again and again.
  if (!inputs.deadline_is_exact && (inputs.attempt > 0 || inputs.clock_is_replaced ||
                                    has_time_to_spare_ || deadline - now < short_wait_seconds)) {
    return only_look;
  }
  // The first look is for events. From then on the clock decides.
  if (inputs.clock_is_replaced)
    return deadline < now || quiet_looks_++ == 0 ? only_look : sleep_without_timeout;
  if (spins() && !collects()) [[unlikely]] {
    const double spin_from = deadline - spin_seconds_;
    if (spin_from <= now || keeps_spinning(now)) return only_look;
    return sleep_until(inputs, spin_from, spin_from);
  }
  aim_ = deadline;
  if (collects()) return collect_until(inputs);
  if (deadline <= now) return only_look;
  return sleep_until(inputs, deadline, inputs.is_crowded ? crowd_window_end() : deadline);
}

wait_orders wait_plan::collect_until(const wait_inputs& inputs) const {
  const double total = std::max(inputs.deadline - inputs.now, timeout_interval_seconds_);
  const double since_last_poll = inputs.now - inputs.last_poll;
  const double pause = positive(std::min(io_interval_seconds_ - since_last_poll, total));
  return {total - pause < never / 2 ? total - pause : sys::forever, pause};
}

// Waking at `wake_at` on behalf of `deadline`.
wait_orders wait_plan::sleep_until(const wait_inputs& inputs, double deadline, double wake_at) {
  wait_orders orders = sleep_without_timeout;
  if (deadline < never) {
    if (inputs.alarm == deadline || (inputs.alarm < deadline && !has_time_to_spare_)) return orders;
    orders.timeout_seconds = wake_at - inputs.now;
    const bool alarm_pays = orders.timeout_seconds < short_wait_seconds ||
                            (++long_waits_ > long_waits_of_a_busy_loop && !has_time_to_spare_);
    if (alarm_pays && inputs.may_set_alarm) {
      orders.set_alarm_for = deadline;
      return orders;
    }
  }
  // An alarm that is too early would wake a quiet loop for nothing.
  orders.cancel_alarm = has_time_to_spare_;
  return orders;
}

bool wait_plan::keeps_spinning(double now) {
  if (!spin_is_decided_) {
    spin_is_decided_ = true;
    spin_until_ = spins_to_skip_ ? 0 : now + spin_seconds_;
    if (spins_to_skip_) --spins_to_skip_;
  }
  if (spin_until_ != 0 && now >= spin_until_) give_up_spinning();
  return spin_until_ != 0;
}

void wait_plan::give_up_spinning() {
  constexpr int most_skipped_spins = 1023;
  spins_to_skip_ = spin_backoff_ = std::min(2 * spin_backoff_ + 1, most_skipped_spins);
  spin_until_ = 0;
}

// An event that came only after the time was up means that the sender needed this core.
void wait_plan::judge_spinning(double now) {
  spin_is_decided_ = false;
  if (spin_until_ == 0) return;
  if (now >= spin_until_) return give_up_spinning();
  spin_backoff_ = 0;
  spin_until_ = 0;
}

}  // namespace evloom::core
