#include "virtual_clock.hpp"

#include <evx.h>

#include <algorithm>
#include <cmath>

#include "scheduler.hpp"

namespace evloom::detail {

virtual_clock::virtual_clock(scheduler& host, duration patience) noexcept
    : host_(host),
      patience_(std::max(clamp_seconds(patience.count()), 0.)),
      wall_at_start_(std::floor(ev_time())) {
  static constexpr evx_clock hooks{
      sizeof(evx_clock),
      [](void* self) { return static_cast<virtual_clock*>(self)->now_; },
      [](void* self) {
        const auto& clock = *static_cast<virtual_clock*>(self);
        return clock.wall_at_start_ + clock.now_;
      },
      [](void* self, struct ev_loop*, ev_tstamp deadline, int attempt) {
        return static_cast<virtual_clock*>(self)->on_idle(deadline, attempt);
      },
  };
  evx_set_clock(host.native(), &hooks, this);
}

double virtual_clock::exact_time() const noexcept {
  const double greatest_excess = 1e-8 + now_ * 1e-14;
  return now_ - reached_ < greatest_excess ? reached_ : now_;
}

void virtual_clock::note_reached(double deadline) noexcept {
  reached_ = std::max(reached_, std::min(std::round(deadline * 1e9) / 1e9, now_));
}

double virtual_clock::on_idle(double deadline, int attempt) noexcept {
  constexpr double no_limit = -1;
  constexpr double least_patience_before_deadlock = 1;
  if (host_.real_work != 0) return no_limit;
  const bool has_timer = deadline >= 0;
  if (attempt == 0 && host_.can_be_woken()) {
    return has_timer ? patience_ : std::max(patience_, least_patience_before_deadlock);
  }
  if (!has_timer) return host_.give_up() ? 0 : no_limit;
  now_ = std::max(now_, deadline);
  return 0;
}

}  // namespace evloom::detail
