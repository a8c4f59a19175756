// A loop's clock, and the timers under sleeps and time limits.
//
// Whatever was ready before a deadline wins over it. The poll that precedes an expiry cannot prove
// that: the process may have been stopped between the poll and the reading of the clock. So a timer
// that falls due waits for one more poll, and expires after all that this poll brought has run.
#pragma once

#include <memory>

#include "runtime/next_poll.hpp"
#include "runtime/parts.hpp"

namespace evloom::detail {

class virtual_clock;

// 285 years; 64 bits of nanoseconds hold 292. A deadline this late means never.
inline constexpr double endless_seconds = 9e9;

// Makes any number of seconds fit loop_clock. NaN becomes 0.
double clamp_seconds(double seconds) noexcept;

class timers {
 public:
  explicit timers(loop_parts& parts) noexcept;
  ~timers();

  void use_virtual_time(duration patience);
  double seconds_now() const noexcept;
  loop_clock::time_point now() const noexcept;
  std::chrono::system_clock::time_point wall_now() const noexcept;

  // Makes a delay count from now.
  void fix_deadline(timer& each) const noexcept;
  // These two need a fixed deadline.
  void start(timer& each) noexcept;
  std::string describe(const char* what, const timer& each) const;
  void stop(timer& each) noexcept;
  // For a driver.
  static void expire_now(timer& each) noexcept { each.on_expiry(nullptr); }

 private:
  static void on_due(struct ev_loop* native, ev_timer* fired, int events) noexcept;
  void expire() noexcept;

  loop_parts& parts_;
  // Due, and to expire at the next call of `expire` and at the one after.
  link expiring_;
  link expiring_later_;
  next_poll after_poll_;
  std::unique_ptr<virtual_clock> virtual_clock_;
};

}  // namespace evloom::detail
