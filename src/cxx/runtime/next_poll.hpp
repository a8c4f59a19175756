#pragma once

#include <ev.h>

namespace evloom::detail {

// While it is wanted, the loop does not sleep, and calls back after each poll.
class next_poll {
 public:
  using callback = void (*)(struct ev_loop*, ev_check*, int);

  next_poll(struct ev_loop* native, int priority, callback after, void* data) noexcept
      : native_(native) {
    stay_awake_.cb = [](struct ev_loop*, ev_idle*, int) {};
    // At the lowest priority it does not displace the program's own idle watchers.
    ev_set_priority(&stay_awake_, EV_MINPRI);
    after_.cb = after;
    after_.data = data;
    ev_set_priority(&after_, priority);
  }
  next_poll(const next_poll&) = delete;
  next_poll& operator=(const next_poll&) = delete;
  ~next_poll() { dismiss(); }

  void want() noexcept {
    ev_idle_start(native_, &stay_awake_);
    ev_check_start(native_, &after_);
  }

  void dismiss() noexcept {
    ev_idle_stop(native_, &stay_awake_);
    ev_check_stop(native_, &after_);
  }

  // The callback for the latest poll is still to come.
  bool is_pending() const noexcept { return after_.pending != 0; }

 private:
  struct ev_loop* native_;
  ev_idle stay_awake_{};
  ev_check after_{};
};

}  // namespace evloom::detail
