#pragma once

#include "evloom/time.hpp"

namespace evloom::detail {

// The clock of a test_loop. It must outlive the libev loop.
class virtual_clock {
 public:
  virtual_clock(scheduler& host, duration patience) noexcept;
  virtual_clock(const virtual_clock&) = delete;
  virtual_clock& operator=(const virtual_clock&) = delete;

  // A timer fires only once the clock has passed its deadline. Tasks see the deadline itself, so
  // that the excess does not add up and tests can compare times for equality.
  double exact_time() const noexcept;
  void note_reached(double deadline) noexcept;

 private:
  double on_idle(double deadline, int attempt) noexcept;

  scheduler& host_;
  double patience_;
  double wall_at_start_;
  double now_ = 0;
  double reached_ = 0;
};

}  // namespace evloom::detail
