#include "evloom/watchers.hpp"

#include <evx.h>

#include <algorithm>

#include "runtime/driver.hpp"
#include "runtime/runner.hpp"
#include "runtime/timers.hpp"

namespace evloom {
namespace detail {

// The closure moves to the stack for each call, so that it outlives a watcher that it destroys.
struct watcher::call_in_progress {
  alignas(alignof(void*) * 2) std::byte closure[closure_size];
  bool watcher_is_gone = false;
};

watcher::watcher(loop& owner, void* native, int type) noexcept
    : loop_(loop_parts::of(owner).use_native()),
      host_(&loop_parts::of(owner)),
      native_(static_cast<ev_watcher*>(native)),
      type_(type) {
  host_->residents.push_back(*this);
}

watcher::~watcher() {
  if (call_ != nullptr) {
    call_->watcher_is_gone = true;
  } else if (relocate_ != nullptr) {
    relocate_(closure_, nullptr);
  }
}

void watcher::start() noexcept {
  if (loop_ == nullptr || active()) return;
  if (host_->driven_by == nullptr || !host_->driven_by->take_over(*native_, type_)) start_native();
}

void watcher::stop() noexcept {
  if (loop_ == nullptr) return;
  if (host_->driven_by != nullptr) host_->driven_by->let_go(*native_);
  stop_native();
}

void watcher::set_priority(int priority) noexcept {
  const bool was_active = active();
  stop();
  native_->priority = std::clamp(priority, EV_MINPRI, EV_MAXPRI);
  if (was_active) start();
}

void watcher::on_loop_end(bool /*destroys_native*/) noexcept {
  stop();
  loop_ = nullptr;
}

void watcher::fire(int events) {
  loop_parts& host = *host_;
  if ((events & EV_ERROR) != 0) return host.runs->fail(last_loop_error(host.native));
  // A callback that runs the loop again may be called again.
  const bool outermost = call_ == nullptr;
  const auto relocate = relocate_;
  call_in_progress call;
  if (outermost) {
    relocate(closure_, call.closure);
    call_ = &call;
  }
  try {
    invoke_(call_->closure, *this, events);
  } catch (...) {
    host.runs->fail(std::current_exception());
  }
  if (!outermost) return;
  relocate(call.closure, call.watcher_is_gone ? nullptr : closure_);
  if (!call.watcher_is_gone) call_ = nullptr;
}

}  // namespace detail

void io_watcher::restart(int descriptor, io_events events) noexcept {
  stop();
  ev_io_set(&native_watcher_, descriptor, static_cast<int>(events));
  start();
}

void io_watcher::set_events(io_events events) noexcept {
  const bool was_active = active();
  if (was_active) stop();
  ev_io_modify(&native_watcher_, static_cast<int>(events));
  if (was_active) start();
}

void timer_watcher::restart(duration delay, duration interval) noexcept {
  delay_ = delay;
  native_watcher_.repeat = detail::clamp_seconds(interval.count());
  if (loop_ != nullptr) start_native();
}

void timer_watcher::start_native() noexcept {
  const double due = host_->time->seconds_now() + delay_.count();
  evx_timer_start_at(loop_, &native_watcher_, detail::clamp_seconds(due));
}

duration timer_watcher::remaining() const noexcept {
  if (!active()) return duration::zero();
  return duration(std::max(native_watcher_.at - host_->time->seconds_now(), 0.));
}

void periodic_watcher::restart(wall_time when, duration interval) noexcept {
  stop();
  ev_periodic_set(&native_watcher_, when.time_since_epoch().count(), interval.count(), nullptr);
  start();
}

// Called from here rather than by ev_loop_destroy, so that the callback still has a whole loop.
void cleanup_watcher::on_loop_end(bool destroys_native) noexcept {
  struct ev_loop* const ending = loop_;
  const bool fires = destroys_native && active();
  watcher::on_loop_end(destroys_native);
  if (fires) on_event(ending, &native_watcher_, EV_CLEANUP);
}

}  // namespace evloom
