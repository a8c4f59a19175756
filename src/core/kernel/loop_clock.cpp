#include "core/kernel/loop_clock.hpp"

#include <limits>

namespace evloom::core {
namespace {

constexpr double at_once = -std::numeric_limits<double>::infinity();

}  // namespace

void clock_source::sleep(double seconds) const {
  if (!custom) return sys::sleep_for(seconds);
  const double deadline = monotonic() + seconds;
  for (int attempt = 0; monotonic() < deadline; ++attempt) {
    const double real_seconds = custom->idle(context, nullptr, deadline, attempt);
    sys::sleep_for(real_seconds < 0 ? seconds : real_seconds);
  }
}

bool loop_clock::compare_with_wall() {
  constexpr double tolerance = 10e-6;
  constexpr double smallest_step = 1;
  constexpr double period = 0.5;
  const double old_offset = offset_;
  // Being preempted between the two reads looks like a step, so a new offset must be seen twice.
  for (int tries = 0;; ++tries) {
    const double previous = offset_;
    offset_ = source_.wall() - now_;
    if (__builtin_fabs(offset_ - previous) < tolerance || tries == 3) break;
    now_ = source_.monotonic();
  }
  compare_at_ = vigilant_ || source_.custom ? at_once : now_ + period;
  return __builtin_fabs(offset_ - old_offset) >= smallest_step;
}

void loop_clock::set_source(clock_source source) {
  source_ = source;
  compare_at_ = at_once;
  update();
}

void loop_clock::set_vigilant(bool vigilant) {
  vigilant_ = vigilant;
  compare_at_ = at_once;
}

}  // namespace evloom::core
