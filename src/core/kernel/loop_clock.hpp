// A loop's cached time. An update reads one clock: wall time is derived from monotonic time, and
// checked against the real thing twice a second, or always while periodics depend on it.
#pragma once

#include "evx.h"
#include "sys/clock.hpp"

namespace evloom::core {

// The system's clocks, or a program's.
struct clock_source {
  const evx_clock* custom = nullptr;
  void* context = nullptr;

  double monotonic() const { return custom ? custom->monotonic(context) : sys::monotonic_time(); }
  double wall() const { return custom ? custom->wall(context) : sys::wall_time(); }
  void sleep(double seconds) const;
};

// For ev_time, ev_sleep and new loops.
inline clock_source process_clock;

class loop_clock {
 public:
  double now() const { return now_; }
  double wall_now() const { return now_ + offset_; }
  double to_monotonic(double wall_time) const { return wall_time - offset_; }
  const clock_source& source() const { return source_; }

  // True if the wall clock was found to have been stepped.
  bool update() {
    now_ = source_.monotonic();
    return now_ >= compare_at_ && compare_with_wall();
  }

  void set_source(clock_source source);
  void set_vigilant(bool vigilant);

 private:
  [[gnu::noinline]] bool compare_with_wall();

  double now_ = 0;
  double compare_at_ = 0;
  clock_source source_;
  double offset_ = 0;
  bool vigilant_ = false;
};

}  // namespace evloom::core
