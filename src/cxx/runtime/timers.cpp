#include "runtime/timers.hpp"

#include <evx.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>

#include "runtime/driver.hpp"
#include "runtime/ready_queue.hpp"
#include "runtime/virtual_clock.hpp"

namespace evloom::detail {

double clamp_seconds(double seconds) noexcept {
  return std::isnan(seconds) ? 0 : std::clamp(seconds, -endless_seconds, endless_seconds);
}

timers::timers(loop_parts& parts) noexcept
    : parts_(parts),
      after_poll_(
          parts.native, EV_MINPRI,
          [](struct ev_loop*, ev_check* check, int) { owner_of<timers>(check).expire(); }, this) {}

timers::~timers() = default;

void timers::use_virtual_time(duration patience) {
  virtual_clock_ = std::make_unique<virtual_clock>(parts_, patience);
}

double timers::seconds_now() const noexcept {
  if (parts_.driven_by != nullptr) return deadline(now()).time_since_epoch().count();
  return virtual_clock_ != nullptr ? virtual_clock_->exact_time()
                                   : evx_monotonic_time(parts_.native);
}

loop_clock::time_point timers::now() const noexcept {
  if (parts_.driven_by != nullptr) return parts_.driven_by->now();
  // The clock is never negative, so this rounds to nearest.
  const double nanoseconds = clamp_seconds(seconds_now()) * 1e9 + 0.5;
  return loop_clock::time_point(loop_clock::duration(static_cast<loop_clock::rep>(nanoseconds)));
}

std::chrono::system_clock::time_point timers::wall_now() const noexcept {
  using wall_clock = std::chrono::system_clock;
  if (parts_.driven_by != nullptr) return parts_.driven_by->wall_now();
  if (virtual_clock_ == nullptr) return wall_clock::now();
  return wall_clock::time_point(std::chrono::duration_cast<wall_clock::duration>(
      virtual_clock_->wall_at_start() + now().time_since_epoch()));
}

void timers::fix_deadline(timer& each) const noexcept {
  if (!std::exchange(each.relative_, false)) return;
  // Even the shortest delay must move a virtual clock, or a task could wait for it for ever.
  const double delay = each.seconds_ > 0 ? std::max(each.seconds_, 1e-9) : each.seconds_;
  each.seconds_ = seconds_now() + delay;
}

void timers::start(timer& each) noexcept {
  if (parts_.driven_by != nullptr) return parts_.driven_by->start(each, each.seconds_, each.data);
  each.cb = on_due;
  each.data = this;
  evx_timer_start_at(parts_.native, &each, clamp_seconds(each.seconds_));
}

void timers::stop(timer& each) noexcept {
  if (parts_.driven_by != nullptr) return parts_.driven_by->stop(each.data);
  ev_timer_stop(parts_.native, &each);
  each.unlink();
}

void timers::on_due(struct ev_loop* native, ev_timer* fired, int events) noexcept {
  auto& self = owner_of<timers>(fired);
  auto& each = static_cast<timer&>(*fired);
  if ((events & EV_ERROR) != 0) {
    return self.parts_.ready->take_turn([&] { each.on_expiry(last_loop_error(native)); });
  }
  if (self.virtual_clock_ != nullptr) self.virtual_clock_->note_reached(each.seconds_);
  (self.after_poll_.is_pending() ? self.expiring_later_ : self.expiring_).push_back(each);
  self.after_poll_.want();
}

void timers::expire() noexcept {
  // Set aside, since a task may run the loop again.
  link due;
  due.append(expiring_);
  expiring_.append(expiring_later_);
  if (expiring_.alone()) after_poll_.dismiss();
  if (!due.alone()) parts_.ready->catch_up();
  while (!due.alone()) {
    auto& each = *static_cast<timer*>(due.after());
    each.unlink();
    parts_.ready->take_turn([&] { each.on_expiry(nullptr); });
  }
}

std::string timers::describe(const char* what, const timer& each) const {
  std::array<char, 64> text{};
  std::snprintf(text.data(), text.size(), "%s, %.6g s left", what,
                std::max(each.seconds_ - seconds_now(), 0.));
  return text.data();
}

}  // namespace evloom::detail
