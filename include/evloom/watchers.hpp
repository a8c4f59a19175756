// libev's thirteen watchers as objects. Each starts when it is made and stops when it is destroyed,
// which is safe inside its own callback. None allocates or moves. All have start, stop, active,
// set_priority and native.
//
// A watcher that cannot start, or that the loop stops with an error, makes loop::run throw
// std::system_error.
#pragma once

#include <sys/types.h>

#include <chrono>

#include "evloom/detail/watcher.hpp"

namespace evloom {

enum io_events : int { readable = EV_READ, writable = EV_WRITE };

constexpr io_events operator|(io_events left, io_events right) noexcept {
  return static_cast<io_events>(static_cast<int>(left) | static_cast<int>(right));
}

// Calls back for as long as a descriptor is ready. The callback may take the io_events.
class EVLOOM_API io_watcher final : public detail::watcher_of<ev_io, ev_io_start, ev_io_stop> {
 public:
  template <class Callback>
  [[nodiscard]] io_watcher(loop& owner, int descriptor, io_events events, Callback callback)
      : watcher_of(owner) {
    store<io_watcher>(std::move(callback));
    restart(descriptor, events);
  }

  // Watches another descriptor, or another file under the same number.
  void restart(int descriptor, io_events events) noexcept;
  // Keeps the descriptor, and stays active or stopped.
  void set_events(io_events events) noexcept;

 private:
  friend watcher;
  static io_events argument(int events) noexcept {
    return static_cast<io_events>(events & (EV_READ | EV_WRITE));
  }
};

// Calls back after a delay, and then at each interval unless that is zero. The delay counts from
// the call that starts the timer, however old the loop's cached time is.
class EVLOOM_API timer_watcher final
    : public detail::watcher_of<ev_timer, ev_timer_start, ev_timer_stop> {
 public:
  template <class Callback>
  [[nodiscard]] timer_watcher(loop& owner, duration delay, duration interval, Callback callback)
      : watcher_of(owner) {
    store<timer_watcher>(std::move(callback));
    restart(delay, interval);
  }
  template <class Callback>
  [[nodiscard]] timer_watcher(loop& owner, duration delay, Callback callback)
      : timer_watcher(owner, delay, duration::zero(), std::move(callback)) {}

  void restart(duration delay, duration interval = duration::zero()) noexcept;
  // Zero if the timer is stopped or due.
  duration remaining() const noexcept;

 private:
  friend watcher;
  void start_native() noexcept override;

  duration delay_{};
};

using wall_time = std::chrono::time_point<std::chrono::system_clock, duration>;

// Follows the wall clock: calls back once at `when`, or, given an interval, at every moment that
// is a whole number of intervals before or after `when`.
class EVLOOM_API periodic_watcher final
    : public detail::watcher_of<ev_periodic, ev_periodic_start, ev_periodic_stop> {
 public:
  template <class Callback>
  [[nodiscard]] periodic_watcher(loop& owner, wall_time when, duration interval, Callback callback)
      : watcher_of(owner) {
    store<periodic_watcher>(std::move(callback));
    restart(when, interval);
  }
  template <class Callback>
  [[nodiscard]] periodic_watcher(loop& owner, wall_time when, Callback callback)
      : periodic_watcher(owner, when, duration::zero(), std::move(callback)) {}

  void restart(wall_time when, duration interval = duration::zero()) noexcept;
  wall_time next() const noexcept { return wall_time(duration(native_watcher_.at)); }

 private:
  friend watcher;
};

// Calls back from the loop, not from the handler. Deliveries may be merged.
class signal_watcher final : public detail::watcher_of<ev_signal, ev_signal_start, ev_signal_stop> {
 public:
  template <class Callback>
  [[nodiscard]] signal_watcher(loop& owner, int number, Callback callback) : watcher_of(owner) {
    store<signal_watcher>(std::move(callback));
    native_watcher_.signum = number;
    start();
  }
  ~signal_watcher() { stop(); }

