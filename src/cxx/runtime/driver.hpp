#pragma once

#include <ev.h>

#include <string_view>
#include <system_error>

#include "evloom/time.hpp"

namespace evloom::detail {

// Runs a simulated loop from outside, and stands in for its native loop's clock, timers and
// signals.
class driver {
 public:
  virtual loop_clock::time_point now() const noexcept = 0;
  virtual std::chrono::system_clock::time_point wall_now() const noexcept = 0;

  // Leads to timers::expire_now. `slot` is the driver's to use, and null at first.
  virtual void start(timer& each, double deadline, void*& slot) noexcept = 0;
  virtual void stop(void*& slot) noexcept = 0;

  // The program may read the native loop's time, or start watchers on it.
  virtual void note_native_use() noexcept = 0;
  // True if the watcher must not be started on the native loop. `type` is EV_IO or the like.
  virtual bool take_over(ev_watcher& watcher, int type) noexcept = 0;
  virtual void let_go(ev_watcher& watcher) noexcept = 0;

  // Fails the simulation, saying that `what` cannot be simulated. Gives an error for the caller.
  virtual std::error_code refuse(std::string_view what) noexcept = 0;

 protected:
  ~driver() = default;
};

}  // namespace evloom::detail
