#pragma once

#include "runtime/parts.hpp"

namespace evloom::detail {

// The clock of a test_loop.
class virtual_clock {
 public:
  virtual_clock(loop_parts& parts, duration patience);
  virtual_clock(const virtual_clock&) = delete;
  virtual_clock& operator=(const virtual_clock&) = delete;
  ~virtual_clock();

  // A timer fires only once the clock has passed its deadline. Tasks see the deadline itself, so
  // that the excess does not add up and tests can compare times for equality.
  double exact_time() const noexcept;
  void note_reached(double deadline) noexcept;
  std::chrono::seconds wall_at_start() const noexcept {
    return std::chrono::seconds(static_cast<std::int64_t>(wall_at_start_));
  }

 private:
  double on_idle(double deadline, int attempt) noexcept;
  void on_iteration() noexcept;
  // By something other than a timer.
  bool can_be_woken() const noexcept;
  double earliest_deadline() const noexcept;

  loop_parts& parts_;
  double patience_;
  double wall_at_start_;
  double now_ = 0;
  double reached_ = 0;
  ev_prepare before_poll_{};
  // Since the loop last had nothing to do.
  std::uint64_t busy_iterations_ = 0;
};

}  // namespace evloom::detail
