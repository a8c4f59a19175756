#include "runtime/virtual_clock.hpp"

#include <evx.h>

#include <algorithm>
#include <cmath>

#include "runtime/mailbox.hpp"
#include "runtime/runner.hpp"
#include "runtime/timers.hpp"

namespace evloom::detail {

virtual_clock::virtual_clock(loop_parts& parts, duration patience)
    : parts_(parts),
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
  before_poll_.data = this;
  before_poll_.cb = [](struct ev_loop*, ev_prepare* prepare, int) {
    owner_of<virtual_clock>(prepare).on_iteration();
  };
  ev_prepare_start(parts.native, &before_poll_);
  if (before_poll_.active == 0) {
    ev_clear_pending(parts.native, &before_poll_);
    std::rethrow_exception(last_loop_error(parts.native));
  }
  ev_unref(parts.native);
  evx_set_clock(parts.native, &hooks, this);
}

virtual_clock::~virtual_clock() {
  evx_set_clock(parts_.native, nullptr, nullptr);
  ev_ref(parts_.native);
  ev_prepare_stop(parts_.native, &before_poll_);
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
  busy_iterations_ = 0;
  if (parts_.mail->awaits_work()) return no_limit;
  const bool has_timer = deadline >= 0 && deadline < endless_seconds;
  if (attempt == 0 && can_be_woken()) {
    return has_timer ? patience_ : std::max(patience_, least_patience_before_deadlock);
  }
  if (!has_timer) return parts_.runs->give_up() ? 0 : no_limit;
  now_ = std::max(now_, deadline);
  return 0;
}

// A loop that never rests would never reach its timers. So it is charged for its iterations, at
// first about what they really cost, and then more and more, so that an hour passes soon too.
void virtual_clock::on_iteration() noexcept {
  constexpr std::uint64_t free_iterations = 100'000;
  constexpr std::uint64_t iterations_per_charge = 256;
  constexpr std::uint64_t iterations_per_doubling = 32'768;
  constexpr double first_charge_seconds = 256e-6;
  if (parts_.mail->awaits_work() || ++busy_iterations_ < free_iterations) return;
  if (busy_iterations_ % iterations_per_charge != 0) return;
  const double deadline = earliest_deadline();
  if (deadline >= endless_seconds) return;
  const auto doublings = static_cast<double>(busy_iterations_ - free_iterations) /
                         static_cast<double>(iterations_per_doubling);
  // Timers fire strictly after their deadline.
  const double just_after = deadline + 1e-9 + std::fabs(deadline) * 0x1p-50;
  now_ = std::max(now_, std::min(now_ + first_charge_seconds * std::exp2(doublings), just_after));
}

double virtual_clock::earliest_deadline() const noexcept {
  struct search {
    double wall_at_start;
    double earliest;
  } found{wall_at_start_, endless_seconds};
  const auto note = [](void* context, const evx_watcher_info* info) {
    auto& so_far = *static_cast<search*>(context);
    if (info->type == EV_TIMER) {
      so_far.earliest = std::min(so_far.earliest, static_cast<ev_timer*>(info->watcher)->at);
    } else if (info->type == EV_PERIODIC) {
      const double wall = static_cast<ev_periodic*>(info->watcher)->at;
      // Seconds since 1970 are exact only to a fraction of a microsecond.
      so_far.earliest = std::min(so_far.earliest, wall - so_far.wall_at_start + 1e-6);
    }
  };
  evx_walk(parts_.native, note, &found);
  return found.earliest;
}

bool virtual_clock::can_be_woken() const noexcept {
  struct search {
    const void* ignored;
    int types;
  } found{parts_.mail->unused_watcher(), 0};
  const auto note = [](void* context, const evx_watcher_info* info) {
    auto& so_far = *static_cast<search*>(context);
    if (info->watcher != so_far.ignored) so_far.types |= info->type;
  };
  evx_walk(parts_.native, note, &found);
  return (found.types & (EV_IO | EV_SIGNAL | EV_CHILD | EV_STAT | EV_ASYNC | EV_EMBED)) != 0;
}

}  // namespace evloom::detail
