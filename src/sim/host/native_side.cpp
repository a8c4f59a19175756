#include "sim/host/native_side.hpp"

#include <evx.h>

namespace evloom::detail::simulated {
namespace {

// libev's timers fire strictly after their deadline. With this they fire in its very nanosecond.
constexpr double head_start_seconds = 0.25e-9;

}  // namespace

native_side::native_side(machine& host)
    : host_(&host), loop_(ev_loop_new(EVBACKEND_POLL | EVFLAG_NOENV | EVFLAG_NOTIMERFD)) {
  if (loop_ == nullptr) std::rethrow_exception(last_loop_error(nullptr));
  static constexpr evx_clock hooks{
      sizeof(evx_clock),
      [](void* context) {
        auto& self = *static_cast<native_side*>(context);
        if (self.host_ != nullptr) self.monotonic_ = to_seconds(self.host_->kernel.net.time.now());
        return self.monotonic_ + head_start_seconds;
      },
      [](void* context) {
        auto& self = *static_cast<native_side*>(context);
        if (self.host_ != nullptr) {
          self.wall_ = duration(self.host_->wall_now().time_since_epoch()).count();
        }
        return self.wall_;
      },
      nullptr,
  };
  evx_set_clock(loop_, &hooks, this);
}

void native_side::note_use() noexcept {
  is_used_ = true;
  ev_now_update(loop_);
}

const char* native_side::outside_need_of(int types) noexcept {
  if ((types & EV_IO) != 0) return "a real descriptor (an I/O watcher)";
  if ((types & EV_CHILD) != 0) return "a process (a child watcher)";
  if ((types & EV_STAT) != 0) return "a real path (a stat watcher)";
  if ((types & EV_EMBED) != 0) return "a second loop (an embed watcher)";
  if ((types & EV_ASYNC) != 0) return "another thread (an async watcher)";
  return (types & EV_SIGNAL) != 0 ? "a real signal (an ev_signal)" : nullptr;
}

int native_side::active_types() const noexcept {
  int types = 0;
  const auto note = [](void* so_far, const evx_watcher_info* info) {
    *static_cast<int*>(so_far) |= info->type;
  };
  evx_walk(loop_, note, &types);
  return types;
}

void native_side::run(int types) {
  if ((types & (EV_PREPARE | EV_CHECK)) != 0 || time_to_wait() == 0) ev_run(loop_, EVRUN_NOWAIT);
}

bool native_side::has_events() const noexcept {
  return ev_pending_count(loop_) != 0 || (active_types() & EV_IDLE) != 0;
}

ticks native_side::time_to_wait() const noexcept {
  const double seconds = evx_next_timeout(loop_);
  if (seconds <= 0) return seconds < 0 ? never : 0;
  return std::max<ticks>(to_ticks(duration(seconds)), 1);
}

void native_side::watch_signal(ev_watcher& watcher) {
  signals_.push_back(reinterpret_cast<ev_signal*>(&watcher));
  watcher.active = 1;
}

void native_side::forget_signal(ev_watcher& watcher) noexcept {
  if (std::erase(signals_, reinterpret_cast<ev_signal*>(&watcher)) != 0) watcher.active = 0;
}

bool native_side::feed_signal(int number) noexcept {
  bool is_watched = false;
  for (ev_signal* const each : signals_) {
    if (each->signum != number) continue;
    ev_feed_event(loop_, each, EV_SIGNAL);
    is_watched = true;
  }
  return is_watched;
}

}  // namespace evloom::detail::simulated
