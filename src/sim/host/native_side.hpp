#pragma once

#include <ev.h>

#include <map>

#include "sim/host/machine.hpp"

namespace evloom::detail::simulated {

// A host's libev loop, for the watchers that need nothing but a clock. It has no descriptor, and is
// run only if the program has used it.
class native_side {
 public:
  // Throws std::system_error.
  explicit native_side(machine& host);
  native_side(const native_side&) = delete;
  native_side& operator=(const native_side&) = delete;
  ~native_side() { ev_loop_destroy(loop_); }

  struct ev_loop* get() const noexcept {
    return loop_;
  }
  bool is_used() const noexcept { return is_used_; }
  void note_use() noexcept;
  void detach() noexcept { host_ = nullptr; }

  // What a watcher of one of these types would need, or null if the loop can keep them all.
  static const char* outside_need_of(int types) noexcept;
  int active_types() const noexcept;
  // Runs what is due. Throws what a callback throws.
  void run(int types);
  // Until it must run again, or `never`.
  ticks time_to_wait() const noexcept;
  // Whether a callback is due that needs no time to pass.
  bool has_events() const noexcept;

  void watch_signal(ev_watcher& watcher);
  void forget_signal(ev_watcher& watcher) noexcept;
  bool feed_signal(int number) noexcept;

 private:
  machine* host_;
  struct ev_loop* loop_;
  bool is_used_ = false;
  std::vector<ev_signal*> signals_;
  // The clocks' last readings, which stay once the host is gone.
  double monotonic_ = 0;
  double wall_ = 0;
};

}  // namespace evloom::detail::simulated
