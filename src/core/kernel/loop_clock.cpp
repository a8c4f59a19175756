#include "core/kernel/loop_clock.hpp"

#include <algorithm>
#include <limits>

#include "core/kernel/sized_table.hpp"

namespace evloom::core {
namespace {

constexpr double at_once = -std::numeric_limits<double>::infinity();

}  // namespace

double clock_source::replaced_monotonic() const {
  const auto read = function_in(table_, &evx_clock::monotonic);
  return read ? read(context_) : sys::read_clock(id_);
}

double clock_source::replaced_wall() const {
  const auto read = function_in(table_, &evx_clock::wall);
  return read ? read(context_) : sys::wall_time();
}

double clock_source::idle(struct ev_loop* handle, double deadline, int attempt) const {
  if (const auto decide = function_in(table_, &evx_clock::idle))
    return decide(context_, handle, deadline, attempt);
  return deadline == sys::forever ? sys::forever : std::max(deadline - monotonic(), 0.0);
}

void clock_source::sleep(double seconds) const {
  if (!is_replaced()) return sys::sleep_for(seconds);
  const double deadline = monotonic() + seconds;
  for (int attempt = 0; monotonic() < deadline; ++attempt) {
    const double real_seconds = idle(nullptr, deadline, attempt);
    sys::sleep_for(real_seconds < 0 ? seconds : real_seconds);
  }
}

bool loop_clock::compare_with_wall() {
  constexpr double tolerance_seconds = 10e-6;
  constexpr double smallest_step_seconds = 1;
  constexpr double period_seconds = 0.5;
  constexpr int most_retries = 3;
  const double old_offset = wall_offset_;
  // Being preempted between the two reads looks like a step, so a new offset must be seen twice.
  for (int retries = 0;; ++retries) {
    const double previous = wall_offset_;
    wall_offset_ = source_.wall() - now_;
    if (__builtin_fabs(wall_offset_ - previous) < tolerance_seconds || retries == most_retries)
      break;
    now_ = source_.monotonic();
  }
  compare_at_ = has_wall_deadlines_ || source_.is_replaced() ? at_once : now_ + period_seconds;
  return __builtin_fabs(wall_offset_ - old_offset) >= smallest_step_seconds;
}

void loop_clock::set_source(clock_source source, bool counts_suspend) {
  source_ = source;
  if (counts_suspend) source_.count_suspend();
  compare_at_ = at_once;
  update();
}

void loop_clock::set_has_wall_deadlines(bool has_them) {
  if (has_them && !has_wall_deadlines_) compare_at_ = at_once;
  has_wall_deadlines_ = has_them;
}

}  // namespace evloom::core
