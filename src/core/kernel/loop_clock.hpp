// A loop's cached time. An update reads one clock: wall time is derived from monotonic time, and
// checked against the real thing twice a second, or always while a deadline depends on it.
#pragma once

#include "evx.h"
#include "sys/clock.hpp"

namespace evloom::core {

// The system's clocks, or a program's. The system stands in for what the program's table lacks.
class clock_source {
 public:
  constexpr clock_source() = default;
  clock_source(const evx_clock* table, void* context) : table_(table), context_(context) {}

  void count_suspend() { id_ = sys::clock_with_suspend; }

  bool is_replaced() const { return table_ != nullptr; }
  double monotonic() const { return table_ ? replaced_monotonic() : sys::read_clock(id_); }
  double wall() const { return table_ ? replaced_wall() : sys::wall_time(); }
  // The real seconds to wait for I/O, in place of a sleep until `deadline`. See evx_clock::idle.
  double idle(struct ev_loop* handle, double deadline, int attempt) const;
  void sleep(double seconds) const;

 private:
  [[gnu::noinline]] double replaced_monotonic() const;
  [[gnu::noinline]] double replaced_wall() const;

  const evx_clock* table_ = nullptr;
  void* context_ = nullptr;
  clockid_t id_ = CLOCK_MONOTONIC;
};

// For ev_time, ev_sleep and new loops.
inline clock_source process_clock;

class loop_clock {
 public:
  double now() const { return now_; }
  double wall_now() const { return now_ + wall_offset_; }
  double to_monotonic(double wall_time) const { return wall_time - wall_offset_; }
  const clock_source& source() const { return source_; }

  // True if the wall clock was found to have been stepped.
  bool update() {
    now_ = source_.monotonic();
    return now_ >= compare_at_ && compare_with_wall();
  }

  // Call derive_paths afterwards.
  void set_source(clock_source source, bool counts_suspend);
  void set_has_wall_deadlines(bool has_them);

 private:
  [[gnu::noinline]] bool compare_with_wall();

  double now_ = 0;
  double compare_at_ = 0;
  clock_source source_;
  double wall_offset_ = 0;
  bool has_wall_deadlines_ = false;
};

}  // namespace evloom::core