 private:
  friend watcher;
};

struct child_change {
  pid_t pid;
  // As waitpid gives it.
  int status;
};

// Reaps a child, or any child if `pid` is 0. The callback may take the child_change. The watcher
// stays active afterwards.
class child_watcher final : public detail::watcher_of<ev_child, ev_child_start, ev_child_stop> {
 public:
  template <class Callback>
  [[nodiscard]] child_watcher(loop& owner, pid_t pid, Callback callback) : watcher_of(owner) {
    store<child_watcher>(std::move(callback));
    native_watcher_.pid = pid;
    start();
  }

 private:
  friend watcher;
  child_change argument(int) const noexcept {
    return {native_watcher_.rpid, native_watcher_.rstatus};
  }
};

// st_nlink is 0 while the path does not exist.
struct file_change {
  ev_statdata before;
  ev_statdata after;
};

// Calls back when a path appears, disappears or changes. The callback may take the file_change.
class stat_watcher final : public detail::watcher_of<ev_stat, ev_stat_start, ev_stat_stop> {
 public:
  template <class Callback>
  [[nodiscard]] stat_watcher(loop& owner, std::string path, Callback callback)
      : watcher_of(owner), path_(std::move(path)) {
    store<stat_watcher>(std::move(callback));
    ev_stat_set(&native_watcher_, path_.c_str(), 0.);
    start();
  }
  ~stat_watcher() { stop(); }

 private:
  friend watcher;
  file_change argument(int) const noexcept { return {native_watcher_.prev, native_watcher_.attr}; }

  std::string path_;
};

// Calls back whenever the loop has nothing else to do, and so keeps it from sleeping.
class idle_watcher final : public detail::plain_watcher<ev_idle, ev_idle_start, ev_idle_stop> {
 public:
  using plain_watcher::plain_watcher;
};

// Calls back before each poll.
class prepare_watcher final
    : public detail::plain_watcher<ev_prepare, ev_prepare_start, ev_prepare_stop> {
 public:
  using plain_watcher::plain_watcher;
};

// Calls back after each poll.
class check_watcher final : public detail::plain_watcher<ev_check, ev_check_start, ev_check_stop> {
 public:
  using plain_watcher::plain_watcher;
};

// Calls back in the first iteration after ev_loop_fork.
class fork_watcher final : public detail::plain_watcher<ev_fork, ev_fork_start, ev_fork_stop> {
 public:
  using plain_watcher::plain_watcher;
};

// Calls back as a loop that was not adopted is destroyed. It does not keep the loop running.
class EVLOOM_API cleanup_watcher final
    : public detail::plain_watcher<ev_cleanup, ev_cleanup_start, ev_cleanup_stop> {
 public:
  using plain_watcher::plain_watcher;

 private:
  void on_loop_end(bool destroys_native) noexcept override;
};

// Wakes a loop from elsewhere.
class async_watcher final : public detail::plain_watcher<ev_async, ev_async_start, ev_async_stop> {
 public:
  using plain_watcher::plain_watcher;

  // Safe from any thread and from signal handlers. Sends may be merged.
  void send() noexcept {
    if (loop_ != nullptr) ev_async_send(loop_, &native_watcher_);
  }
};

// Runs `inner` without blocking whenever its descriptors are ready, and then calls back. `inner`
// must outlive the watcher. It is switched to the readiness engine; if it already has a ring, the
// constructor throws std::logic_error.
class EVLOOM_API embed_watcher final
    : public detail::watcher_of<ev_embed, ev_embed_start, ev_embed_stop> {
 public:
  template <class Callback>
  [[nodiscard]] embed_watcher(loop& owner, loop& inner, Callback callback) : watcher_of(owner) {
    store<embed_watcher>(std::move(callback));
    embed(inner);
  }
  [[nodiscard]] embed_watcher(loop& owner, loop& inner) : embed_watcher(owner, inner, [] {}) {}

 private:
  friend watcher;
  void embed(loop& inner);
  nothing argument(int) {
    ev_embed_sweep(loop_, &native_watcher_);
    return {};
  }
};

}  // namespace evloom
