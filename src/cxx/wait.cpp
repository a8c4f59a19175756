// Operations that wait for one libev watcher: time, descriptors, signals and paths.
#include "evloom/wait.hpp"

#include <evx.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>

#include "scheduler.hpp"

namespace evloom {
namespace detail {

double clamp_seconds(double seconds) noexcept {
  // 285 years; 64 bits of nanoseconds hold 292.
  constexpr double longest = 9e9;
  return std::isnan(seconds) ? 0 : std::clamp(seconds, -longest, longest);
}

phase timed_operation::on_start() noexcept {
  struct ev_loop* const native = host->native();
  if (std::exchange(relative_, false)) {
    // Even the shortest delay must move a virtual clock, or a task could wait for it for ever.
    seconds_ = host->seconds_now() + (seconds_ > 0 ? std::max(seconds_, 1e-9) : seconds_);
  }
  operation* const child = next_child(nullptr);
  limits_child_ = child != nullptr;
  if (limits_child_ && launch(*child, pressure) != phase::running) return outcome_after(*child);
  timer_.cb = on_timer;
  timer_.data = this;
  // After the I/O of the same iteration, so that what was ready in time does not time out.
  ev_set_priority(&timer_, -1);
  evx_timer_start_at(native, &timer_, clamp_seconds(seconds_));
  return phase::running;
}

void timed_operation::on_timer(struct ev_loop* loop, ev_timer* timer, int events) noexcept {
  auto& self = *static_cast<timed_operation*>(timer->data);
  if ((events & EV_ERROR) != 0) self.add_failure(last_loop_error(loop));
  self.host->note_reached(self.seconds_);
  self.host->take_turn([&] {
    if (self.limits_child_) return self.next_child(nullptr)->cancel(cancellation::requested);
    self.finish(self.failure ? phase::failed : phase::done);
  });
}

bool timed_operation::on_cancel() noexcept {
  if (limits_child_) return true;
  ev_timer_stop(host->native(), &timer_);
  finish(phase::cancelled);
  return false;
}

phase timed_operation::on_child_end(operation& child) noexcept {
  ev_timer_stop(host->native(), &timer_);
  return outcome_after(child);
}

phase timed_operation::outcome_after(operation& child) noexcept {
  inherit_failure(child);
  if (failure) return phase::failed;
  return child.state == phase::cancelled && cancelling() ? phase::cancelled : phase::done;
}

std::string timed_operation::label() const {
  const double left = relative_ ? seconds_ : seconds_ - host->seconds_now();
  std::array<char, 64> text{};
  std::snprintf(text.data(), text.size(), "%s, %.6g s left", limits_child_ ? "time limit" : "sleep",
                std::max(left, 0.));
  return text.data();
}

namespace {

template <class Native, auto Start, auto Stop>
class watcher_wait final : public operation {
 public:
  using value_type = result<void>;

  // `subject` and `path` must outlive the operation.
  watcher_wait(Native& watcher, const char* subject, int number, const char* path = nullptr)
      : watcher_(watcher), subject_(subject), path_(path), number_(number) {}

  phase on_start() noexcept override {
    watcher_.data = this;
    watcher_.cb = [](struct ev_loop* loop, Native* fired, int events) {
      auto& self = *static_cast<watcher_wait*>(fired->data);
      if ((events & EV_ERROR) != 0) self.error_ = evx_last_errno(loop);
      Stop(loop, fired);
      self.host->take_turn([&] { self.finish(phase::done); });
    };
    Start(host->native(), &watcher_);
    return phase::running;
  }

  bool on_cancel() noexcept override {
    // A signal that has been caught is this operation's result, and would otherwise be lost.
    const int events = ev_clear_pending(host->native(), &watcher_);
    Stop(host->native(), &watcher_);
    finish(events != 0 && (events & EV_ERROR) == 0 ? phase::done : phase::cancelled);
    return false;
  }

  std::string label() const override {
    return subject_ + (path_ != nullptr ? path_ : std::to_string(number_));
  }

  result<void> take_result() const noexcept {
    if (error_ != 0) return std::error_code(error_, std::system_category());
    return {};
  }

 private:
  Native& watcher_;
  const char* subject_;
  const char* path_;
  int number_;
  int error_ = 0;
};

using io_wait = watcher_wait<ev_io, ev_io_start, ev_io_stop>;
using signal_wait = watcher_wait<ev_signal, ev_signal_start, ev_signal_stop>;
using stat_wait = watcher_wait<ev_stat, ev_stat_start, ev_stat_stop>;

}  // namespace
}  // namespace detail

loop_clock::time_point loop_clock::now() noexcept {
  const detail::scheduler* const current = detail::scheduler::current();
  if (current != nullptr) return current->now();
  return time_point(std::chrono::steady_clock::now().time_since_epoch());
}

task<result<void>> wait_readable(int descriptor) {
  if (descriptor < 0) co_return std::errc::bad_file_descriptor;
  ev_io watcher{};
  ev_io_set(&watcher, descriptor, EV_READ);
  co_return co_await detail::io_wait(watcher, "readable descriptor ", descriptor);
}

task<result<void>> wait_writable(int descriptor) {
  if (descriptor < 0) co_return std::errc::bad_file_descriptor;
  ev_io watcher{};
  ev_io_set(&watcher, descriptor, EV_WRITE);
  co_return co_await detail::io_wait(watcher, "writable descriptor ", descriptor);
}

task<> wait_signal(int number) {
  ev_signal watcher{};
  ev_signal_set(&watcher, number);
  const result<void> caught = co_await detail::signal_wait(watcher, "signal ", number);
  if (!caught) caught.value("cannot wait for signal " + std::to_string(number));
}

task<result<void>> wait_file_change(std::string path) {
  if (path.empty() || path.find('\0') != std::string::npos) co_return std::errc::invalid_argument;
  ev_stat watcher{};
  ev_stat_set(&watcher, path.c_str(), 0.);
  co_return co_await detail::stat_wait(watcher, "change of ", 0, path.c_str());
}

}  // namespace evloom
