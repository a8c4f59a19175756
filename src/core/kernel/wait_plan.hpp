// How long to sleep, and with what. It reads no clock and makes no system call: `decide` turns
// stated inputs and what earlier waits have taught into orders, which loop/waiting.cpp carries out.
#pragma once

#include "core/base/timer_tree.hpp"
#include "sys/clock.hpp"

namespace evloom::core {

// Times are on the monotonic clock.
struct wait_inputs {
  double now;
  double last_poll;
  // Nothing is due before this. If it is not exact, nothing may be due then either.
  double deadline;
  bool deadline_is_exact;
  // So many deadlines lie before crowd_window_end() that they should share a wake-up.
  bool is_crowded;
  // The deadline that the poller's alarm is set for, or `never`.
  double alarm;
  bool may_set_alarm;
  bool clock_is_replaced;
  // How many of this iteration's waits have ended with nothing to show.
  int attempt;
};

struct wait_orders {
  // For the poll, unless the alarm is to be set and can be.
  double timeout_seconds = 0;
  // To be slept before the poll.
  double pause_seconds = 0;
  // If not `never`, the alarm is to ring after timeout_seconds on behalf of this deadline.
  double set_alarm_for = never;
  bool cancel_alarm = false;
};

class wait_plan {
 public:
  // Once this many deadlines follow an expiry within the window, they share one wake-up.
  static constexpr int crowd_size = 16;
  static constexpr double crowd_window_seconds = 1e-3;

  // ---- Settings. Call derive_paths after each. ----

  void set_io_interval(double seconds) { io_interval_seconds_ = positive(seconds); }
  void set_timeout_interval(double seconds) { timeout_interval_seconds_ = positive(seconds); }
  void set_spin(double seconds) { spin_seconds_ = positive(seconds); }

  bool collects() const { return io_interval_seconds_ > 0 || timeout_interval_seconds_ > 0; }
  bool spins() const { return spin_seconds_ > 0; }

  // ---- Before a wait ----

  void begin_attempt() { aim_ = -never; }

  // True if a busy loop can sleep without a timeout, and so without reading the clock. `now` is
  // the time of the last poll.
  bool can_rely_on(double alarm, double deadline, double now) const {
    return alarm <= deadline && deadline > now && !has_time_to_spare_;
  }

  wait_orders decide(const wait_inputs& inputs);

  double crowd_window_end() const { return last_expiry_ + crowd_window_seconds; }
  // How often the program's clock has been asked to idle since anything happened.
  int idle_attempt() const { return quiet_looks_ - 2; }

  // ---- After a wait ----

  void note_alarm(double deadline) {
    long_waits_ = 0;
    aim_ = spins() ? -never : deadline;
  }
  void note_time_since_last_poll(double seconds) {
    has_time_to_spare_ = seconds > long_iteration_seconds;
  }
  // -never forgets the last one.
  void note_expiry(double now) { last_expiry_ = now; }
  void note_events() { quiet_looks_ = 0; }
  // Whether the wait was meant to last until this deadline.
  bool was_aimed_at(double deadline) const { return deadline <= aim_; }

  void end_iteration(double now) {
    if (spin_is_decided_) [[unlikely]]
      judge_spinning(now);
  }

 private:
  // An iteration longer than this shows that the loop is not saturated.
  static constexpr double long_iteration_seconds = 0.01;

  static double positive(double seconds) { return seconds > 0 ? seconds : 0; }

  wait_orders collect_until(const wait_inputs& inputs) const;
  wait_orders sleep_until(const wait_inputs& inputs, double deadline, double wake_at);
  bool keeps_spinning(double now);
  void give_up_spinning();
  [[gnu::noinline]] void judge_spinning(double now);

  // The deadline that the current wait's timeout was computed for.
  double aim_ = -never;
  double last_expiry_ = -never;
  // Since the alarm last rang.
  uint32_t long_waits_ = 0;
  // Under a replaced clock, the waits that were planned since anything happened.
  int quiet_looks_ = 0;
  // The last iteration took so long that a little more work is free.
  bool has_time_to_spare_ = false;

  bool spin_is_decided_ = false;
  uint16_t spin_backoff_ = 0;
  uint16_t spins_to_skip_ = 0;
  // 0 if this iteration does not spin.
  double spin_until_ = 0;

  double spin_seconds_ = 0;
  double io_interval_seconds_ = 0;
  double timeout_interval_seconds_ = 0;
};

}  // namespace evloom::core
